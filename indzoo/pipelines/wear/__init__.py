"""ToolWear's pipeline."""

from indzoo.pipelines.wear.pipeline import WearPipeline
from indzoo.pipelines.wear.thresholds import WearThresholds

__all__ = ["WearPipeline", "WearThresholds"]
