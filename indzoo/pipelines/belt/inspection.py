"""From a scan's layers and defect maps to its geometry, findings and verdict. All is in the upright scan's pixels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from indzoo.camera import Frame
from indzoo.camera.limits import Tolerance
from indzoo.defects import LAYERS, Defect, boxes_overlap, find_defects, join_across_panels, surest_first
from indzoo.errors import counted
from indzoo.pipelines.belt.cords import Ply, belt_columns, measure_layer, ply_of
from indzoo.pipelines.belt.irregular import contrast_of, dead_rows, has_dead_patch, irregularity
from indzoo.pipelines.belt.orientation import ScanOrientation
from indzoo.pipelines.belt.thresholds import DEFAULTS, BeltThresholds
from indzoo.results.layer_geometry import LayerGeometry
from indzoo.results.view import Verdict

Columns = tuple[int, int]


@dataclass
class Inspection:
    geometry: dict[str, LayerGeometry] = field(default_factory=dict)
    defects: list[Defect] | None = None
    doubts: list[Defect] = field(default_factory=list)
    untrusted: str | None = None
    """Why not even the defects can be believed."""
    incomplete: str | None = None
    """Why there may be more than were found."""

    def add_doubts(self, doubts: list[Defect], reach: int) -> None:
        """Adds those that no earlier finding within `reach` pixels explains."""
        for doubt in doubts:
            x0, y0, x1, y1 = doubt.box
            around = (x0 - reach, y0 - reach, x1 + reach, y1 + reach)
            earlier = (self.defects or []) + self.doubts
            if not any(doubt.layer == other.layer and boxes_overlap(around, other.box) for other in earlier):
                self.doubts.append(doubt)


def inspect_layers(
    scan: Frame,
    layers: dict[str, np.ndarray],
    maps: np.ndarray | None,
    orientation: ScanOrientation,
    thresholds: BeltThresholds = DEFAULTS,
    rescore: Callable[[list[Defect]], list[Defect]] | None = None,
) -> Inspection:
    """Measures the layers, and sorts what the defect maps show into defects and doubts."""
    if orientation.carcass_pitch is None:
        no_tyre = "No tyre cords were found: the scan is blank, too small or too coarse, or shows something else."
        return Inspection(defects=None if maps is None else [], untrusted=no_tyre)
    plies = {name: ply_of(layer, thresholds) for name, layer in layers.items()}
    columns, geometry = {}, {}
    for name, layer in layers.items():
        if span := _find_columns(name, plies, thresholds):
            columns[name] = span
            geometry[name] = measure_layer(layer, plies[name], span, name == "carcass", thresholds)
    contrast = contrast_of(scan)
    found = Inspection(geometry, untrusted=_why_untrusted(contrast, plies, geometry, orientation, thresholds))
    if maps is None:
        return replace(found, incomplete="This model has no detector, so it has not looked for defects.")
    found.incomplete = _why_incomplete(layers, columns, contrast, thresholds)

    size, needed = scan.size, thresholds.defect_score
    candidates = find_defects(maps, list(layers), size, thresholds.rescore_share * needed, thresholds.outline_level)
    findings = rescore(candidates) if rescore else candidates
    defects, doubts = [], []
    for candidate, finding in zip(candidates, findings, strict=True):
        if finding.score >= needed:
            defects.append(finding)
        # Rescoring can send a defect to review, but never clear it.
        elif finding.score >= thresholds.review_share * needed or candidate.score >= needed:
            doubts.append(finding)
    in_view = plies["carcass"].in_view if "carcass" in plies else np.ones(size[1], bool)
    found.defects = join_across_panels(defects, in_view, orientation.carcass_pitch / orientation.shrink)
    found.add_doubts(sorted(doubts, key=surest_first), thresholds.same_place)
    for name in geometry:
        irregular = irregularity(layers[name], plies[name], geometry[name].pitch, thresholds)
        places = find_defects(irregular[None], [name], size, thresholds.irregular_score, thresholds.outline_level)
        found.add_doubts(places, thresholds.same_place)
    return found


def _find_columns(name: str, plies: dict[str, Ply], thresholds: BeltThresholds) -> Columns | None:
    """Returns a layer's first and last column, if it is there. A belt has bare carcass or the border beside it."""
    ply = plies[name]
    if name == "carcass":
        return (ply.runs[0][0], ply.runs[-1][1]) if ply.runs else None
    other_belt = next((plies[other] for other in plies if other not in (name, "carcass")), ply)
    run = belt_columns(ply, other_belt)
    if run is None or "carcass" not in plies:
        return run
    first, last = max(0, run[0] - thresholds.beside_belt), run[1] + thresholds.beside_belt
    return run if plies["carcass"].in_view[first:last].all() else None


