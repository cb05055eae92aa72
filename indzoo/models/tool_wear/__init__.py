"""ToolWear: the flank wear of a cutting tool, learnt from a few labelled pictures of one rig."""

from indzoo.models.tool_wear.task import ToolWear

__all__ = ["ToolWear"]
