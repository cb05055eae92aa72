"""SheetDefectNet's pipeline for cropped defects: the verdicts on a frame's windows make the frame's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from indzoo.camera import Box, Frame, JobOptions, Slices
from indzoo.defects import boxes_overlap
from indzoo.pipelines.base import Network, Pipeline, as_batch
from indzoo.pipelines.quality import Ranges, check_quality, exposure_of
from indzoo.pipelines.resizing import resize_frame
from indzoo.pipelines.segmentation import shrink_frame
from indzoo.pipelines.sheet.thresholds import SheetThresholds
from indzoo.pipelines.tiling import windows
from indzoo.results.classified import Classified, Region, Verdict, not_inspected


@dataclass(frozen=True)
class ClassificationPipeline(Pipeline[Classified]):
    classes: Sequence[str]
    normal_class: str | None
    window: Sequence[int]
    """The height and width of the training photos."""
    side: int
    """The side of the square that the network works at."""
    colour: bool
    exposure: Ranges | None = None
    thresholds: SheetThresholds = field(default_factory=SheetThresholds)

    batch_size = 32

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterator[Classified]:
        threshold = self.thresholds.confidence if options.threshold is None else options.threshold
        parts = [self._views(frame) for frame in frames]
        views = ((frame, part) for frame, frame_parts in zip(frames, parts, strict=True) for part in frame_parts)
        assessed = self._run_on_views(network, views)
        for frame, frame_parts in zip(frames, parts, strict=True):
            judged, evidence = [], {}
            for part, figures in zip(frame_parts, assessed, strict=False):
                judged.append(self._judge(frame.box_of(part), figures, threshold))
                evidence[frame.box_of(part)] = figures["evidence"][0]
            overview = judged.pop() if len(judged) > 1 else judged[0]
            chief, regions, explained = conclude(judged, overview, self.normal_class, self.thresholds)
            shown = [window for window in explained if window.label != self.normal_class]
            result = Classified(
                frame,
                chief.label,
                chief.confidence,
                chief.probabilities,
                chief.strangeness,
                chief.verdict,
                regions,
                evidence={window.box: evidence[window.box].copy() for window in shown},
                score=max(window.score for window in judged),
                reason=_reason(chief),
                normal_class=self.normal_class,
            )
            yield self._check_quality(result) if result.verdict == "ok" else result

    def refuse(self, frame: Frame, reason: str, options: JobOptions) -> Classified:
        return not_inspected(frame, reason, self.classes, self.normal_class)

    def _check_quality(self, result: Classified) -> Classified:
        """Sends a blank or blurred frame to review: it shows no defect, and so looks like good sheet."""
        fault = check_quality(
            exposure_of(shrink_frame(result.frame, 1, colour=False)), self.exposure, self.thresholds.quality
        )
        return replace(result, verdict="review", score=1.0, reason=fault) if fault else result

    def _views(self, frame: Frame) -> list[Slices]:
        """Returns the frame's windows and, if there are several, last the frame as a whole."""
        parts = windows(frame.size, (self.window[0], self.window[1]))
        return [*parts, frame.whole] if len(parts) > 1 else parts

    def _run_on_views(self, network: Network, views: Iterator[tuple[Frame, Slices]]) -> Iterator[dict[str, np.ndarray]]:
        """Yields the network's outputs for each view in turn."""
        while batch := list(islice(views, self.batch_size)):
            outputs = network(as_batch([resize_frame(*view, (self.side, self.side), self.colour) for view in batch]))
            for place in range(len(batch)):
                yield {name: values[place] for name, values in outputs.items()}

    def _judge(self, box: Box, figures: dict[str, np.ndarray], threshold: float) -> Region:
        probabilities = dict(zip(self.classes, figures["probabilities"].tolist(), strict=True))
        label = max(probabilities, key=probabilities.__getitem__)
        strangeness = float(figures["strangeness"])
        verdict: Verdict = "review"
        if strangeness <= 1 and probabilities[label] >= threshold:
            verdict = "ok" if label == self.normal_class else "defect"
        plain, clutter = bool(figures["plain"]), bool(figures["clutter"])
        score = 1 - probabilities[self.normal_class] if self.normal_class else probabilities[label]
        return Region(box, label, probabilities[label], probabilities, strangeness, verdict, plain, clutter, score)


def _reason(chief: Region) -> str | None:
    if chief.verdict != "review":
        return None if chief.verdict == "ok" else f"found {chief.label}"
    return "unlike the training images" if chief.unfamiliar else f"perhaps {chief.label}"


class Conclusion(NamedTuple):
    chief: Region
    """The window whose class and verdict become the frame's."""
    regions: list[Region]
    explained: list[Region]
    """The windows whose evidence makes the heat map."""


def conclude(judged: list[Region], overview: Region, normal: str | None, thresholds: SheetThresholds) -> Conclusion:
    """A defect in any window decides; then anything to review; or else the frame is ok.

    `overview` is the frame seen whole. It is too coarse for small defects, but hints whether this is sheet at all.
    """
    by_chance = 1 + thresholds.strangeness_leeway * math.log(len(judged))
    judged = [
        window for window in judged if not (window.label == normal and 1 < window.strangeness < by_chance)
    ] or judged
    defects = sorted((window for window in judged if window.verdict == "defect"), key=lambda window: window.strangeness)
    doubts = sorted(
        (window for window in judged if window.verdict == "review" and not window.plain),
        key=lambda window: -window.strangeness,
    )
    # Windows that cut through a defect are often in doubt, and add nothing to it.
    strays = [doubt for doubt in doubts if not any(boxes_overlap(doubt.box, defect.box) for defect in defects)]

    # Among many windows on something foreign, a few look like a defect by chance.
    anywhere, away = thresholds.unfamiliar_on_clutter if overview.clutter else thresholds.unfamiliar_on_sheet
    if (
        len(doubts) > max(thresholds.windows_on_one_defect, thresholds.widespread_share * len(judged))
        or sum(window.unfamiliar for window in doubts) > anywhere * len(judged)
        or sum(window.unfamiliar for window in strays) > away * len(judged)
    ):
        doubted = [replace(region, verdict="review") for region in _merge(defects)]
        return Conclusion(doubts[0], _merge(doubts) + doubted, doubts[:1])
    if defects:
        return Conclusion(defects[0], _merge(defects) + _merge(strays), defects)
    chief = doubts[0] if doubts else min(judged, key=lambda window: window.confidence)
    return Conclusion(chief, _merge(strays), [chief])


def _merge(judged: list[Region]) -> list[Region]:
    """Joins overlapping windows into one region each, which keeps the figures of its first window."""
    regions: list[Region] = []
    for window in judged:
        touching = [region for region in regions if boxes_overlap(region.box, window.box)]
        if not touching:
            regions.append(replace(window))
            continue
        x0, y0, x1, y1 = zip(window.box, *(region.box for region in touching), strict=True)
        touching[0].box = (min(x0), min(y0), max(x1), max(y1))
        regions = [region for region in regions if not any(region is other for other in touching[1:])]
    return regions
