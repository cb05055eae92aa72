"""ToolWear's pipeline."""

from indzoo.pipelines.wear.pipeline import WearPipeline

__all__ = ["WearPipeline"]
