"""SheetDefectNet's pipeline for a line: weigh the evidence against a part, pass or stop it, and show why."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Frame, JobOptions
from indzoo.pipelines.base import Network, Pipeline, as_batch
from indzoo.pipelines.quality import BLANK, TOO_BRIGHT, TOO_DARK, Ranges, check_quality, exposure_of
from indzoo.pipelines.segmentation import normalize_exposure, peaks_of, segment_tiled, shrink_frame
from indzoo.pipelines.sheet.alignment import Alignment
from indzoo.pipelines.sheet.evidence import (
    ANYWHERE,
    AREA,
    DEFECT,
    FLAW,
    LAYOUT,
    PATCH,
    EvidenceScale,
    memory_view,
    summarize,
)
from indzoo.pipelines.sheet.regions import Outline, find_outlines, measure_mask, with_faint_ridges
from indzoo.pipelines.sheet.thresholds import SheetThresholds
from indzoo.pipelines.tiling import windows
from indzoo.results.classified import STRANGE, UNFAMILIAR, Classified, Region, not_inspected

SEGMENT, REMEMBER = "segment", "memory"  # the network's stages

OTHER_PRODUCT = "the frame is unlike every good part: another product, or none"
WRONG_SHAPE = "the part's shape or position is unlike every good part's"
NOVEL_FLAW = "a flaw of no known class"

_GUMBEL_SCALE = math.sqrt(6) / math.pi  # the mean of a maximum rises by this many deviations, times log(area)
_COARSEST_OUTLINE = 25  # times a small defect's area, which the memory's outline of it may cover
ODDS_SLOPE = 20.0  # how fast the probability of good falls as the score passes the limit


class _Evidence(NamedTuple):
    maps: dict[str, np.ndarray]
    """Each kind that has a place, at half the picture's resolution."""
    class_logits: np.ndarray
    mask_logits: np.ndarray
    deviations: dict[str, float]
    by_chance: float
    """The deviations that a large frame's worst spot gains by chance alone. `deviations` are without them."""
    is_misshapen: bool


