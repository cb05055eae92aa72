"""A line's frames at the segmenter's resolution, each with what is known of its defects."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from indzoo.camera import Box, Frame
from indzoo.pipelines.quality import Exposure, exposure_of
from indzoo.pipelines.segmentation import normalize_exposure, shrink_frame
from indzoo.pipelines.sheet.regions import measure_mask

# In a map of targets. A defect's pixels hold its class number, counted from 1.
CLEAN, UNKNOWN = 0, -1
FOLDS = 3

_COMFORTABLE_PIXELS = 350_000  # a larger frame is shrunk, as far as its defects allow
_MOST_SHRINK_UNMARKED = 3  # a defect of a few hundred pixels still covers a few dozen
_LEAST_WIDTH = 4  # pixels that the narrower of the marked defects keep

type Point = tuple[int, int]  # row and column
type Annotation = tuple[str, Box, np.ndarray | None]  # a defect's class, its box, and its mask in that box if any


@dataclass(eq=False)
class SegSample:
    """One frame, shrunk and at the standard exposure."""

    picture: np.ndarray
    """HxWxC float16."""
    target: np.ndarray
    """HxW int8, from the labels alone: CLEAN, UNKNOWN or a class number."""
    exposure: Exposure
    """The light and focus that the frame came with."""
    name: str = ""
    source: str = ""
    """Its part or coil. Frames of one source are alike, so none of them may vouch for another."""
    fold: int | None = None
    """The decoder that never learns from it. None for a validation image, which only helps to calibrate."""
    boxes: list[tuple[int, Box]] = field(default_factory=list)
    """The defects that are known only by their class and their box."""
    image_label: int = CLEAN
    """The class of a defect that the frame has, in a place that nobody marked."""
    pseudo_label: np.ndarray | None = None
    """The target with the model's guess of where those two lie."""
    hard_negatives: list[Point] = field(default_factory=list)
    """The clean spots that the segmenter took for defects."""

    @property
    def is_good(self) -> bool:
        return not (self.image_label or self.boxes or self.target.any())

    @property
    def lacks_outlines(self) -> bool:
        return bool(self.image_label or self.boxes)

    @property
    def training_target(self) -> np.ndarray:
        return self.target if self.pseudo_label is None else self.pseudo_label

    def clean_cells(self, size: Sequence[int], margin: int) -> np.ndarray:
        """Returns the cells of a map of `size` that lie over `margin` cells from anything but labelled clean sheet."""
        doubtful = (self.target != CLEAN).astype(np.float32)
        touched = cv2.resize(doubtful, size[::-1], interpolation=cv2.INTER_AREA) > 0
        return cv2.dilate(touched.view(np.uint8), np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)) == 0


def make_sample(
    frame: Frame, label: str, annotations: Sequence[Annotation], defects: Sequence[str], shrink: int, colour: bool
) -> SegSample:
    """Returns a frame's sample. `defects` are the classes other than good, in the order of their numbers."""
    picture = shrink_frame(frame, shrink, colour)
    target = np.full(picture.shape[:2], CLEAN, np.int8)
    sample = SegSample(normalize_exposure(picture).astype(np.float16), target, exposure_of(picture))
    height, width = target.shape
    scale = np.array([width / frame.size[1], height / frame.size[0]])
    for name, box, mask in sorted(annotations, key=_area, reverse=True):  # a small defect may lie on a large one
        number = defects.index(name) + 1
        x0, y0 = np.minimum(np.rint(box[:2] * scale), (width - 1, height - 1)).astype(int).tolist()
        x1, y1 = np.maximum(np.rint(box[2:] * scale), (x0 + 1, y0 + 1)).astype(int).tolist()
        if mask is None:
            sample.boxes.append((number, (x0, y0, x1, y1)))
            target[y0:y1, x0:x1] = UNKNOWN
        else:
            cover = cv2.resize(mask.astype(np.float32), (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA)
            target[y0:y1, x0:x1][cover >= 0.5 * cover.max()] = number
    if not annotations and label in defects:
        target[:] = UNKNOWN
        sample.image_label = defects.index(label) + 1
    return sample


def _area(annotation: Annotation) -> int:
    _, (x0, y0, x1, y1), mask = annotation
    return (x1 - x0) * (y1 - y0) if mask is None else int(mask.sum())


def choose_shrink(sizes: Sequence[tuple[int, int]], annotations: Iterable[Annotation], has_unmarked: bool) -> int:
    """Returns the whole factor by which frames can be shrunk without losing their marked or unmarked defects."""
    pixels = float(np.median([height * width for height, width in sizes]))
    wanted = math.ceil(math.sqrt(pixels / _COMFORTABLE_PIXELS))
    if wanted == 1:
        return 1
    widths = defaultdict(list)
    for name, (x0, y0, x1, y1), mask in annotations:
        widths[name].append(min(x1 - x0, y1 - y0) if mask is None else measure_mask(mask).width)
    allowed = [int(np.quantile(of_class, 0.25) / _LEAST_WIDTH) for of_class in widths.values()]
    if has_unmarked or not widths:
        allowed.append(_MOST_SHRINK_UNMARKED)
    return max(1, min(wanted, *allowed))


def fingerprint(pixels: np.ndarray) -> str:
    return f"{zlib.crc32(np.ascontiguousarray(pixels).data):08x}"


def assign_folds(samples: Sequence[SegSample], labels: Sequence[str]) -> None:
    """Deals whole sources out to the folds, with each class in every fold.

    A fold is a run of files, as neighbours in a folder are often alike.
    """
    by_class = defaultdict(list)
    for sample, label in zip(samples, labels, strict=True):
        by_class[label].append(sample)
    fold_of_source: dict[str, int] = {}
    for first_fold, members in enumerate(sorted(by_class.values(), key=len)):
        if len({sample.source for sample in members}) < FOLDS:  # one decoder would never learn this class
            for sample in members:
                sample.source = fingerprint(sample.picture)  # copies of an image stay together
        free = list(dict.fromkeys(sample.source for sample in members if sample.source not in fold_of_source))
        for place, source in enumerate(free):
            fold_of_source[source] = (first_fold + place * FOLDS // len(free)) % FOLDS
        for sample in members:
            sample.fold = fold_of_source[sample.source]
