"""SheetDefectNet's data: good parts, class folders or a CSV of file and label, outlines, or a mix."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader

from indzoo.camera import Box, Frame
from indzoo.data.base import DataModule
from indzoo.data.image_set import Roots
from indzoo.data.sampling import shuffled_place
from indzoo.data.sheet.calibration import CalibrationDataset
from indzoo.data.sheet.crops import Lessons
from indzoo.data.sheet.examples import SheetExample, SheetLabels, describe_classes, good_among
from indzoo.data.sheet.segmentation import (
    Line,
    choose_shrink,
    folds_of,
    lesson_of,
    within_budget,
)
from indzoo.data.sheet.transforms import CropTransform
from indzoo.data.store import ImageStore, StoredImage
from indzoo.errors import InputError, counted, raise_all, suggest
from indzoo.exchange import DatasetInfo
from indzoo.good_class import GOOD_NAMES, usual_good_class
from indzoo.metrics.verdicts import Truth
from indzoo.pipelines.quality import exposure_of, ranges_of
from indzoo.pipelines.segmentation import shrink_frame
from indzoo.results.checking import Expected
from indzoo.results.view import Marking
from indzoo.simulate.sheet import DEFECTS, draw_sheet

_LARGEST_CROP = 256  # pixels; a photo up to this size is taken for a crop round its defect
_LINE_BATCH, _LINE_STEPS = 16, 400
_ENOUGH_GOOD = 10


class SheetDataModule(DataModule[SheetExample]):
    """A folder for each class, with or without train, val and test above them; or a CSV of file and label.

    Defects may be outlined, in any format that `read_labelled` reads. With good parts or outlines the data is a line's,
    and a model that can find defects gets the batches of `Lessons`. Any other gets (images, labels):
    N x 3 x side x side in [0, 1], and places in `classes`.

    Args:
        root: the data folder, or the CSV.
        normal_class: the class of good sheet, if there is one.
        quarter_turns: whether a defect turned by 90 degrees is still the same class. Turn it off where classes
            differ by direction alone, such as scratches along and across the strip.
        balance: whether every class is drawn equally often. Without it, an epoch is one pass over the images. By
            default yes, but not for the paper's model.
        augment: whether training images are cropped, flipped, turned and relit. The default is as for `balance`.
        shrink: by what whole factor a line's frames are shrunk; 1 keeps the finest defects. By default a frame over
            0.35 megapixels is shrunk, as far as its outlined defects allow, and without outlines by 3 at most.
        batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi: as for every DataModule.
    """

    enough_images = 8  # fewer calibrate themselves by cross-validation
    evaluation_batch = 32
    keeps_colour = True

    def __init__(
        self,
        root: Roots | None,
        normal_class: str | None = None,
        quarter_turns: bool = True,
        batch_size: int | None = None,
        epoch_samples: int | None = None,
        group: str | None = None,
        bit_depth: int | None = None,
        num_workers: int | None = None,
        seed: int = 0,
        roi: Box | None = None,
        balance: bool | None = None,
        augment: bool | None = None,
        shrink: int | None = None,
    ) -> None:
        super().__init__(root, batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi)
        self.normal_class = None if normal_class is None else str(normal_class)
        self.quarter_turns, self.balance, self.augment = quarter_turns, balance, augment
        if shrink is not None and (not isinstance(shrink, int) or shrink < 1):
            raise InputError(f"shrink must be a whole number from 1, not {shrink!r}.")
        self.shrink = shrink
        self.line: Line | None = None
        self.good: str | None = None
        """The class of good parts, whether named or usual."""
        self.sheet_labels: SheetLabels | None = None
        self.set_aside: tuple[list[SheetExample], list[SheetExample]] | None = None
        """The training and validation images, while a line learns from both."""
        self.early_good: list[SheetExample] = []
        """Corrections to good that wait until there are enough of them."""
        self.classes: list[str] = []
        self.members: list[list[SheetExample]] = []

    @classmethod
    def simulated(cls, images: int = 12, good: bool = False, **options: Any) -> Self:
        """The paper's four classes, and `good` sheet if asked for: `images` of each in each split."""
        data = cls(None, **options)
        rng = np.random.default_rng(data.seed)
        kinds = [*DEFECTS, None] if good else DEFECTS

        def draw() -> list[SheetExample]:
            frames = [(Frame(draw_sheet(rng, kind)), kind or "good") for _ in range(images) for kind in kinds]
            return [SheetExample(StoredImage.of(frame), label=label) for frame, label in frames]

        data.use_splits({"train": draw(), "val": draw(), "test": draw()})
        return data

    @property
    def views(self) -> CropTransform:
        return CropTransform(self.needs.side or 128, self.quarter_turns)

    def default_sizes(self) -> tuple[int, int]:
        if self.line:
            return _LINE_BATCH, _LINE_BATCH * _LINE_STEPS
        return 64, 1024 if self.unless_in_paper(self.balance) else len(self.splits["train"])

    def read(self, root: Path, store: ImageStore) -> dict[str, list[SheetExample]]:
        if self.sheet_labels is None or root == self.roots[0]:  # all roots' labels are read with the first
            self.sheet_labels = SheetLabels(self.roots, self.normal_class, self.needs.normal_class, self.needs.classes)
        return self.sheet_labels.examples(root, store)

    def _good_among(self, names: Iterable[str]) -> str | None:
        return good_among(names, self.normal_class, self.needs.normal_class)

    def stratum(self, example: SheetExample) -> str:
        return example.label

    def use_splits(self, given: dict[str, list[SheetExample]], added: Sequence[SheetExample] = ()) -> None:
        first: dict[str, SheetExample] = {}
        twins = [(first.setdefault(e.image.digest, e), e) for examples in [*given.values(), added] for e in examples]
        clashes = [f"{a.image.path} ({a.label}) and {b.image.path} ({b.label})" for a, b in twins if a.label != b.label]
        raise_all("The same image has two labels:", clashes)
        self.early_good = self._too_few_for_a_line([example for _, example in twins])
        super().use_splits(given, [example for example in added if example not in self.early_good])
        self.set_aside = None

    def _too_few_for_a_line(self, examples: list[SheetExample]) -> list[SheetExample]:
        """An inspector's first good parts would turn a classifier into a line whose pass limit rests on nothing."""
        names = {example.label for example in examples}
        good_name = self._good_among(names)
        good = [example for example in examples if example.label == good_name]
        was_classifier = len(names) > 2 and all(e.image.corrected for e in good) and not any(e.shapes for e in examples)
        return good if was_classifier and len(good) < _ENOUGH_GOOD and not self.normal_class else []

    def prepare(self, stage: str | None) -> None:
        examples = self.splits["train"] or self.test_examples()
        own = sorted({e.label for e in examples})
        if stage in ("fit", None):
            self.classes, self.good = own, self._good_among(own)
            self._prepare_to_learn()
        else:  # a trained model's classes map by name, whichever of them these folders hold
            self.classes = list(self.needs.classes) or own
            self.good = self.needs.normal_class if self.needs.classes else self._good_among(own)
        self.members = [[e for e in self.splits["train"] if e.label == name] for name in self.classes]
        scored = self.test_examples() if stage == "test" else [] if stage == "predict" else self.splits["val"]
        # A model that passes good parts is scored on any defect, of a class that it knows or not.
        passes_parts = self.good and self.needs.whole_frames and (stage == "test" or self.needs.finds_defects)
        if not passes_parts and (unknown := sorted({e.label for e in scored} - set(self.classes))):
            raise InputError(
                f"{self.root} has images of {unknown} to score, but the classes learnt are {self.classes}."
            )

    def _prepare_to_learn(self) -> None:
        examples, self.line = self.splits["train"] + self.splits["val"], None
        if self.set_aside is not None:  # the last model was a line's
            self.splits["train"], self.splits["val"] = self.set_aside
            self.set_aside = None
        outlined = {str(shape.name) for example in examples for shape in example.shapes}
        earlier = self.needs.normal_class in self.needs.classes  # the last line's, which this one need not have
        if (named := self.normal_class or (None if earlier else self.needs.normal_class)) and named not in self.classes:
            if not outlined:
                raise InputError(f"normal_class {named!r} is not a class. {suggest(named, self.classes)}")
            self.good = named
        if self.needs.finds_defects and (self.good or outlined):
            self._prepare_line(outlined)
        elif len(self.classes) < 2 and self.needs.data:
            raise InputError(
                f"{self.root} has only the class {self.classes[0]!r}. A classifier needs two or more. "
                "To learn from good parts alone, fit sheet-defect-net, and name their folder good or give normal_class."
            )

    def _prepare_line(self, outlined: set[str]) -> None:
        if "val" not in self.own_splits:  # each head is validated on a fold of its own, so nothing need be held back
            self.set_aside = self.splits["train"], self.splits["val"]
            self.splits["train"], self.splits["val"] = self.splits["train"] + self.splits["val"], []
        self.good = self.good or GOOD_NAMES[0]
        train = self.splits["train"]
        self.classes = sorted({self.good, *(e.label for e in train), *(str(s.name) for e in train for s in e.shapes)})
        defects = [name for name in self.classes if name != self.good]
        shrink = self.shrink or choose_shrink(train)
        kept, colour = within_budget(train, shrink, self.seed), any(e.image.is_colour for e in train)
        folds = folds_of(kept, self.sources)
        lessons = [lesson_of(e, defects, shrink, colour, fold) for e, fold in zip(kept, folds, strict=True)]
        if all(lesson.somewhere for lesson in lessons):
            raise InputError(f"The training images of {self.root} need some good parts, or some outlines.")
        # A validation image may show a class that the training images lack.
        every = defects + sorted(({e.label for e in self.splits["val"]} | outlined) - set(self.classes))
        validating = within_budget(self.splits["val"], shrink, self.seed)
        held_out = [lesson_of(example, every, shrink, colour) for example in validating]
        self.line = Line(Lessons(lessons, len(defects), self.quarter_turns), held_out, shrink, len(train) - len(kept))

    def found(self) -> DatasetInfo:
        train = self.splits["train"]
        photo_size = np.quantile([e.image.size for e in train], 0.95, axis=0, method="higher").astype(int).tolist()
        colour = any(example.image.is_colour for example in train)
        are_crops = max(photo_size) <= _LARGEST_CROP and len(self.classes) > 1 and not any(e.shapes for e in train)
        shrink = self.line.shrink if self.line else 1
        measured = within_budget(train + self.splits["val"], shrink, self.seed) if self.good else []
        exposures = [exposure_of(shrink_frame(example.image.frame(), shrink, colour)) for example in measured]
        return replace(
            super().found(),
            classes=self.classes,
            normal_class=self.good,
            photo_size=photo_size,
            colour=colour,
            survey=self.survey if self.line is None or are_crops else None,
            exposure=ranges_of(exposures) if exposures else None,
            line=self.line,
        )

    def summary(self, stage: str) -> str:
        lines = [super().summary(stage)]
        if stage == "fit" and self.line:
            lines = [line for line in lines[0].splitlines() if "too few images" not in line] + [self.line.in_words()]
        if stage == "fit" and self.early_good:
            waiting = counted(len(self.early_good), "good part")
            lines.append(f"Left out: {waiting}. Once there are {_ENOUGH_GOOD}, the model learns to pass good parts.")
        if stage == "fit":
            lines.append(describe_classes(self.splits["train"] + self.splits["val"], self.good))
        lines += self.sheet_labels.notes if self.sheet_labels else []
        return "\n".join(lines)

    def _workers(self, device: torch.device) -> int:
        return 0 if self.line else super()._workers(device)  # the model mends the lessons as it learns

    def training_batch(self, numbers: list[int]) -> Any:
        if self.line:
            return self.line.lessons.batch(self.training_rng(numbers[0]), len(numbers))
        return super().training_batch(numbers)

    def training_sample(self, number: int) -> tuple[Tensor, int]:
        rng = self.training_rng(number)
        if self.unless_in_paper(self.balance):
            members = self.members[int(rng.integers(len(self.classes)))]
            example = members[rng.integers(len(members))]
        else:
            example = self.splits["train"][shuffled_place(number, len(self.splits["train"]), self.seed)]
        view = self.views.of_image(example.image, rng if self.unless_in_paper(self.augment) else None)
        return view, self.classes.index(example.label)

    def evaluation_sample(self, example: SheetExample, rng: Generator) -> tuple[Any, ...]:
        if not self.needs.whole_frames:
            return self.views.of_image(example.image), self.classes.index(example.label)
        label = example.label
        if self.good and label not in self.classes and usual_good_class([label]):
            label = self.good  # `ok` in the test folder, and `good` in training
        marks = [(mark.name, mark.box, None if mark.is_box else mark.mask) for mark in example.marks()]
        return example.image.frame(), self.classes.index(label) if label in self.classes else -1, Truth(label, marks)

    def test_case(self, example: SheetExample, rng: Generator) -> tuple[Frame, Expected]:
        frame, _, truth = self.evaluation_sample(example, rng)
        corners = [(mark, np.add(mark.box[:2], frame.origin).tolist()) for mark in example.marks()]
        markings = [Marking.of_mask(mark.name, mark.mask, corner) for mark, corner in corners]
        return frame, Expected(truth.label, truth.label == self.good if self.good else None, markings)

    def evaluation_collate(self, samples: list[Any]) -> Any:
        if not self.needs.whole_frames:
            return super().evaluation_collate(samples)
        frames, labels, truths = map(list, zip(*samples, strict=True))
        return frames, torch.tensor(labels), truths

    def survey(self, plain: bool, few: bool) -> DataLoader[Any]:
        survey = CalibrationDataset(self.members, self.views, self.seed)
        return DataLoader(survey.samples(plain, few), self.evaluation_batch)
