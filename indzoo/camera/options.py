"""The keywords of `predict`, sorted into those that decode an image and those of the job."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from indzoo.camera.decoder import Camera
from indzoo.camera.frame import Box
from indzoo.camera.limits import Limits, Tolerance, check_limits, check_wear_limit, read_limits
from indzoo.camera.perspective import Perspective
from indzoo.errors import InputError, check_names
from indzoo.io.files import PathLike


class CameraOptions(TypedDict, total=False):
    """The keyword arguments of `predict` and `stream`. A model refuses those of another job."""

    roi: Box | None
    """Look only at (x0, y0, x1, y1). Coordinates in results stay those of the whole image."""
    bit_depth: int | None
    """How many bits of a 16-bit image the camera uses."""
    bgr: bool
    """Arrays are in OpenCV's channel order. Files are never affected."""
    mm_per_pixel: float | None
    """Give sizes in millimetres."""
    direction: float | None
    """The direction of a weld's travel or of a cutting edge, in degrees: 0 is to the right, 90 is up."""
    limits: PathLike | Mapping[str, Any] | None
    """A YAML file, or a dict, with the lowest and highest value of sizes by name."""
    threshold: float | None
    """The confidence that a finding needs, in place of the model's default."""
    fps: float | None
    """Frames a second. It gives times to a series of images, and replaces those of a video."""
    certificate: PathLike | None
    """The PEM file of an encrypted stream's self-signed certificate, which is then trusted."""
    frame_size: tuple[int, int] | None
    """The width and height to ask of a USB camera. Frames of any other size are refused."""
    rectangle: Sequence[float] | Sequence[Sequence[float]] | None
    """For a slanted view of a weld: the pixels (x, y) of the four corners of a rectangle on the plate, going round."""
    rectangle_mm: tuple[float, float] | None
    """Its sides: from the first corner to the second, and from the second to the third."""
    width_limits: Limits | None
    """The pool's lowest and highest width. Either may be left out."""
    length_limits: Limits | None
    """The same for its length."""
    wear_limit: float | None
    """The `vb_max` at which a tool is worn out, in the results' unit."""


# `fit` takes these, and stores them with the weights.
SAVED_OPTIONS = ("roi", "bit_depth", "mm_per_pixel", "direction", "rectangle", "rectangle_mm")
# Beside them it stores the least and the most (height, width) of the training frames, to which a roi or scale belongs.
TRAINED_SIZES = "trained_sizes"


def merge_options(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the saved options with the given ones in their place. One way to millimetres replaces the other."""
    given = {name: value for name, value in given.items() if value is not None}
    kept = dict(saved)
    if "mm_per_pixel" in given:
        kept.pop("rectangle", None)
        kept.pop("rectangle_mm", None)
    if "rectangle" in given:
        kept.pop("mm_per_pixel", None)
    return kept | given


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

    def __post_init__(self) -> None:
        for name in ("mm_per_pixel", "direction", "threshold"):
            if isinstance(getattr(self, name), str):
                raise InputError(f"{name} must be a number, not the text {getattr(self, name)!r}.")
        if self.mm_per_pixel is not None and not 0 < self.mm_per_pixel < math.inf:
            raise InputError(f"mm_per_pixel must be above 0, not {self.mm_per_pixel}.")
        if self.direction is not None and not math.isfinite(self.direction):
            raise InputError(f"direction must be an angle in degrees (0 is right, 90 is up), not {self.direction!r}.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must lie between 0 and 1, not {self.threshold}.")
        slanted = self.rectangle is not None or self.rectangle_mm is not None
        self.perspective = Perspective(self.rectangle, self.rectangle_mm) if slanted else None
        if slanted and self.mm_per_pixel is not None:
            raise InputError("Give mm_per_pixel or a rectangle, not both: the rectangle sets the scale too.")
        self.unit = "mm" if slanted or self.mm_per_pixel else "px"
        self.tolerances = self._read_tolerances()
        """All the user's limits, by the name of the size."""

    def _read_tolerances(self) -> dict[str, Tolerance]:
        from_keywords = {}
        if self.width_limits is not None:
            from_keywords["width"] = check_limits("width_limits", self.width_limits)
        if self.length_limits is not None:
            from_keywords["length"] = check_limits("length_limits", self.length_limits)
        if self.wear_limit is not None:
            from_keywords["vb_max"] = check_wear_limit(self.wear_limit)
        named = {} if self.limits is None else read_limits(self.limits, self.unit)
        if twice := sorted(named.keys() & from_keywords.keys()):
            raise InputError(f"{twice[0]} is limited twice: in limits, and by an option of its own. Give one of them.")
        return named | from_keywords


_DECODER_OPTIONS = frozenset(option.name for option in fields(Camera))
JOB_OPTIONS = frozenset(option.name for option in fields(JobOptions))


def split_options(options: Mapping[str, Any]) -> tuple[Camera, JobOptions]:
    """Checks a set-up or the keywords of `predict`, and returns the decoder and the job's options in them."""
    check_names(options, [*CameraOptions.__annotations__, TRAINED_SIZES])
    camera = Camera(**{name: value for name, value in options.items() if name in _DECODER_OPTIONS})
    return camera, JobOptions(**{name: value for name, value in options.items() if name in JOB_OPTIONS})