def _why_untrusted(
    contrast: np.ndarray,
    plies: dict[str, Ply],
    geometry: dict[str, LayerGeometry],
    orientation: ScanOrientation,
    thresholds: BeltThresholds,
) -> str | None:
    carcass_pitch, belt_pitch = orientation.carcass_pitch, orientation.belt_pitch
    assert carcass_pitch
    belt_pitches = [layer.pitch * orientation.shrink for name, layer in geometry.items() if name != "carcass"]
    too_fine = carcass_pitch < thresholds.finest_carcass or belt_pitch < thresholds.finest_belt
    belts_may_have_vanished = carcass_pitch < thresholds.finest_without_belts and len(geometry) < len(plies)
    only_beats_are_left = bool(belt_pitches) and thresholds.beat_factor * max(belt_pitches) < belt_pitch < np.inf
    if too_fine or belts_may_have_vanished or only_beats_are_left:
        return "The cords are too close together to be resolved. Give the scan at its full size."
    if len(plies) > 1 and not belt_pitches:
        return "No whole belt was found: it is out of view or partly dead, or this is no tyre."
    if not orientation.is_clear:
        return "It is not clear whether the scan is a negative, or on its side. Give the whole width of the tyre."
    if dead := dead_rows(contrast, thresholds):
        first, last = (row * orientation.shrink for row in dead)
        return f"The scan shows no cords in a stretch between {first} and {last} pixels along it. Scan the tyre again."
    return None


def _why_incomplete(
    layers: dict[str, np.ndarray], columns: dict[str, Columns], contrast: np.ndarray, thresholds: BeltThresholds
) -> str | None:
    if len(layers) < len(LAYERS):
        return f"This model inspects only the layer {next(iter(layers))}."
    lost = [name for name in LAYERS if name not in columns]
    if lost:
        return f"No whole {' or '.join(lost)} was found: it is out of view, partly dead, or its cords are not resolved."
    # Dead columns can cut a belt in two, and the wider half then passes for the whole. So look beside it as well.
    firsts, lasts = zip(*(columns[name] for name in LAYERS[1:]), strict=True)
    with_margins = max(0, min(firsts) - thresholds.beside_belt), max(lasts) + thresholds.beside_belt
    if has_dead_patch(contrast, with_margins, thresholds):
        return "Part of the belt shows no cords at all. Check the detector, and scan the tyre again."
    return None


def verdict_of(
    found: Inspection, measures: dict[str, float | None], tolerances: dict[str, Tolerance]
) -> tuple[Verdict, str | None]:
    """Returns a tyre's verdict, and the reason unless it is ok."""
    if found.untrusted:
        return "review", found.untrusted
    faults = [f"{counted(len(found.defects), 'defect')} found."] if found.defects else []
    doubts = [found.incomplete] if found.incomplete else []
    for name, tolerance in tolerances.items():
        value = measures[name]
        match tolerance.judge(value):
            case "not measured":
                doubts.append(f"{name} has limits, but could not be measured.")
            case "too small":
                faults.append(f"{name} is {value:.4g}, under {tolerance.low:g}.")
            case "too large":
                faults.append(f"{name} is {value:.4g}, over {tolerance.high:g}.")
    if found.doubts:
        doubts.append(f"{counted(len(found.doubts), 'place')} to look at: irregular, or just under the limit.")
    if faults:
        return "defect", " ".join(faults + doubts)
    return ("review", " ".join(doubts)) if doubts else ("ok", None)
