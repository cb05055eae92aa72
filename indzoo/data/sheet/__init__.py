"""SheetDefectNet's data: good parts, class folders and outlines."""

from indzoo.data.sheet.datamodule import SheetDataModule

__all__ = ["SheetDataModule"]
