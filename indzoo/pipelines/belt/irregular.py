"""What no defect explains: stretches with no cords, and cords that differ from the rest of their own columns."""

import cv2
import numpy as np

from indzoo.camera import Frame
from indzoo.defects import STRIDE
from indzoo.pipelines.belt.cords import BAND, Ply

_LOST_SHARE = 0.5  # of the carcass's columns, in a band that is dead
_FAINT = 0.4  # of a column's usual contrast
_DEAD = 0.04  # of a belt's usual contrast
_ALONG_CORDS = 8  # pixels that are averaged, so that noise does not pass for cords
_MARGIN = 24  # pixels inside a layer's edges, which wander
_FEWEST_ROWS = 256  # to tell what is usual
_LEAST_SPREAD = 0.005
_USUAL_SPREADS, _IRREGULAR_SPREADS = 4.0, 9.0  # they map to 0 and 1


def contrast_of(scan: Frame) -> np.ndarray:
    """Bands x groups of columns: how plainly the upright scan itself shows cords that cross it.

    The layers can't tell, as the network draws cords on through a place that shows nothing.
    """
    height, width = scan.size
    bands = (scan.grey((slice(top, top + BAND), slice(None))) for top in range(0, max(1, height - BAND + 1), BAND))
    narrow = (cv2.resize(band, (-(-width // _ALONG_CORDS), BAND), interpolation=cv2.INTER_AREA) for band in bands)
    return np.array([np.abs(band[2:] - band[:-2]).mean(0) for band in narrow])


def has_dead_patch(contrast: np.ndarray, columns: tuple[int, int]) -> bool:
    """Whether some of these columns show nothing for two bands on end, which is longer than a gap between cords."""
    inner = contrast[:, columns[0] // _ALONG_CORDS : columns[1] // _ALONG_CORDS]
    lost = inner <= _DEAD * np.quantile(inner, 0.75)
    return bool((lost[1:] & lost[:-1]).any())


def dead_rows(contrast: np.ndarray) -> tuple[int, int] | None:
    """From the first to the last band in which most of the carcass has vanished."""
    usual = np.quantile(contrast, 0.9, axis=0)  # a stretch may be longer than the rest
    columns = usual > 0.5 * np.quantile(usual, 0.9)
    lost = (contrast[:, columns] < _FAINT * usual[columns]).mean(1) > _LOST_SHARE
    dead = np.flatnonzero(lost)
    return (int(dead[0]) * BAND, int(dead[-1] + 1) * BAND) if len(dead) else None


def irregularity(layer: np.ndarray, ply: Ply, pitch: float) -> np.ndarray:
    """A map like the detector's: how far the cords' density departs from its columns', as a tyre repeats."""
    height, width = (-(-side // STRIDE) for side in layer.shape)
    irregular = np.zeros((height, width), np.float32)
    if len(layer) < _FEWEST_ROWS:
        return irregular
    for first, last in ply.runs:
        start = 0 if first == 0 else -(-(first + _MARGIN) // STRIDE)
        stop = (last if last == layer.shape[1] else last - _MARGIN) // STRIDE
        if start < stop:
            irregular[:, start:stop] = _departures(layer[:, start * STRIDE : stop * STRIDE], pitch)
    ends = round(max(2 * pitch, BAND) / STRIDE)  # the scan's first and last cords are cut
    irregular[:ends] = irregular[-ends:] = 0
    return irregular


def _departures(cords: np.ndarray, pitch: float) -> np.ndarray:
    narrow = cv2.resize(cords, (cords.shape[1] // STRIDE, len(cords)), interpolation=cv2.INTER_AREA)
    density = cv2.GaussianBlur(narrow, (0, 0), sigmaX=4, sigmaY=max(4.0, 0.75 * pitch))[::STRIDE]
    departure = np.abs(density - np.median(density[::4], axis=0))
    spread = np.maximum(1.48 * np.median(departure[::4], axis=0), _LEAST_SPREAD)
    return ((departure / spread - _USUAL_SPREADS) / (_IRREGULAR_SPREADS - _USUAL_SPREADS)).clip(0, 1)
