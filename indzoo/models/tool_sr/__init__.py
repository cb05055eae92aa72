"""ToolSR: super-resolution of tool-wear images (Cui Chunlei, Yuan Dezhi, Zhu Kunpeng)."""

from indzoo.models.tool_sr.fast import FastToolSR
from indzoo.models.tool_sr.paper import ToolSR
from indzoo.models.tool_sr.task import SuperResolutionTask

__all__ = ["FastToolSR", "SuperResolutionTask", "ToolSR"]
