"""What no defect explains: stretches with no cords, and cords that differ from the rest of their columns."""

import cv2
import numpy as np

from indzoo.camera import Frame
from indzoo.defects import STRIDE
from indzoo.pipelines.belt.cords import BAND, Ply
from indzoo.pipelines.belt.thresholds import DEFAULTS, BeltThresholds

_ALONG_CORDS = 8  # pixels that are averaged, so that noise does not pass for cords
_MARGIN = 24  # pixels inside a layer's edges, which wander
_FEWEST_ROWS = 256  # to tell what is usual


def contrast_of(scan: Frame) -> np.ndarray:
    """Returns how plainly the upright scan itself shows cords that cross it, as bands x groups of columns.

    The layers can't tell, as the network draws cords on through a place that shows nothing.
    """
    height, width = scan.size
    bands = (scan.grey((slice(top, top + BAND), slice(None))) for top in range(0, max(1, height - BAND + 1), BAND))
    narrow = (cv2.resize(band, (-(-width // _ALONG_CORDS), BAND), interpolation=cv2.INTER_AREA) for band in bands)
    return np.array([np.abs(band[2:] - band[:-2]).mean(0) for band in narrow])


def has_dead_patch(contrast: np.ndarray, columns: tuple[int, int], thresholds: BeltThresholds) -> bool:
    """Whether some of these columns show nothing for two bands on end, which is longer than a gap between cords."""
    inner = contrast[:, columns[0] // _ALONG_CORDS : columns[1] // _ALONG_CORDS]
    lost = inner <= thresholds.dead_contrast * np.quantile(inner, 0.75)
    return bool((lost[1:] & lost[:-1]).any())


def dead_rows(contrast: np.ndarray, thresholds: BeltThresholds) -> tuple[int, int] | None:
    """Returns the rows from the first to the last band in which most of the carcass has vanished."""
    usual = np.quantile(contrast, 0.9, axis=0)  # a stretch may be longer than the rest
    columns = usual > 0.5 * np.quantile(usual, 0.9)
    faint = contrast[:, columns] < thresholds.faint_contrast * usual[columns]
    dead = np.flatnonzero(faint.mean(1) > thresholds.lost_columns)
    return (int(dead[0]) * BAND, int(dead[-1] + 1) * BAND) if len(dead) else None


def irregularity(layer: np.ndarray, ply: Ply, pitch: float, thresholds: BeltThresholds = DEFAULTS) -> np.ndarray:
    """Returns a map like the detector's, of how far the cords' density departs from the rest of its columns'."""
    height, width = (-(-side // STRIDE) for side in layer.shape)
    irregular = np.zeros((height, width), np.float32)
    if len(layer) < _FEWEST_ROWS:
        return irregular
    for first, last in ply.runs:
        start = 0 if first == 0 else -(-(first + _MARGIN) // STRIDE)
        stop = (last if last == layer.shape[1] else last - _MARGIN) // STRIDE
        if start < stop:
            irregular[:, start:stop] = _score_departures(layer[:, start * STRIDE : stop * STRIDE], pitch, thresholds)
    ends = round(max(2 * pitch, BAND) / STRIDE)  # the scan's first and last cords are cut
    irregular[:ends] = irregular[-ends:] = 0
    return irregular


def _score_departures(cords: np.ndarray, pitch: float, thresholds: BeltThresholds) -> np.ndarray:
    narrow = cv2.resize(cords, (cords.shape[1] // STRIDE, len(cords)), interpolation=cv2.INTER_AREA)
    density = cv2.GaussianBlur(narrow, (0, 0), sigmaX=4, sigmaY=max(4.0, 0.75 * pitch))[::STRIDE]
    departure = np.abs(density - np.median(density[::4], axis=0))
    spread = np.maximum(1.48 * np.median(departure[::4], axis=0), thresholds.least_spread)
    usual, irregular = thresholds.irregular_spreads
    return ((departure / spread - usual) / (irregular - usual)).clip(0, 1)
