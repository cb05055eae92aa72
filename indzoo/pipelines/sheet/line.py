"""SheetDefectNet's pipeline for a line: find each defect, name it, and pass or fail the part."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Box, Frame, JobOptions, Slices
from indzoo.pipelines.base import Network, Pipeline, as_batch
from indzoo.pipelines.quality import Ranges, check_quality, exposure_of
from indzoo.pipelines.resizing import resize_frame
from indzoo.pipelines.segmentation import SegOutput, normalize_exposure, peaks_of, segment_tiled, shrink_frame
from indzoo.pipelines.sheet.regions import Piece, find_pieces, measure_mask, outline_piece, with_faint_ridges
from indzoo.results.classified import UNFAMILIAR, Classified, Region, Verdict

FIND = "find"  # the network's stage
KNOWN, ANY = 0, 1  # its maps: of the defects that it was shown, and of any flaw at all
DEFAULT_THRESHOLD = 0.8

_SOFTNESS = 4.0  # keeps scores apart where a plain sigmoid would round them all to 0 or 1
_NOVEL_SLOPE = 0.1  # a mark of no known class may be harmless, so it scores only a little over the limit
_BELOW_PEAK = 1.5  # logits; a defect that is nowhere sure is outlined this far under its peak
_MADE_UP_ODDS = 0.75  # a region that is this much more like a made-up flaw than like any class is unfamiliar
_LEEWAY = 0.6  # logits, for each factor of e in area
_STRANGE = 2.0  # the strangeness of what is unfamiliar beyond any measure


def score_of(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / (2 * _SOFTNESS))


def logit_of(score: float) -> float:
    return 2 * _SOFTNESS * math.atanh(min(max(2 * score - 1, -1 + 1e-12), 1 - 1e-12))


class Limits(NamedTuple):
    """Logits that `fit` sets."""

    passing: float = 0.0
    """Above this on the KNOWN map, a part does not pass."""
    novel: float = 0.0
    """The same on the ANY map."""
    sure: float = 0.0
    """Hardly a good part reaches this. Between `passing` and here, a defect goes to review."""
    headroom: float = 0.0
    """How far `passing` could rise before it let known defects through."""

    def as_known(self, novel_peak: float) -> float:
        """A peak of the ANY map on the scale of the KNOWN one."""
        beyond = novel_peak - self.novel
        return self.passing + (_NOVEL_SLOPE * beyond if beyond > 0 else beyond / _NOVEL_SLOPE)


class Spot(NamedTuple):
    """A flaw that is found, and not yet named."""

    piece: Piece
    box: Box
    mask: np.ndarray
    is_novel: bool


@dataclass(frozen=True)
class LinePipeline(Pipeline[Classified]):
    classes: Sequence[str]
    normal_class: str
    shrink: int
    colour: bool
    window: Sequence[int]
    """The height and width of the training photos."""
    limits: Sequence[float]
    """The fields of `Limits`."""
    pass_limit: float
    """A score."""
    exposure: Ranges | None
    look: Mapping[str, Sequence[float]] | None
    """The `centre` of the training frames' mean features, and the `reach` of each."""
    naming_side: int | None
    """If given, a classifier names each defect from the `window` round it, which it sees at this side."""

    looks_for_flaws = True

    @property
    def defects(self) -> list[str]:
        return [name for name in self.classes if name != self.normal_class]

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Classified]:
        for frame in frames:
            picture = shrink_frame(frame, self.shrink, self.colour)
            if fault := check_quality(exposure_of(picture), self.exposure):
                result = self._refused(frame, fault, _STRANGE)
            else:
                result = self._judged(
                    network, frame, segment_tiled(partial(network, stage=FIND), normalize_exposure(picture)), options
                )
            yield replace(result, normal_class=self.normal_class, outlines_defects=True)

    def _refused(self, frame: Frame, reason: str, strangeness: float) -> Classified:
        chance = dict.fromkeys(self.classes, 1 / len(self.classes))
        return Classified(frame, UNFAMILIAR, 1 / len(chance), chance, strangeness, "review", [], {}, 1.0, reason)

    def _judged(self, network: Network, frame: Frame, evidence: SegOutput, options: JobOptions) -> Classified:
        unlikeness = self._unlikeness(evidence.look)
        if not unlikeness <= 1 or not np.isfinite(evidence.flaw).all():
            return self._refused(frame, "the frame is unlike the training frames", max(_STRANGE, unlikeness))
        logit, spots = self._spots(evidence, frame.size)
        score, unit = score_of(logit), "mm" if options.mm_per_pixel else "px"
        if not spots:
            odds = self._frame_odds(logit, dict.fromkeys(self.defects, 1 / max(1, len(self.defects))))
            good = self.normal_class
            return Classified(frame, good, odds[good], odds, unlikeness, "ok", [], {}, score, None, unit)
        regions = [self._region(network, frame, spot, options) for spot in spots]
        regions.sort(key=lambda region: (region.verdict != "defect", -region.score))
        chief = regions[0]
        odds = self._frame_odds(logit, chief.probabilities)
        label = max(self.defects, key=chief.probabilities.__getitem__, default=UNFAMILIAR)
        heat = {region.box: np.asarray(region.mask, np.float32) * region.score for region in regions}
        figures = label, odds.get(label, 0.0), odds, chief.strangeness, chief.verdict
        return Classified(frame, *figures, regions, heat, score, _reason(chief), unit)

    def _unlikeness(self, look: np.ndarray) -> float:
        if self.look is None:
            return 0.0
        return float(np.sqrt(np.mean(np.square((look - self.look["centre"]) / self.look["reach"]))))

    def _spots(self, evidence: SegOutput, size: tuple[int, int]) -> tuple[float, list[Spot]]:
        """The frame's logit and, if that is over the limit, at least one spot."""
        limits, limit = Limits(*self.limits), logit_of(self.pass_limit)
        # On a frame many times as large as the training photos, the worst spot is worse by chance alone.
        by_chance = min(limits.headroom, _LEEWAY * math.log(max(1, math.prod(size) / math.prod(self.window) / 2)))
        peaks = peaks_of(evidence.flaw[KNOWN]) - by_chance
        logit = float(peaks.max())
        spots: list[Spot] = []
        if logit > limit:
            # The worst spot is always shown. Others must be plain, or a cautious limit would strew the part with them.
            least = min(max(limit, limits.sure), logit - 1e-3)
            level = min(0.0, logit - _BELOW_PEAK)
            # A known defect's outline takes in whatever else is flawed and touches it, such as the chip on a crack.
            extent = with_faint_ridges(evidence.flaw.max(0)) if level == 0 else evidence.flaw[KNOWN]
            spots += _outlines(extent, peaks, evidence.kinds, level, least, size, not self.defects)
        if not self.defects:
            return logit, spots
        peaks = peaks_of(evidence.flaw[ANY]) - by_chance
        highest = float(peaks.max())
        if limits.as_known(highest) > limit:
            least, level = min(limits.novel, highest - 1e-3), min(0.0, highest - _BELOW_PEAK)
            novel = _outlines(evidence.flaw[ANY], peaks, evidence.kinds, level, least, size, True)
            for spot in novel:
                spot.piece.peak = limits.as_known(spot.piece.peak)
            spots += [spot for spot in novel if not any(_touch(spot, known) for known in spots)]
        return max(logit, limits.as_known(highest)), spots

    def _region(self, network: Network, frame: Frame, spot: Spot, options: JobOptions) -> Region:
        left, top, right, bottom = spot.box
        box = frame.box_of((slice(top, bottom), slice(left, right)))
        odds, strangeness = self._named(network, frame, spot)
        label = max(odds, key=odds.__getitem__, default=UNFAMILIAR)
        confidence = odds.get(label, 0.0)
        threshold = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
        is_plain = spot.is_novel or spot.piece.peak > Limits(*self.limits).sure
        verdict: Verdict = "defect" if is_plain and strangeness <= 1 and confidence >= threshold else "review"
        named = Region(box, label if strangeness <= 1 else UNFAMILIAR, confidence, odds, strangeness, verdict)
        sizes = measure_mask(spot.mask, options.mm_per_pixel)
        return replace(named, score=score_of(spot.piece.peak), mask=spot.mask, **sizes._asdict())

    def _named(self, network: Network, frame: Frame, spot: Spot) -> tuple[dict[str, float], float]:
        """The probability of each defect class, and the strangeness."""
        if self.naming_side:
            part = _window_round(spot.box, self.window, frame.size)
            outputs = network(as_batch([resize_frame(frame, part, (self.naming_side, self.naming_side), self.colour)]))
            of_class = dict(zip(self.classes, outputs["probabilities"][0].tolist(), strict=True))
            return {name: of_class[name] for name in self.defects}, float(outputs["strangeness"][0])
        *known, made_up = spot.piece.kinds.tolist()
        odds = {
            name: (own + 1e-9) / (sum(known) + 1e-9 * len(known)) for name, own in zip(self.defects, known, strict=True)
        }
        return odds, _STRANGE if spot.is_novel else made_up / _MADE_UP_ODDS

    def _frame_odds(self, logit: float, of_defects: dict[str, float]) -> dict[str, float]:
        """Good and defective are even at the pass limit."""
        defective = score_of(_SOFTNESS * (logit - logit_of(self.pass_limit)))
        total = max(sum(of_defects.values()), 1e-30)
        shares = {name: defective * own / total for name, own in of_defects.items()}
        return {name: shares.get(name, 1 - defective) for name in self.classes}


