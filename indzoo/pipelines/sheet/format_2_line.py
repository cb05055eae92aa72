"""The verdict of a line that release 0.2.0 fitted. It is frozen, so that stored lines keep their results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from indzoo.camera import Box, Frame, JobOptions, Slices
from indzoo.pipelines.base import Network, Pipeline, as_batch
from indzoo.pipelines.quality import QualityMargins, Ranges, check_quality, exposure_of
from indzoo.pipelines.resizing import resize_frame
from indzoo.pipelines.segmentation import SegOutput, normalize_exposure, peaks_of, segment_tiled, shrink_frame
from indzoo.pipelines.sheet.regions import Outline, find_outlines, measure_mask, with_faint_ridges
from indzoo.results.classified import STRANGE, UNFAMILIAR, Classified, Region, Verdict, not_inspected

FIND = "find"  # the network's stage
KNOWN, ANY = 0, 1  # its maps: of the defects that it was shown, and of any flaw at all

_CONFIDENCE = 0.8
_SOFTNESS = 4.0  # keeps scores apart where a plain sigmoid would round them all to 0 or 1
_NOVEL_SLOPE = 0.1  # a mark of no known class may be harmless, so it scores only a little over the limit
_BELOW_PEAK = 1.5  # logits; a defect that is nowhere sure is outlined this far under its peak
_MADE_UP_ODDS = 0.75  # a region that is this much more like a made-up flaw than like any class is unfamiliar
_LEEWAY = 0.6  # logits, for each factor of e in area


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
        """Returns a peak of the ANY map on the scale of the KNOWN one."""
        beyond = novel_peak - self.novel
        return self.passing + (_NOVEL_SLOPE * beyond if beyond > 0 else beyond / _NOVEL_SLOPE)


@dataclass(frozen=True)
class Format2LinePipeline(Pipeline[Classified]):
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
    quality: QualityMargins = field(default_factory=QualityMargins)

    looks_for_flaws = True

    @property
    def defects(self) -> list[str]:
        return [name for name in self.classes if name != self.normal_class]

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Classified]:
        for frame in frames:
            picture = shrink_frame(frame, self.shrink, self.colour)
            if fault := check_quality(exposure_of(picture), self.exposure, self.quality):
                yield self.refuse(frame, fault, options)
            else:
                maps = segment_tiled(partial(network, stage=FIND), normalize_exposure(picture))
                result = self._judge(network, frame, maps, options)
                yield replace(result, normal_class=self.normal_class, outlines_defects=True)

    def refuse(self, frame: Frame, reason: str, options: JobOptions) -> Classified:
        return replace(not_inspected(frame, reason, self.classes, self.normal_class), outlines_defects=True)

    def _judge(self, network: Network, frame: Frame, maps: SegOutput, options: JobOptions) -> Classified:
        mask_logits, class_logits, embedding = maps
        unlikeness = self._unlikeness(embedding)
        if not unlikeness <= 1 or not np.isfinite(mask_logits).all():
            refused = self.refuse(frame, "the frame is unlike the training frames", options)
            return replace(refused, strangeness=max(STRANGE, unlikeness))
        logit, known, novel = self._outline(mask_logits, class_logits, frame.size)
        regions = [self._region(network, frame, outline, False, options) for outline in known]
        regions += [self._region(network, frame, outline, True, options) for outline in novel]
        regions.sort(key=lambda region: (region.verdict != "defect", -region.score))
        score, unit = score_of(logit), "mm" if options.mm_per_pixel else "px"
        if not regions:
            odds, good = self._frame_odds(logit, dict.fromkeys(self.defects, 1.0)), self.normal_class
            return Classified(frame, good, odds[good], odds, unlikeness, "ok", [], {}, score=score, unit=unit)
        chief = regions[0]
        odds = self._frame_odds(logit, chief.probabilities)
        label = max(self.defects, key=chief.probabilities.__getitem__, default=UNFAMILIAR)
        return Classified(
            frame=frame,
            label=label,
            confidence=odds.get(label, 0.0),
            probabilities=odds,
            strangeness=chief.strangeness,
            verdict=chief.verdict,
            regions=regions,
            evidence={region.box: np.asarray(region.mask, np.float32) * region.score for region in regions},
            score=score,
            reason=_reason(chief),
            unit=unit,
        )

    def _unlikeness(self, look: np.ndarray) -> float:
        if self.look is None:
            return 0.0
        return float(np.sqrt(np.mean(np.square((look - self.look["centre"]) / self.look["reach"]))))

    def _outline(
        self, mask_logits: np.ndarray, class_logits: np.ndarray, size: tuple[int, int]
    ) -> tuple[float, list[Outline], list[Outline]]:
        """Returns the frame's logit, and the outlines of known defects and of novel flaws."""
        limits, limit = Limits(*self.limits), logit_of(self.pass_limit)
        # On a frame many times as large as the training photos, the worst spot is worse by chance alone.
        by_chance = min(limits.headroom, _LEEWAY * math.log(max(1, math.prod(size) / math.prod(self.window) / 2)))
        peaks = peaks_of(mask_logits[KNOWN]) - by_chance
        logit, known, novel = float(peaks.max()), [], []
        if logit > limit:
            least, level = min(max(limit, limits.sure), logit - 1e-3), min(0.0, logit - _BELOW_PEAK)
            extent = with_faint_ridges(mask_logits.max(0)) if level == 0 else mask_logits[KNOWN]
            known = find_outlines(extent, peaks, class_logits, level, least, size)
        if not self.defects:
            return logit, [], known
        peaks = peaks_of(mask_logits[ANY]) - by_chance
        highest = float(peaks.max())
        if limits.as_known(highest) > limit:
            least, level = min(limits.novel, highest - 1e-3), min(0.0, highest - _BELOW_PEAK)
            for outline in find_outlines(mask_logits[ANY], peaks, class_logits, level, least, size):
                if not any(outline.touches(other) for other in known):
                    novel.append(outline._replace(peak=limits.as_known(outline.peak)))
        return max(logit, limits.as_known(highest)), known, novel

    def _region(self, network: Network, frame: Frame, outline: Outline, is_novel: bool, options: JobOptions) -> Region:
        left, top, right, bottom = outline.box
        box = frame.box_of((slice(top, bottom), slice(left, right)))
        odds, strangeness = self._name(network, frame, outline, is_novel)
        label = max(odds, key=odds.__getitem__, default=UNFAMILIAR)
        confidence = odds.get(label, 0.0)
        threshold = _CONFIDENCE if options.threshold is None else options.threshold
        is_plain = is_novel or outline.peak > Limits(*self.limits).sure
        verdict: Verdict = "defect" if is_plain and strangeness <= 1 and confidence >= threshold else "review"
        named = Region(box, label if strangeness <= 1 else UNFAMILIAR, confidence, odds, strangeness, verdict)
        sizes = measure_mask(outline.mask, options.mm_per_pixel)
        return replace(named, score=score_of(outline.peak), mask=outline.mask, **sizes._asdict())

    def _name(self, network: Network, frame: Frame, outline: Outline, is_novel: bool) -> tuple[dict[str, float], float]:
        """Returns the probability of each defect class, and the strangeness."""
        if self.naming_side:
            part = _window_round(outline.box, self.window, frame.size)
            outputs = network(as_batch([resize_frame(frame, part, (self.naming_side, self.naming_side), self.colour)]))
            of_class = dict(zip(self.classes, outputs["probabilities"][0].tolist(), strict=True))
            return {name: of_class[name] for name in self.defects}, float(outputs["strangeness"][0])
        known = outline.class_odds[:-1].astype(float) + 1e-9
        odds = dict(zip(self.defects, (known / known.sum()).tolist(), strict=True))
        return odds, STRANGE if is_novel else float(outline.class_odds[-1]) / _MADE_UP_ODDS

    def _frame_odds(self, logit: float, of_defects: dict[str, float]) -> dict[str, float]:
        """Good and defective are even at the pass limit."""
        defective = score_of(_SOFTNESS * (logit - logit_of(self.pass_limit)))
        total = max(sum(of_defects.values()), 1e-30)
        shares = {name: defective * odds / total for name, odds in of_defects.items()}
        return {name: shares.get(name, 1 - defective) for name in self.classes}


def _window_round(box: Box, window: Sequence[int], size: tuple[int, int]) -> Slices:
    """Returns a window of the training photos' size, or the whole of a side that is not much longer."""
    spans = []
    left, top, right, bottom = box
    for first, last, side, length in zip((top, left), (bottom, right), window, size, strict=True):
        start = min(max(0, (first + last - side) // 2), length - side)
        spans.append(slice(0, length) if length <= 1.6 * side else slice(start, start + side))
    return spans[0], spans[1]


def _reason(chief: Region) -> str:
    if chief.unfamiliar:
        return "a flaw of no known class"
    return f"found {chief.label}" if chief.verdict == "defect" else f"perhaps {chief.label}"
