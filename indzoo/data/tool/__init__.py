"""ToolSR's data: pairs of small and sharp images."""

from indzoo.data.tool.datamodule import ToolDataModule

__all__ = ["ToolDataModule"]
