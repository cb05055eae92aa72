"""SheetDefectNet's pipelines: for cropped defects, and for a line."""

from indzoo.pipelines.sheet.classify import ClassificationPipeline
from indzoo.pipelines.sheet.line import LinePipeline

__all__ = ["ClassificationPipeline", "LinePipeline"]
