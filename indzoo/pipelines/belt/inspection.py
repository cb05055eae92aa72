"""From a scan's layers and defect maps to its geometry, findings and verdict. All is in the upright scan's pixels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from indzoo.camera import Frame
from indzoo.defects import LAYERS, Defect, boxes_overlap, find_defects, join_across_panels, surest_first
from indzoo.errors import counted
from indzoo.pipelines.belt.cords import Ply, belt_columns, measured, ply_of
from indzoo.pipelines.belt.irregular import contrast_of, dead_rows, has_dead_patch, irregularity
from indzoo.pipelines.belt.limits import Range
from indzoo.pipelines.belt.orientation import ScanOrientation
from indzoo.results.classified import Verdict
from indzoo.results.layer_geometry import LayerGeometry

_JUST_UNDER = 0.75  # a finding with this share of the score that a defect needs goes to review
_WORTH_A_LOOK = 0.6  # and from this share on, a second look may still raise it to that
_IRREGULAR = 0.4  # the least score of an irregular place: about six spreads from the rest of its columns
_FINEST_CARCASS, _FINEST_BELT = 3.8, 2.7  # pitches that the networks still resolve
_FINEST_WITHOUT_BELTS = 6.0  # a belt's pitch can be half the carcass's
_BEATS = 2.5  # belts that beat are this many times coarser in the scan than in the layers, or more
_SAME_PLACE = 8  # pixels between a doubt and a finding that explains it
_BESIDE_BELT = 24  # columns that must show carcass, or else the belt is cut short


@dataclass
class Inspection:
    geometry: dict[str, LayerGeometry] = field(default_factory=dict)
    defects: list[Defect] | None = None
    doubts: list[Defect] = field(default_factory=list)
    untrusted: str | None = None
    """Why not even the defects can be believed."""
    incomplete: str | None = None
    """Why there may be more than were found."""


def inspected(
    scan: Frame,
    layers: dict[str, np.ndarray],
    maps: np.ndarray | None,
    posture: ScanOrientation,
    threshold: float,
    look_again: Callable[[list[Defect]], list[Defect]] | None = None,
) -> Inspection:
    if posture.carcass_pitch is None:
        no_tyre = "No tyre cords were found: the scan is blank, too small or too coarse, or shows something else."
        return Inspection(defects=None if maps is None else [], untrusted=no_tyre)
    pitch = posture.carcass_pitch / posture.shrink
    plies = {name: ply_of(layer) for name, layer in layers.items()}
    columns = {name: own for name in layers if (own := _columns(name, plies))}
    geometry = {name: measured(layers[name], plies[name], own, name == "carcass") for name, own in columns.items()}
    contrast = contrast_of(scan)
    found = Inspection(geometry, untrusted=_untrusted(contrast, plies, geometry, posture))
    found.incomplete = _incomplete(layers, columns, contrast)
    if maps is None:
        return replace(found, incomplete="This model has no detector, so it has not looked for defects.")

    size = next(iter(layers.values())).shape
    in_view = plies["carcass"].in_view if "carcass" in plies else np.ones(size[1], bool)
    first = find_defects(maps, list(layers), size, _WORTH_A_LOOK * threshold)
    findings = look_again(first) if look_again else first
    found.defects = join_across_panels([own for own in findings if own.score >= threshold], in_view, pitch)
    # The second look can send a defect to review, but never clear it.
    unsure = [
        own
        for at_first, own in zip(first, findings, strict=True)
        if own.score < threshold and (own.score >= _JUST_UNDER * threshold or at_first.score >= threshold)
    ]
    _add_doubts(found, sorted(unsure, key=surest_first))
    for name in geometry:
        irregular = irregularity(layers[name], plies[name], geometry[name].pitch)
        _add_doubts(found, find_defects(irregular[None], [name], size, _IRREGULAR))
    return found


def _add_doubts(found: Inspection, doubts: list[Defect]) -> None:
    """Those that no earlier finding explains."""
    for doubt in doubts:
        x0, y0, x1, y1 = doubt.box
        around = (x0 - _SAME_PLACE, y0 - _SAME_PLACE, x1 + _SAME_PLACE, y1 + _SAME_PLACE)
        if not any(
            doubt.layer == d.layer and boxes_overlap(around, d.box) for d in (found.defects or []) + found.doubts
        ):
            found.doubts.append(doubt)


def _columns(name: str, plies: dict[str, Ply]) -> tuple[int, int] | None:
    """A layer's first and last, if it is there. A belt lies between bare carcass, or runs out of the picture."""
    ply = plies[name]
    if name == "carcass":
        return (ply.runs[0][0], ply.runs[-1][1]) if ply.runs else None
    other = next((plies[own] for own in plies if own not in (name, "carcass")), ply)
    run = belt_columns(ply, other)
    if run is None or "carcass" not in plies:
        return run
    first, last = max(0, run[0] - _BESIDE_BELT), run[1] + _BESIDE_BELT
    return run if plies["carcass"].in_view[first:last].all() else None


