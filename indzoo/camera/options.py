"""The keywords of `predict`, sorted into those that decode an image and those of the job."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from indzoo.camera.decoder import Camera
from indzoo.camera.frame import Box
from indzoo.camera.perspective import Perspective
from indzoo.errors import InputError, check_names
from indzoo.io.files import PathLike

Limits = tuple[float | None, float | None]  # the lowest and highest; None is no limit


class CameraOptions(TypedDict, total=False):
    """The keyword arguments of `predict` and `stream`. A model uses those that bear on its job."""

    roi: Box | None
    """Look only at (x0, y0, x1, y1). Coordinates in results stay those of the whole image."""
    bit_depth: int | None
    """How many bits of a 16-bit image the camera uses."""
    bgr: bool
    """Arrays are in OpenCV's channel order. Files are never affected."""
    mm_per_pixel: float | None
    """Give sizes in millimetres."""
    direction: float | None
    """The direction of travel in degrees: 0 is to the right, 90 is up."""
    limits: PathLike | Mapping[str, Any] | None
    """A YAML file, or a dict, of limits on a tyre's geometry."""
    threshold: float | None
    """The confidence that a finding needs, in place of the model's default."""
    fps: float | None
    """Frames a second. It gives times to a series of images, and replaces those of a video."""
    certificate: PathLike | None
    """The PEM file of an encrypted stream's self-signed certificate, which is then trusted."""
    rectangle: Sequence[float] | Sequence[Sequence[float]] | None
    """For a slanted view of a weld: the pixels (x, y) of the four corners of a rectangle on the plate, going round."""
    rectangle_mm: tuple[float, float] | None
    """Its sides: from the first corner to the second, and from the second to the third."""
    width_limits: Limits | None
    """The pool's lowest and highest width, for a weld's summary."""
    length_limits: Limits | None
    wear_limit: float | None
    """The `vb_max` at which a tool is worn out, in the results' unit."""
    trained_sizes: Sequence[Sequence[int]] | None
    """The least and the most (height, width) of the training frames. A saved `roi` or scale holds only for those."""


# `fit` takes these, and stores them with the weights.
SAVED_OPTIONS = ("roi", "bit_depth", "mm_per_pixel", "direction", "rectangle", "rectangle_mm")


def merge_options(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """What is given replaces what was saved, and so does one way to millimetres the other."""
    given = {name: value for name, value in given.items() if value is not None}
    replaced = ["rectangle", "rectangle_mm"] * ("mm_per_pixel" in given) + ["mm_per_pixel"] * ("rectangle" in given)
    return {name: value for name, value in saved.items() if name not in replaced} | given


def check_limits(name: str, limits: Any) -> Limits | None:
    if limits is None:
        return None
    numbers = [limit for limit in limits if limit is not None] if np.shape(limits) == (2,) else [None]
    if not all(isinstance(limit, Real) and not math.isnan(limit) for limit in numbers) or numbers != sorted(numbers):  # type: ignore[type-var]
        raise InputError(f"{name} must be (lowest, highest), of which either may be None, not {limits!r}.")
    return limits[0], limits[1]


@dataclass
class JobOptions:
    """What a pipeline needs to know besides the frame: the scale, the direction, and the user's limits."""

    mm_per_pixel: float | None = None
    direction: float | None = None
    threshold: float | None = None
    limits: PathLike | Mapping[str, Any] | None = None
    rectangle: Sequence[float] | Sequence[Sequence[float]] | None = None
    rectangle_mm: tuple[float, float] | None = None
    width_limits: Limits | None = None
    length_limits: Limits | None = None
    wear_limit: float | None = None
    trained_sizes: Sequence[Sequence[int]] | None = None

    def __post_init__(self) -> None:
        for name in ("mm_per_pixel", "direction", "threshold", "wear_limit"):
            if isinstance(getattr(self, name), str):
                raise InputError(f"{name} must be a number, not the text {getattr(self, name)!r}.")
        if self.mm_per_pixel is not None and not 0 < self.mm_per_pixel < math.inf:
            raise InputError(f"mm_per_pixel must be above 0, not {self.mm_per_pixel}.")
        if self.wear_limit is not None and not 0 < self.wear_limit < math.inf:
            raise InputError(f"wear_limit must be above 0, not {self.wear_limit}.")
        if self.direction is not None and not math.isfinite(self.direction):
            raise InputError(f"direction must be an angle in degrees (0 is right, 90 is up), not {self.direction!r}.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must lie between 0 and 1, not {self.threshold}.")
        self.width_limits = check_limits("width_limits", self.width_limits)
        self.length_limits = check_limits("length_limits", self.length_limits)
        slanted = self.rectangle is not None or self.rectangle_mm is not None
        self.perspective = Perspective(self.rectangle, self.rectangle_mm) if slanted else None
        if slanted and self.mm_per_pixel is not None:
            raise InputError("Give mm_per_pixel or a rectangle, not both: the rectangle sets the scale too.")


def split_options(options: Mapping[str, Any]) -> tuple[Camera, JobOptions]:
    """Checks the keywords of `predict`, and returns the decoder and the job's options that they describe."""
    options = {name: value for name, value in options.items() if name != "trained_sizes"}  # saved, and no keyword
    check_names(options, CameraOptions.__annotations__)
    decoding = {entry.name for entry in fields(Camera)}
    camera = Camera(**{name: value for name, value in options.items() if name in decoding})
    return camera, JobOptions(**{name: value for name, value in options.items() if name not in decoding})
