"""Whether a frame can be inspected at all: its light and its focus, beside those of the training frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.pipelines.segmentation import brightness

# With no training frames to go by, only these are held against a frame.
_FLAT = 0.5 / 255  # between its darkest and its brightest pixel
_BLACK = 0.08
_WHITE, _ALL_WHITE = 0.98, 0.9

# How far past the most extreme training frame a frame may lie.
_LIGHT_FACTOR, _DETAIL_FACTOR, _SHARPNESS_FACTOR = 1.7, 1.8, 1.25
_MORE_WHITE, MORE_DEAD = 0.2, 0.1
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
    dead: float = 1.0
    """The share that is exactly flat, as where a transfer broke off. Ranges without it allow any."""


def exposure_of(picture: np.ndarray) -> Exposure:
    """Of HxWxC float32 in [0, 1]."""
    grey = picture[..., 0] if picture.shape[2] == 1 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    fine, middle, coarse = cv2.GaussianBlur(grey, (3, 3), 0), cv2.blur(grey, (5, 5)), cv2.blur(grey, (15, 15))
    detail, structure = (cv2.norm(a, b, cv2.NORM_L1) / grey.size for a, b in ((fine, middle), (middle, coarse)))
    light = brightness(grey)
    white = float(np.count_nonzero(grey > _WHITE) / grey.size)
    change = np.abs(fine[::4, ::4] - middle[::4, ::4]) + np.abs(middle[::4, ::4] - coarse[::4, ::4])
    sharpness, dead = detail / max(structure, 1e-9), float(np.mean(change < 1e-6))
    return Exposure(light, white, detail / max(light, 1e-6), sharpness, float(np.ptp(grey)), dead)


def ranges_of(exposures: Iterable[Exposure]) -> dict[str, list[float]]:
    columns = zip(*exposures, strict=True)
    return {name: [min(own), max(own)] for name, own in zip(Exposure._fields, columns, strict=True)}


def check_quality(seen: Exposure, usual: Ranges | None) -> str | None:
    """Why the frame can't be inspected, if it can't."""
    if usual is None:
        dark, blinded = seen.light < _BLACK, seen.white > _ALL_WHITE
        blank = defocused = dead = False
    else:
        least, most = (Exposure(**{name: own[end] for name, own in usual.items()}) for end in (0, 1))
        dark = seen.light < least.light / _LIGHT_FACTOR
        blinded = seen.light > most.light * _LIGHT_FACTOR or seen.white > most.white + _MORE_WHITE
        blank = seen.detail < least.detail / _BLANK_FACTOR and seen.spread < least.spread / _BLANK_FACTOR
        dead = seen.dead > most.dead + MORE_DEAD
        slack = _CALM_SLACK if least.detail * most.light < _CALM else 1.0
        dull = seen.detail < least.detail / (_DETAIL_FACTOR * slack)
        defocused = dull or seen.sharpness < least.sharpness / (_SHARPNESS_FACTOR * slack)
    if dark:
        return "the frame is too dark"
    if blinded:
        return "the frame is too bright"
    if blank or seen.spread < _FLAT:
        return "the frame is blank"
    if defocused:
        return "the frame is out of focus"
    return "part of the frame is blank" if dead else None