def _untrusted(
    contrast: np.ndarray, plies: dict[str, Ply], geometry: dict[str, LayerGeometry], posture: ScanOrientation
) -> str | None:
    assert posture.carcass_pitch
    belts_may_have_vanished = posture.carcass_pitch < _FINEST_WITHOUT_BELTS and len(geometry) < len(plies)
    belts = [own.pitch * posture.shrink for name, own in geometry.items() if name != "carcass"]
    only_beats_are_left = bool(belts) and _BEATS * max(belts) < posture.belt_pitch < np.inf
    too_fine = posture.carcass_pitch < _FINEST_CARCASS or posture.belt_pitch < _FINEST_BELT
    if too_fine or belts_may_have_vanished or only_beats_are_left:
        return "The cords are too close together to be resolved. Give the scan at its full size."
    if len(plies) > 1 and not belts:
        return "No whole belt was found: it is out of view or partly dead, or this is no tyre."
    if not posture.is_clear:
        return "It is not clear whether the scan is a negative, or on its side. Give the whole width of the tyre."
    if dead := dead_rows(contrast):
        first, last = (row * posture.shrink for row in dead)
        return f"The scan shows no cords in a stretch between {first} and {last} pixels along it. Scan the tyre again."
    return None


def _incomplete(layers: dict[str, np.ndarray], columns: dict[str, tuple[int, int]], contrast: np.ndarray) -> str | None:
    if len(layers) < len(LAYERS):
        return f"This model inspects only the layer {next(iter(layers))}."
    lost = [name for name in LAYERS if name not in columns]
    if lost:
        return f"No whole {' or '.join(lost)} was found: it is out of view, partly dead, or its cords are not resolved."
    # Dead columns can cut a belt in two, and the wider half then passes for the whole. So look beside it as well.
    first, last = min(columns[name][0] for name in LAYERS[1:]), max(columns[name][1] for name in LAYERS[1:])
    if has_dead_patch(contrast, (max(0, first - _BESIDE_BELT), last + _BESIDE_BELT)):
        return "Part of the belt shows no cords at all. Check the detector, and scan the tyre again."
    return None


def verdict_of(
    found: Inspection, measures: dict[str, float | None], limits: dict[str, Range]
) -> tuple[Verdict, str | None]:
    if found.untrusted:
        return "review", found.untrusted
    faults, doubts = [], [found.incomplete] if found.incomplete else []
    if found.defects:
        faults.append(f"{counted(len(found.defects), 'defect')} found.")
    for name, (low, high) in limits.items():
        value = measures[name]
        if value is None:
            doubts.append(f"{name} has limits, but could not be measured.")
        elif not low <= value <= high:
            faults.append(f"{name} is {value:.4g}, {f'under {low:g}' if value < low else f'over {high:g}'}.")
    if found.doubts:
        doubts.append(f"{counted(len(found.doubts), 'place')} to look at: irregular, or just under the limit.")
    if faults:
        return "defect", " ".join(faults + doubts)
    return ("review", " ".join(doubts)) if doubts else ("ok", None)
