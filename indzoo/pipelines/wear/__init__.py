"""ToolWear's pipeline."""

from indzoo.pipelines.wear.pipeline import Measuring

__all__ = ["Measuring"]
