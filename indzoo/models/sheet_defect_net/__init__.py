"""SheetDefectNet: classification of sheet-metal defects (Hu Ying, Hao Lutong)."""

from indzoo.models.sheet_defect_net.fast import FastSheetDefectNet
from indzoo.models.sheet_defect_net.paper import SheetDefectNet
from indzoo.models.sheet_defect_net.task import SheetTask

__all__ = ["FastSheetDefectNet", "SheetDefectNet", "SheetTask"]
