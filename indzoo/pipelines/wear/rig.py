"""Whether a tool's picture was taken as the labelled ones were: in their light, whole, and the same way up."""

import cv2
import numpy as np

from indzoo.exchange import RigStats
from indzoo.pipelines.quality import MORE_DEAD, exposure_of

# Wider than a line's margins, as ten pictures show less of what is usual, and every picture is levelled.
_DARKER, _MORE_WHITE = 4.0, 0.3
_FLAT = 1 / 255
_THUMBNAIL = 12
_ALIKE, _MORE_ALIKE = 0.6, 0.3  # correlations: with the labelled pictures once it is turned, and the gain by turning
_SAME_SCALE = 0.03


def layout_of(picture: np.ndarray) -> np.ndarray:
    """A thumbnail of HxWxC, with a mean of 0 and a norm of 1."""
    sample = picture[::4, ::4].astype(np.float32).mean(2)
    thumbnail = cv2.resize(sample, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
    thumbnail -= thumbnail.mean()
    return thumbnail / max(float(np.linalg.norm(thumbnail)), 1e-6)


def fault_on_rig(picture: np.ndarray, rig: RigStats) -> str | None:
    """Why a picture at the network's resolution can't be measured, if it can't."""
    seen = exposure_of(np.ascontiguousarray(picture[::2, ::2]))
    if seen.light < rig.least_light / _DARKER:
        return "the picture is too dark"
    if seen.white > rig.most_white + _MORE_WHITE:
        return "the picture is too bright"
    if seen.spread < _FLAT:
        return "the picture is blank"
    if seen.dead - seen.white > rig.most_dead + MORE_DEAD:
        return "part of the picture is blank"
    return "the tool is turned or mirrored, unlike the labelled pictures" if _is_turned(picture, rig) else None


def _is_turned(picture: np.ndarray, rig: RigStats) -> bool:
    """The network would take the far side of the flute for the cutting edge, and be sure of it."""
    if rig.layout is None:
        return False
    own, usual = layout_of(picture), np.array(rig.layout) / max(float(np.linalg.norm(rig.layout)), 1e-6)
    as_it_is, *turned = (np.vdot(np.rot90(side, turns), usual) for side in (own, own.T) for turns in range(4))
    return bool(max(turned) > max(_ALIKE, as_it_is + _MORE_ALIKE))


def is_resized(size: tuple[int, int], rig: RigStats) -> bool:
    """Whether it has the labelled pictures' shape at another size. A crop would seldom keep their shape."""
    if rig.size is None:
        return False
    down, across = np.divide(size, rig.size)
    return bool(abs(down / across - 1) < _SAME_SCALE / 3 and abs(across - 1) > _SAME_SCALE)
