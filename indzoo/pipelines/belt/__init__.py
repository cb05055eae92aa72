"""BeltCycleGAN's pipelines: from a scan as it comes to its layers, their geometry, its defects and a verdict."""

from indzoo.pipelines.belt.pipeline import BlendedBeltPipeline, TiledBeltPipeline
from indzoo.pipelines.belt.thresholds import BeltThresholds

__all__ = ["BeltThresholds", "BlendedBeltPipeline", "TiledBeltPipeline"]
