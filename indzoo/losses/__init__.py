"""Losses that work in anyone's model. They compute in float32, also under autocast."""

from indzoo.losses.canny import CannyEdgeL1

__all__ = ["CannyEdgeL1"]