def _outlines(
    flaw: np.ndarray,
    peaks: np.ndarray,
    kinds: np.ndarray,
    level: float,
    least: float,
    size: tuple[int, int],
    novel: bool,
) -> list[Spot]:
    # A smoothed peak may lie in a dip of the map itself, and must still be inside an outline.
    flaw = np.where(peaks > max(least, level), cv2.max(flaw, peaks), flaw)
    pieces = find_pieces(flaw, peaks, kinds, level, least)
    return [Spot(piece, *outline_piece(piece, flaw, level, size), novel) for piece in pieces]


def _touch(first: Spot, second: Spot) -> bool:
    left, top = np.maximum(first.box[:2], second.box[:2])
    right, bottom = np.minimum(first.box[2:], second.box[2:])
    if left >= right or top >= bottom:
        return False
    a, b = (s.mask[top - s.box[1] : bottom - s.box[1], left - s.box[0] : right - s.box[0]] for s in (first, second))
    return bool((a & b).any())


def _window_round(box: Box, window: Sequence[int], size: tuple[int, int]) -> Slices:
    """A window of the training photos' size, or the whole of a side that is not much longer."""
    spans = []
    for first, last, side, length in zip(box[1::-1], box[:1:-1], window, size, strict=True):
        start = min(max(0, (first + last - side) // 2), length - side)
        spans.append(slice(0, length) if length <= 1.6 * side else slice(start, start + side))
    return spans[0], spans[1]


def _reason(chief: Region) -> str:
    if chief.unfamiliar:
        return "a flaw of no known class"
    return f"found {chief.label}" if chief.verdict == "defect" else f"perhaps {chief.label}"