@dataclass(frozen=True, kw_only=True)
class LinePipeline(Pipeline[Classified]):
    classes: Sequence[str]
    normal_class: str
    colour: bool
    shrink: int
    window: Sequence[int]
    """The height and width of the training frames, after shrinking."""
    memory_size: tuple[int, int]
    alignment: Alignment | None
    exposure: Ranges | None
    scale: EvidenceScale
    pass_limit: float
    thresholds: SheetThresholds = field(default_factory=SheetThresholds)

    looks_for_flaws = True

    @property
    def defects(self) -> list[str]:
        return [name for name in self.classes if name != self.normal_class]

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Classified]:
        for frame in frames:
            picture = shrink_frame(frame, self.shrink, self.colour)
            evidence = self.gather_evidence(network, normalize_exposure(picture))
            fault = check_quality(exposure_of(picture), self.exposure, self.thresholds.quality)
            if not all(map(math.isfinite, evidence.deviations.values())):
                yield self.refuse(frame, fault or OTHER_PRODUCT, options)
            elif fault is None:
                yield self._judge(frame, evidence, self.scale.score(evidence.deviations), options)
            else:
                yield self._explain(frame, fault, evidence, options)

    def refuse(self, frame: Frame, reason: str, options: JobOptions) -> Classified:
        return replace(not_inspected(frame, reason, self.classes, self.normal_class), outlines_defects=True)

    def gather_evidence(self, network: Network, picture: np.ndarray) -> _Evidence:
        """Runs the segmenter and the memory on a picture at the standard exposure."""
        mask_logits, class_logits, *_ = segment_tiled(partial(network, stage=SEGMENT), picture)
        maps = {name: peaks_of(logits) for name, logits in zip((FLAW, DEFECT), mask_logits, strict=False)}
        values = {name: summarize(name, peaks) for name, peaks in maps.items()}
        maps |= {name: np.zeros_like(maps[FLAW]) for name in (PATCH, AREA)}

        # A frame much larger than the training frames is compared with them a window at a time.
        height, width = maps[FLAW].shape
        parts = windows((height, width), (self.window[0] // 2, self.window[1] // 2))
        for rows, columns in parts:
            window = picture[2 * rows.start : 2 * rows.stop, 2 * columns.start : 2 * columns.stop]
            view, pose = memory_view(window, self.memory_size, self.alignment)
            for name, [[distances]] in network(as_batch([view]), REMEMBER).items():
                values[name] = float(np.maximum(values.get(name, 0.0), summarize(name, distances)))  # keeps NaN
                if name in maps:
                    on_frame = maps[name][rows, columns]
                    np.maximum(on_frame, pose.apply(cv2.resize(distances, on_frame.shape[::-1])), out=on_frame)
        area = 4 * height * width / math.prod(self.window) if len(parts) > 1 else 1
        by_chance = _GUMBEL_SCALE * math.log(max(1, area))
        deviations = {name: value - by_chance for name, value in self.scale.deviations(values).items()}
        return _Evidence(maps, class_logits, mask_logits, deviations, by_chance, self._is_misshapen(values, deviations))

    def _is_misshapen(self, values: dict[str, float], deviations: dict[str, float]) -> bool:
        """Returns whether the thumbnail is far off, or the worst areas would be half as strange in another place."""
        usual = self.scale.means[AREA]
        is_misplaced = values[ANYWHERE] - usual < (values[AREA] - usual) / 2
        is_plain = deviations[AREA] > self.thresholds.plain_deviation
        return (is_plain and is_misplaced) or deviations[LAYOUT] > self.thresholds.gross_deviation

    def _explain(self, frame: Frame, fault: str, evidence: _Evidence, options: JobOptions) -> Classified:
        """Returns the result for a frame whose light or detail is off. A wrong part also changes those."""
        if evidence.deviations[LAYOUT] <= self.thresholds.gross_deviation or fault == BLANK:
            return self.refuse(frame, fault, options)
        if fault in (TOO_DARK, TOO_BRIGHT):
            return self.refuse(frame, f"{fault}, or shows another product", options)
        return self._judge(frame, evidence, 1.0, options)

    def _judge(self, frame: Frame, evidence: _Evidence, score: float, options: JobOptions) -> Classified:
        defective = 1 / (1 + math.exp(ODDS_SLOPE * (self.pass_limit - score)))
        gross = max(evidence.deviations[LAYOUT], 0) / self.thresholds.gross_deviation
        result = Classified(
            frame=frame,
            label=self.normal_class,
            confidence=1 - defective,
            probabilities=self._probabilities(defective, dict.fromkeys(self.defects, 1.0)),
            strangeness=min(gross, 1.0),
            verdict="ok",
            regions=[],
            evidence={},
            score=score,
            unit=options.unit,
            normal_class=self.normal_class,
            outlines_defects=True,
        )
        if score <= self.pass_limit:
            return result
        if self._is_other_product(evidence):
            return self.refuse(frame, OTHER_PRODUCT, options)

        regions = self._find_regions(frame, evidence, options)
        chief = regions[0]
        shows_wrong_shape = evidence.is_misshapen and any(region.unfamiliar for region in regions)
        if chief.verdict == "defect":
            reason = f"found {chief.label}" + (f", and {WRONG_SHAPE}" if shows_wrong_shape else "")
        elif shows_wrong_shape:
            reason = WRONG_SHAPE
        else:
            reason = NOVEL_FLAW if chief.unfamiliar else f"perhaps {chief.label}"
        probabilities = self._probabilities(defective, chief.probabilities)
        return replace(
            result,
            label=chief.label,
            confidence=probabilities.get(chief.label, 0.0),
            probabilities=probabilities,
            strangeness=chief.strangeness,
            verdict=chief.verdict,
            regions=regions,
            evidence={region.box: np.asarray(region.mask, np.float32) * region.score for region in regions},
            reason=reason,
        )

    def _is_other_product(self, evidence: _Evidence) -> bool:
        """Returns whether most of the frame is plainly worse than the worst patch of a good part."""
        usual = float(np.median(evidence.maps[PATCH][::4, ::4]))
        return usual > self.scale.level(PATCH, self.thresholds.plain_deviation)

    def _probabilities(self, defective: float, odds: dict[str, float]) -> dict[str, float]:
        """Returns each class's probability. Good and defective are even at the pass limit."""
        total = max(sum(odds.values()), 1e-30)
        return {name: defective * odds[name] / total if name in odds else 1 - defective for name in self.classes}

    def _find_regions(self, frame: Frame, evidence: _Evidence, options: JobOptions) -> list[Region]:
        """Returns at least one region, the most telling first. Finer outlines take the place of coarser ones."""
        kinds = (DEFECT, AREA) if evidence.is_misshapen else (DEFECT, FLAW, PATCH, AREA)
        placed = [name for name in kinds if name in evidence.deviations]
        strongest = max(placed, key=evidence.deviations.__getitem__)
        outlines: list[Outline] = []
        regions = []
        for name in placed:
            # A labelled defect is named wherever it is plain. The others show only what stopped the part.
            is_plain = evidence.deviations[name] > self.thresholds.plain_deviation
            is_shape = evidence.is_misshapen and name == AREA
            if name == strongest or is_shape or (is_plain and (name == DEFECT or not outlines)):
                found = self._outline(name, evidence, frame.size)
                new = [outline for outline in found if not any(_explains(other, outline) for other in outlines)]
                outlines += new
                regions += [self._region(frame, name, outline, options) for outline in new]
        return sorted(regions, key=lambda region: (region.verdict != "defect", region.unfamiliar, -region.score))

    def _outline(self, name: str, evidence: _Evidence, size: tuple[int, int]) -> list[Outline]:
        """Returns the outlines on one kind's map: always its worst spot, and others only if they are plain."""
        peaks = evidence.maps[name]
        highest = float(peaks.max())
        least = min(self.scale.level(name, self.thresholds.plain_deviation + evidence.by_chance), highest - 1e-3)
        if name in (PATCH, AREA):
            deviations = (peaks - self.scale.means[name]) / self.scale.spreads[name]
            worst = float(deviations.max())
            level = min(max(worst / 2, 0), worst - 1)
            return find_outlines(deviations, peaks, evidence.class_logits[-1:], level, least, size)
        level = min(0.0, highest - self.thresholds.outline_depth)
        extent = evidence.mask_logits[0 if name == FLAW else 1]
        if name == DEFECT and level == 0:
            # A known defect's outline takes in whatever else is flawed and touches it, such as the chip on a crack.
            extent = with_faint_ridges(evidence.mask_logits.max(0))
        return find_outlines(extent, peaks, evidence.class_logits, level, least, size)

    def _region(self, frame: Frame, name: str, outline: Outline, options: JobOptions) -> Region:
        deviation = (outline.peak - self.scale.means[name]) / self.scale.spreads[name]
        odds, strangeness = dict.fromkeys(self.defects, 1 / max(1, len(self.defects))), STRANGE
        if name == DEFECT:
            known = outline.class_odds[:-1].astype(float) + 1e-9
            odds = dict(zip(self.defects, (known / known.sum()).tolist(), strict=True))
            strangeness = float(outline.class_odds[-1]) / self.thresholds.made_up_odds
        label = max(odds, key=odds.__getitem__) if strangeness <= 1 else UNFAMILIAR
        confidence = odds.get(label, 0.0)
        needed = self.thresholds.confidence if options.threshold is None else options.threshold
        is_plain = outline.peak > 0 and deviation > self.thresholds.plain_deviation
        is_sure = is_plain and label != UNFAMILIAR and confidence >= needed
        left, top, right, bottom = outline.box
        return Region(
            box=frame.box_of((slice(top, bottom), slice(left, right))),
            label=label,
            confidence=confidence,
            probabilities=odds,
            strangeness=strangeness,
            verdict="defect" if is_sure else "review",
            score=self.scale.score(dict.fromkeys(self.scale.weights, deviation)),
            mask=outline.mask,
            **measure_mask(outline.mask, options.mm_per_pixel)._asdict(),
        )


def _explains(finer: Outline, coarser: Outline) -> bool:
    """Returns whether two outlines are one flaw. A sliver along the edge of a missing piece doesn't account for it."""
    return finer.touches(coarser) and _COARSEST_OUTLINE * finer.mask.sum() >= coarser.mask.sum()
