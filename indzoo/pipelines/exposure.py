"""Whether a frame can be inspected at all: its light and its focus, beside those of the training frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.pipelines.finding import brightness

# With no training frames to go by, only these are held against a frame.
_FLAT = 0.5 / 255  # between its darkest and its brightest pixel
_BLACK = 0.08
_WHITE, _ALL_WHITE = 0.98, 0.9

# How far past the most extreme training frame a frame may lie.
_LIGHT_FACTOR, _DETAIL_FACTOR, _SHARPNESS_FACTOR = 1.7, 1.8, 1.25
_MORE_WHITE = 0.2
_BLANK_FACTOR = 3.0
_CALM, _CALM_SLACK = 0.2 / 255, 2.0  # detail this faint is mostly rounding, and says little of the focus

Ranges = Mapping[str, Sequence[float]]
"""The least and the most of each field of `Exposure`."""


class Exposure(NamedTuple):
    light: float
    white: float
    """The share of pixels that are burnt out."""
    detail: float
    """The contrast of features a few pixels wide, which sensor noise hardly adds to, over the light."""
    sharpness: float
    """Their contrast over that of features three times as wide."""
    spread: float


def exposure_of(picture: np.ndarray) -> Exposure:
    """Of HxWxC float32 in [0, 1]."""
    grey = picture[..., 0] if picture.shape[2] == 1 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    fine, middle, coarse = cv2.GaussianBlur(grey, (3, 3), 0), cv2.blur(grey, (5, 5)), cv2.blur(grey, (15, 15))
    detail, structure = (cv2.norm(a, b, cv2.NORM_L1) / grey.size for a, b in ((fine, middle), (middle, coarse)))
    light = brightness(grey)
    white = float(np.count_nonzero(grey > _WHITE) / grey.size)
    return Exposure(light, white, detail / max(light, 1e-6), detail / max(structure, 1e-9), float(np.ptp(grey)))


def ranges_of(exposures: Iterable[Exposure]) -> dict[str, list[float]]:
    columns = zip(*exposures, strict=True)
    return {name: [min(own), max(own)] for name, own in zip(Exposure._fields, columns, strict=True)}


def fault_of(seen: Exposure, usual: Ranges | None) -> str | None:
    """Why the frame can't be inspected, if it can't."""
    if usual is None:
        dark, blinded = seen.light < _BLACK, seen.white > _ALL_WHITE
        blank = defocused = False
    else:
        least, most = (Exposure(**{name: own[end] for name, own in usual.items()}) for end in (0, 1))
        dark = seen.light < least.light / _LIGHT_FACTOR
        blinded = seen.light > most.light * _LIGHT_FACTOR or seen.white > most.white + _MORE_WHITE
        blank = seen.detail < least.detail / _BLANK_FACTOR and seen.spread < least.spread / _BLANK_FACTOR
        slack = _CALM_SLACK if least.detail * most.light < _CALM else 1.0
        dull = seen.detail < least.detail / (_DETAIL_FACTOR * slack)
        defocused = dull or seen.sharpness < least.sharpness / (_SHARPNESS_FACTOR * slack)
    if dark:
        return "the frame is too dark"
    if blinded:
        return "the frame is too bright"
    if blank or seen.spread < _FLAT:
        return "the frame is blank"
    return "the frame is out of focus" if defocused else None
