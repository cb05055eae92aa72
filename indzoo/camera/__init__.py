"""A camera's set-up, and the frames that it delivers."""

from indzoo.camera.decoder import Camera
from indzoo.camera.frame import Box, Frame, Slices
from indzoo.camera.options import (
    SAVED_OPTIONS,
    CameraOptions,
    JobOptions,
    Limits,
    check_limits,
    merge_options,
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
    "Slices",
    "check_limits",
    "merge_options",
    "split_options",
]
