"""BeltCycleGAN's data: tyre scans, real and simulated."""

from indzoo.data.belt.datamodule import BeltDataModule

__all__ = ["BeltDataModule"]
