"""SheetDefectNet's pipelines: for cropped defects, for a line, and for a line that release 0.2.0 fitted."""

from indzoo.pipelines.sheet.classify import ClassificationPipeline
from indzoo.pipelines.sheet.format_2_line import Format2LinePipeline
from indzoo.pipelines.sheet.line import LinePipeline
from indzoo.pipelines.sheet.thresholds import SheetThresholds

__all__ = ["ClassificationPipeline", "Format2LinePipeline", "LinePipeline", "SheetThresholds"]
