"""Measuring a separated layer: where its cords are, their pitch and angle, and its edges along the tyre."""

from typing import NamedTuple

import cv2
import numpy as np

from indzoo.pipelines.belt.spectra import count_cords, power_of, spread_out, strongest
from indzoo.pipelines.belt.thresholds import DEFAULTS, BeltThresholds
from indzoo.results.layer_geometry import LayerGeometry

BAND = 32  # rows that are averaged to see where a layer has cords

_WINDOW = 128
_WINDOWS_EACH_WAY, _WINDOWS_ALONG = 5, 40
_EDGE_SEARCH = 40  # how far an edge may stray from its usual place


class Ply(NamedTuple):
    """Where a separated layer has cords."""

    darkness: np.ndarray
    """Bands x columns: 0 where the layer is blank."""
    in_view: np.ndarray
    """For each column, whether it has cords along most of the tyre."""
    runs: list[tuple[int, int]]
    """The start and stop of each stretch of those columns that is wide enough to be a ply."""


def runs_of(chosen: np.ndarray) -> list[tuple[int, int]]:
    """Returns the start and stop of each run of True."""
    bounds = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    return [(int(first), int(last)) for first, last in bounds]


def ply_of(layer: np.ndarray, thresholds: BeltThresholds = DEFAULTS) -> Ply:
    bands = max(1, len(layer) // BAND)
    darkness = 1 - layer[: bands * BAND].reshape(bands, -1, layer.shape[1]).mean(1)
    usual = cv2.blur(np.median(darkness, axis=0)[None], (9, 1))[0]  # steep cords show through a single column
    in_view = usual > thresholds.cord_darkness
    runs = [(first, last) for first, last in runs_of(in_view) if last - first >= thresholds.narrowest_ply]
    return Ply(darkness, in_view, runs)


def belt_columns(ply: Ply, other: Ply) -> tuple[int, int] | None:
    """Returns the run that the two belts share most of. A bead's chafer is in these layers too, but is narrow."""
    return max(ply.runs, key=lambda run: (other.in_view[run[0] : run[1]].sum(), run[1] - run[0]), default=None)


def measure_layer(
    layer: np.ndarray, ply: Ply, columns: tuple[int, int], is_carcass: bool, thresholds: BeltThresholds
) -> LayerGeometry:
    """Returns a layer's geometry in pixels. `columns` are its usual first and last."""
    # The carcass curves at the shoulders and is hidden between panels, so its widest stretch speaks for it.
    first, last = max(ply.runs, key=lambda run: run[1] - run[0]) if is_carcass else columns
    side = min(_WINDOW, last - first, len(layer))
    cut_off = columns[0] == 0 or columns[1] == layer.shape[1]
    # Towards its edges a belt curves away from the scanner, which changes its pitch. So its middle third is measured.
    margin = 0 if cut_off or is_carcass else min((last - first) // 3, (last - first - side) // 2)
    tops = spread_out(0, len(layer), side, _WINDOWS_ALONG)
    inner = layer[:, first + margin : last - margin]
    usual = _usual_frequency(inner, side)
    pitches, angles = np.array([count_cords(inner[top : top + side], usual) for top in tops]).T
    angles = angles if is_carcass else np.minimum(angles, 180 - angles)
    along = (np.arange(len(ply.darkness)) + 0.5) * min(BAND, len(layer))
    width = layer.shape[1]
    left = _trace_edge(ply.darkness, columns[0], thresholds.cord_darkness)
    right = width - _trace_edge(ply.darkness[:, ::-1], width - columns[1], thresholds.cord_darkness)
    middles = tops + side / 2
    pitches, angles = np.interp(along, middles, pitches), np.interp(along, middles, angles)
    return LayerGeometry(along, left, right, pitches, angles, cut_off)


def _usual_frequency(cords: np.ndarray, side: int) -> tuple[float, float]:
    """Returns the most typical of the windows' highest peaks. In some, a further ply or a defect gives the highest."""
    tops, lefts = (spread_out(0, length, side, _WINDOWS_EACH_WAY) for length in cords.shape)
    peaks = strongest(power_of(np.array([cords[y : y + side, x : x + side] for y in tops for x in lefts])))
    waves = peaks.down + 1j * peaks.across
    apart = np.minimum(np.abs(waves - waves[:, None]), np.abs(waves + waves[:, None]))  # either sign is the same wave
    middle = apart.sum(1).argmin()
    return float(peaks.down[middle]), float(peaks.across[middle])


def _trace_edge(darkness: np.ndarray, usual: int, cord_darkness: float) -> np.ndarray:
    """Returns where the layer starts in each band, at half the darkness just inside; NaN where it is not found."""
    if usual == 0:
        return np.zeros(len(darkness))
    start = max(0, usual - _EDGE_SEARCH)
    near = cv2.blur(darkness[:, start : usual + 2 * _EDGE_SEARCH], (3, 1))
    edges = np.full(len(near), np.nan)
    for band, profile in enumerate(near):
        solid = np.flatnonzero(cv2.blur(profile[None], (9, 1))[0] > cord_darkness)
        if not len(solid):
            continue
        half = profile[solid[0] + 4 : solid[0] + 16].mean() / 2 if solid[0] + 4 < len(profile) else np.inf
        dark = np.flatnonzero(profile > half)
        if len(dark) and dark[0] > 0:
            before, at = profile[dark[0] - 1 : dark[0] + 1]
            edges[band] = start + dark[0] - 0.5 + (half - before) / (at - before)
    return edges
