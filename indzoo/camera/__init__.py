"""A camera's set-up, and the frames that it delivers."""

from indzoo.camera.decoder import Camera, uses_16_bits
from indzoo.camera.frame import Box, Frame, Part
from indzoo.camera.options import (
    SAVED_OPTIONS,
    CameraOptions,
    JobOptions,
    Limits,
    checked_limits,
    merged_options,
    split_options,
)

__all__ = [
    "SAVED_OPTIONS",
    "Box",
    "Camera",
    "CameraOptions",
    "Frame",
    "JobOptions",
    "Limits",
    "Part",
    "checked_limits",
    "merged_options",
    "split_options",
    "uses_16_bits",
]
