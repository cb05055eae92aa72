"""The frame check: whether a frame's light and focus, beside the training frames', let it be inspected at all."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.pipelines.segmentation import brightness

TOO_DARK, TOO_BRIGHT, BLANK = "the frame is too dark", "the frame is too bright", "the frame is blank"

_BURNT_OUT = 0.98  # a grey level

Ranges = Mapping[str, Sequence[float]]
"""The least and the most of fields of `Exposure`. A field that is left out may have any value."""


class Exposure(NamedTuple):
    light: float
    white: float
    """The share of pixels that are burnt out."""
    detail: float
    """The contrast of features a few pixels wide, which sensor noise hardly adds to, over the light."""
    sharpness: float
    """Their contrast over that of features three times as wide."""
    spread: float
    """From the darkest pixel to the brightest."""
    dead: float = 1.0
    """The share that is exactly flat, as where a transfer broke off."""


@dataclass(frozen=True)
class QualityMargins:
    """How far past the most extreme training frame a frame may lie."""

    light_factor: float = 1.7
    """How many times darker or brighter it may be."""
    more_white: float = 0.2
    """How much more of it may be burnt out."""
    more_dead: float = 0.1
    """How much more of it may be exactly flat."""
    detail_factor: float = 1.8
    """With this many times less detail, it is out of focus."""
    sharpness_factor: float = 1.25
    """The same for its sharpness."""
    blank_factor: float = 3.0
    """With this many times less detail and spread, it is blank."""
    faint_detail: float = 0.2 / 255
    """Detail this faint in the training frames is mostly rounding, and says little of the focus."""
    faint_slack: float = 2.0
    """The margins of focus are then this many times as wide."""
    least_spread: float = 0.5 / 255
    """With less spread, any frame is blank."""
    least_light: float = 0.08
    """Without training frames to go by, a frame with less light is too dark."""
    most_white: float = 0.9
    """Without training frames to go by, a frame of which more is burnt out is too bright."""


_DEFAULT_MARGINS = QualityMargins()


def exposure_of(picture: np.ndarray) -> Exposure:
    """Measures the light and focus of HxWxC float32 in [0, 1]."""
    grey = picture[..., 0] if picture.shape[2] == 1 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    fine, middle, coarse = cv2.GaussianBlur(grey, (3, 3), 0), cv2.blur(grey, (5, 5)), cv2.blur(grey, (15, 15))
    detail = cv2.norm(fine, middle, cv2.NORM_L1) / grey.size
    structure = cv2.norm(middle, coarse, cv2.NORM_L1) / grey.size
    change = np.abs(fine[::4, ::4] - middle[::4, ::4]) + np.abs(middle[::4, ::4] - coarse[::4, ::4])
    light = brightness(grey)
    return Exposure(
        light=light,
        white=float(np.count_nonzero(grey > _BURNT_OUT) / grey.size),
        detail=detail / max(light, 1e-6),
        sharpness=detail / max(structure, 1e-9),
        spread=float(np.ptp(grey)),
        dead=float(np.mean(change < 1e-6)),
    )


def ranges_of(exposures: Iterable[Exposure]) -> dict[str, list[float]]:
    columns = zip(*exposures, strict=True)
    return {name: [min(column), max(column)] for name, column in zip(Exposure._fields, columns, strict=True)}


def check_quality(seen: Exposure, usual: Ranges | None, margins: QualityMargins = _DEFAULT_MARGINS) -> str | None:
    """Returns why the frame can't be inspected, if it can't."""
    ranges = [(usual or {}).get(name, (0.0, math.inf)) for name in Exposure._fields]
    least, most = Exposure(*(low for low, _ in ranges)), Exposure(*(high for _, high in ranges))
    least_light = margins.least_light if usual is None else least.light / margins.light_factor
    most_white = margins.most_white if usual is None else most.white + margins.more_white

    if seen.light < least_light:
        return TOO_DARK
    if seen.light > most.light * margins.light_factor or seen.white > most_white:
        return TOO_BRIGHT
    # On smooth parts, sensor noise alone can pass for their detail. But it is finer than anything that a lens draws.
    only_noise = seen.sharpness > most.sharpness * margins.sharpness_factor
    featureless = only_noise or seen.detail < least.detail / margins.blank_factor
    if seen.spread < margins.least_spread or (featureless and seen.spread < least.spread / margins.blank_factor):
        return BLANK
    slack = margins.faint_slack if least.detail * most.light < margins.faint_detail else 1.0
    dull = seen.detail < least.detail / (margins.detail_factor * slack)
    if dull or seen.sharpness < least.sharpness / (margins.sharpness_factor * slack):
        return "the frame is out of focus"
    if seen.dead > most.dead + margins.more_dead:
        return "part of the frame is blank"
    return None
