"""A roi or a scale belongs to one frame size. On frames of another, it would give wrong millimetres or miss defects."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from indzoo.camera import Camera, Frame
from indzoo.camera.options import TRAINED_SIZES
from indzoo.errors import raise_all

SIZE_BOUND_OPTIONS = ("roi", "mm_per_pixel", "rectangle")

# Where training frames vary in size, a side may lie past their range by the range's own ratio, within these bounds.
_LEAST_MARGIN, _MOST_MARGIN = 1.1, 1.5


class SizeRange(NamedTuple):
    """The least and the most (height, width) of some frames."""

    least: Sequence[int]
    most: Sequence[int]

    @property
    def is_one_size(self) -> bool:
        return tuple(self.least) == tuple(self.most)

    def allows(self, size: Sequence[int]) -> bool:
        """Whether a frame has their one size or, if their sizes vary, is not well outside them."""
        if self.is_one_size:
            return tuple(size) == tuple(self.least)
        for side, least, most in zip(size, self.least, self.most, strict=True):
            margin = min(max(most / least, _LEAST_MARGIN), _MOST_MARGIN)
            if not least / margin <= side <= most * margin:
                return False
        return True

    def __str__(self) -> str:
        return _in_words(self.least) if self.is_one_size else f"{_in_words(self.least)} to {_in_words(self.most)}"


@dataclass
class FrameSizeCheck:
    """Checks the frames of one call of `predict` or `stream`, in order."""

    trained: SizeRange | None
    """None for weights that were saved without their training frames' sizes."""
    saved: list[str]
    """The size-bound options in use that were saved with the weights. They belong to the `trained` sizes."""
    given: list[str]
    """Those that came with the call. In a video, they belong to the size of its first frame."""
    _video_size: tuple[int, int] | None = None

    def why_refused(self, frame: Frame) -> str | None:
        """Returns why the options don't hold for this frame, if they don't."""
        size = frame.whole_size
        if size is None:
            return None
        if self.trained and self.saved and not self.trained.allows(size):
            names = " and ".join(self.saved)
            return (
                f"The frame is {_in_words(size)}, but the saved {names} was set at another resolution: {self.trained}. "
                f"Restore that size, or give the {names} for this one."
            )
        # A video may also come as arrays with times. One from a file can't change size: `Camera` refuses that.
        if not self.given or frame.time is None or frame.source is not None:
            return None
        if self._video_size is None or frame.index == 0:
            self._video_size = size
        if size == self._video_size:
            return None
        return (
            f"The frame is {_in_words(size)}, but the {' and '.join(self.given)} was given for another resolution: "
            f"{_in_words(self._video_size)}, at which the video began."
        )

    def adapt_camera(self, camera: Camera) -> Camera:
        """Returns a camera that cuts a saved roi only out of the frames that it belongs to."""
        if self.trained is None or "roi" not in self.saved:
            return camera
        return _SavedRoiCamera(**vars(camera), trained=self.trained)


def check_saved_options(
    saved: Mapping[str, Any], given: Collection[str], sizes: Mapping[Any, Sequence[int] | None]
) -> None:
    """Refuses a data set's images, given as their sizes by name, if a `saved` option was set for another size.

    The options that are `given` anew hold for any size.
    """
    names = [name for name in SIZE_BOUND_OPTIONS if saved.get(name) is not None and name not in given]
    if not names or not saved.get(TRAINED_SIZES):
        return
    trained = SizeRange(*saved[TRAINED_SIZES])
    others = [f"{name} is {_in_words(size)}" for name, size in sizes.items() if size and not trained.allows(size)]
    flags = " and ".join("--" + name.replace("_", "-") for name in names)
    raise_all(
        f"The saved {' and '.join(names)} was set for frames of {trained}, and some images have another size. "
        f"Leave those out, or give {flags} again: the value for these images, or none.",
        others,
    )


@dataclass(kw_only=True)
class _SavedRoiCamera(Camera):
    """It leaves a frame of another size whole. The roi might not fit into it, and its result shows what was refused."""

    trained: SizeRange

    def to_frame(self, pixels: np.ndarray, name: str, white: int | None = None, negative: bool = False) -> Frame:
        camera = self if self.trained.allows(pixels.shape[:2]) else replace(self, roi=None)
        return Camera.to_frame(camera, pixels, name, white, negative)


def _in_words(size: Sequence[int]) -> str:
    height, width = size
    return f"{width}x{height}"
