"""A line's images as a segmenter's samples, and the batches that are cut from them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from indzoo.data.examples import Example
from indzoo.data.sheet.examples import SheetExample
from indzoo.errors import InputError, counted
from indzoo.pipelines.segmentation import working_size
from indzoo.segmentation.crops import CropSampler
from indzoo.segmentation.samples import Annotation, Point, SegSample, assign_folds, choose_shrink, make_sample

# A class gives at least so many frames, however large, and more while they fit these pixels.
_LEAST_FRAMES, _MOST_PIXELS = 100, 40_000_000
_HARD_NEGATIVES, _HARD_NEGATIVES_APART = 2, 24  # of each picture, and in cells of the map
_NEAR_A_DEFECT = 4  # cells


class SegmentationDataset:
    """The samples that a line learns from and is calibrated on.

    Args:
        training: the examples to learn from.
        validation: those that are only scored.
        sources: each example's part or coil.
        good: the class of good parts.
        shrink: the user's factor, if there is one.
        turns: whether a defect keeps its class when it is turned.
    """

    def __init__(
        self,
        training: Sequence[SheetExample],
        validation: Sequence[SheetExample],
        sources: Mapping[Example, str],
        good: str,
        shrink: int | None,
        turns: bool,
    ) -> None:
        self.defects, self.turns = sorted(_classes_of(training) - {good}), turns
        marked = (annotation for example in training for annotation in annotations_of(example))
        has_unmarked = any(example.label != good and not example.shapes for example in training)
        self.shrink = shrink or choose_shrink([example.image.size for example in training], marked, has_unmarked)
        colour = any(example.image.is_colour for example in training)
        # A validation image may show a class that the training images lack.
        every_defect = self.defects + sorted(_classes_of(validation) - {good, *self.defects})

        def sample_of(example: SheetExample) -> SegSample:
            frame = example.image.frame()
            sample = make_sample(frame, example.label, annotations_of(example), every_defect, self.shrink, colour)
            sample.name, sample.source = str(example.image.path or example.image.digest), sources[example]
            return sample

        kept = within_budget(training, self.shrink)
        self.left_out = len(training) - len(kept)
        self.samples = [sample_of(example) for example in kept]
        if all(sample.image_label for sample in self.samples):
            raise InputError("A line needs some good parts among its training images, or some outlines.")
        assign_folds(self.samples, [example.label for example in kept])
        self.validation = [sample_of(example) for example in within_budget(validation, self.shrink)]
        self.crops = CropSampler(self.samples, len(self.defects), turns)

    def unlabelled_samples(self) -> list[SegSample]:
        return [sample for sample in self.samples if sample.lacks_outlines]

    def set_pseudo_labels(self, targets: Sequence[np.ndarray]) -> None:
        for sample, target in zip(self.unlabelled_samples(), targets, strict=True):
            sample.pseudo_label = target
        self.crops = CropSampler(self.samples, len(self.defects), self.turns)

    def set_hard_negatives(self, maps: Sequence[np.ndarray]) -> None:
        """Notes the clean spots of each background that score highest on its map, which has half its resolution."""
        for sample, logits in zip(self.crops.backgrounds, maps, strict=True):
            is_clean = sample.clean_cells(logits.shape, _NEAR_A_DEFECT)
            sample.hard_negatives = _highest_points(np.where(is_clean, logits, -np.inf))

    def in_words(self) -> str:
        good = sum(sample.is_good for sample in self.samples)
        unmarked = sum(bool(sample.image_label) for sample in self.samples)
        seen = "at full size" if self.shrink == 1 else f"shrunk by {self.shrink} (--shrink 1 keeps the finest defects)"
        words = (
            f"Learning a line from {counted(good, 'good part')}, {len(self.samples) - good - unmarked} with marked "
            f"defects and {unmarked} with unmarked ones, {seen}."
        )
        return words + (f" {self.left_out} more are left out, to bound the time." if self.left_out else "")


def annotations_of(example: SheetExample) -> list[Annotation]:
    return [(mark.name, mark.box, None if mark.is_box else mark.mask) for mark in example.marks()]


def _classes_of(examples: Sequence[SheetExample]) -> set[str]:
    outlined = {str(shape.name) for example in examples for shape in example.shapes}
    return outlined | {example.label for example in examples}


def within_budget(examples: Sequence[SheetExample], shrink: int) -> list[SheetExample]:
    """Returns the examples, with a very large class thinned out evenly. Corrected images are always kept."""
    by_class = defaultdict(list)
    for example in examples:
        by_class[example.label].append(example)
    kept = {example for example in examples if example.image.corrected}
    for members in by_class.values():
        pixels = np.mean([math.prod(working_size(example.image.size, shrink)) for example in members])
        count = min(len(members), max(_LEAST_FRAMES, int(_MOST_PIXELS / pixels)))
        kept.update(members[place * len(members) // count] for place in range(count))
    return [example for example in examples if example in kept]


def _highest_points(logits: np.ndarray) -> list[Point]:
    points = []
    for _ in range(_HARD_NEGATIVES):
        row, column = map(int, np.unravel_index(logits.argmax(), logits.shape))
        points.append((2 * row, 2 * column))
        top, left = max(0, row - _HARD_NEGATIVES_APART), max(0, column - _HARD_NEGATIVES_APART)
        logits[top : row + _HARD_NEGATIVES_APART, left : column + _HARD_NEGATIVES_APART] = -np.inf
    return points
