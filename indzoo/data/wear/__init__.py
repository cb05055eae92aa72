"""ToolWear's data: pictures of one rig, with the wear outlined."""

from indzoo.data.wear.datamodule import WearDataModule

__all__ = ["WearDataModule"]
