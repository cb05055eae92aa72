"""BeltCycleGAN: cord layers from a tyre X-ray (Yan Mingming, Chen Liang)."""

from indzoo.models.belt_cyclegan.fast import FastBeltCycleGAN
from indzoo.models.belt_cyclegan.paper import BeltCycleGAN
from indzoo.models.belt_cyclegan.task import LayerSeparationTask

__all__ = ["BeltCycleGAN", "FastBeltCycleGAN", "LayerSeparationTask"]
