"""Whether a tool's picture was taken as the labelled ones were: in their light, whole, and the same way up."""

import math

import cv2
import numpy as np

from indzoo.exchange import RigStats
from indzoo.pipelines.quality import QualityMargins, check_quality, exposure_of
from indzoo.pipelines.wear.thresholds import WearThresholds

_THUMBNAIL = 12
_SAME_SCALE = 0.03


def layout_of(picture: np.ndarray) -> np.ndarray:
    """Returns a thumbnail of HxWxC, with a mean of 0 and a norm of 1."""
    sample = picture[::4, ::4].astype(np.float32).mean(2)
    thumbnail = cv2.resize(sample, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
    thumbnail -= thumbnail.mean()
    return thumbnail / max(float(np.linalg.norm(thumbnail)), 1e-6)


def check_picture(picture: np.ndarray, rig: RigStats, thresholds: WearThresholds) -> str | None:
    """Returns why a picture at the network's resolution can't be measured, if it can't."""
    seen = exposure_of(np.ascontiguousarray(picture[::2, ::2]))
    seen = seen._replace(dead=seen.dead - seen.white)  # a glint is flat too
    # The focus is left to the network, which sees no cutting edge in a blurred picture.
    usual = {"light": (rig.least_light, math.inf), "white": (0, rig.most_white), "dead": (0, rig.most_dead)}
    margins = QualityMargins(
        light_factor=thresholds.light_factor,
        more_white=thresholds.more_white,
        more_dead=thresholds.more_dead,
        least_spread=thresholds.least_spread,
    )
    if fault := check_quality(seen, usual, margins):
        return fault.replace("frame", "picture")  # as wear's other reasons say
    # The network would take the far side of the flute for the cutting edge, and be sure of it.
    if _is_turned(picture, rig, thresholds):
        return "the tool is turned or mirrored, unlike the labelled pictures"
    return None


def _is_turned(picture: np.ndarray, rig: RigStats, thresholds: WearThresholds) -> bool:
    if rig.layout is None:
        return False
    layout = layout_of(picture)
    usual = np.array(rig.layout) / max(float(np.linalg.norm(rig.layout)), 1e-6)
    views = [np.rot90(side, turns) for side in (layout, layout.T) for turns in range(4)]
    as_it_is, *turned = (np.vdot(view, usual) for view in views)
    return bool(max(turned) > max(thresholds.turned_correlation, as_it_is + thresholds.turned_gain))


def is_resized(size: tuple[int, int], rig: RigStats) -> bool:
    """Whether it has the labelled pictures' shape at another size. A crop would seldom keep their shape."""
    if rig.size is None:
        return False
    down, across = np.divide(size, rig.size)
    return bool(abs(down / across - 1) < _SAME_SCALE / 3 and abs(across - 1) > _SAME_SCALE)
