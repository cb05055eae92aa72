"""SheetDefectNet's pipelines: for cropped defects, and for a line."""

from indzoo.pipelines.sheet.classify import Classifying
from indzoo.pipelines.sheet.line import Finding

__all__ = ["Classifying", "Finding"]
