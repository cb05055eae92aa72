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
from indzoo.data.sheet.classes import SheetLabels, describe_classes, good_among
from indzoo.data.sheet.examples import SheetExample
from indzoo.data.sheet.line import SegmentationDataset, annotations_of, within_budget
from indzoo.data.sheet.transforms import CropTransform
from indzoo.data.store import ImageStore, StoredImage
from indzoo.errors import InputError, counted, raise_all, suggest
from indzoo.exchange import DatasetInfo, SheetInfo, SheetRequirements
from indzoo.good_class import GOOD_NAMES, means_good
from indzoo.metrics.verdicts import Truth
from indzoo.pipelines.quality import exposure_of, ranges_of
from indzoo.pipelines.segmentation import shrink_frame
from indzoo.results.checking import Expected
from indzoo.results.view import Marking
from indzoo.segmentation.crops import BATCH_SIZE
from indzoo.segmentation.samples import SegSample
from indzoo.simulate.sheet import DEFECTS, draw_sheet

_LINE_STEPS = 350
_ENOUGH_GOOD = 10


class SheetDataModule(DataModule[SheetExample]):
    """A folder for each class, with or without train, val and test above them; or a CSV of file and label.

    Defects may be outlined, in any format that `read_labelled` reads. With good parts or outlines the data is a line's,
    and FastSheetDefectNet gets (crops, targets, folds) from a `CropSampler`. Any other model gets (images, labels):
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
        self.line: SegmentationDataset | None = None
        """What a line learns from. None while the data is a classifier's."""
        self.good: str | None = None
        """The class of good parts, whether named or usual."""
        self.sheet_labels: SheetLabels | None = None
        self.splits_as_read: dict[str, list[SheetExample]] = {}
        """A line moves images from "val" to "train", and the next model needs them back."""
        self.early_good: list[SheetExample] = []
        """Corrections to good that wait until there are enough of them."""
        self.classes: list[str] = []
        self.members: list[list[SheetExample]] = []

    @classmethod
    def simulated(cls, images: int = 12, good: bool = False, **options: Any) -> Self:
        """Returns the paper's four classes, and `good` sheet if asked for: `images` of each in each split."""
        data = cls(None, **options)
        rng = np.random.default_rng(data.seed)
        kinds = [*DEFECTS, None] if good else DEFECTS

        def draw() -> list[SheetExample]:
            frames = [(Frame(draw_sheet(rng, kind)), kind or "good") for _ in range(images) for kind in kinds]
            return [SheetExample(StoredImage.of(frame), label=label) for frame, label in frames]

        data.use_splits({"train": draw(), "val": draw(), "test": draw()})
        return data

    @property
    def sheet_needs(self) -> SheetRequirements:
        return self.needs.for_job(SheetRequirements)

    @property
    def views(self) -> CropTransform:
        return CropTransform(self.needs.side or 128, self.quarter_turns)

    def default_sizes(self) -> tuple[int, int]:
        if self.line:
            return BATCH_SIZE, BATCH_SIZE * _LINE_STEPS
        return 64, 1024 if self.unless_in_paper(self.balance) else len(self.splits["train"])

    def read(self, root: Path, store: ImageStore) -> dict[str, list[SheetExample]]:
        if self.sheet_labels is None or root == self.roots[0]:  # all roots' labels are read with the first
            self.sheet_labels = SheetLabels(
                self.roots, self.normal_class, self.sheet_needs.normal_class, self.needs.classes
            )
        return self.sheet_labels.examples(root, store)

    def _good_among(self, names: Iterable[str]) -> str | None:
        return good_among(names, self.normal_class, self.sheet_needs.normal_class)

    def stratum(self, example: SheetExample) -> str:
        return example.label

    def use_splits(self, given: dict[str, list[SheetExample]], added: Sequence[SheetExample] = ()) -> None:
        first: dict[str, SheetExample] = {}
        twins = [(first.setdefault(e.image.digest, e), e) for examples in [*given.values(), added] for e in examples]
        clashes = [f"{a.image.path} ({a.label}) and {b.image.path} ({b.label})" for a, b in twins if a.label != b.label]
        raise_all("The same image has two labels:", clashes)
        self.early_good = self._too_few_for_a_line([example for _, example in twins])
        super().use_splits(given, [example for example in added if example not in self.early_good])
        self.splits_as_read = dict(self.splits)

    def _too_few_for_a_line(self, examples: list[SheetExample]) -> list[SheetExample]:
        """An inspector's first good parts would turn a classifier into a line whose pass limit rests on nothing."""
        names = {example.label for example in examples}
        good_name = self._good_among(names)
        good = [example for example in examples if example.label == good_name]
        was_classifier = len(names) > 2 and all(e.image.corrected for e in good) and not any(e.shapes for e in examples)
        return good if was_classifier and len(good) < _ENOUGH_GOOD and not self.normal_class else []

    def prepare(self, stage: str | None) -> None:
        present = sorted({example.label for example in self.splits["train"] or self.test_examples()})
        if stage in ("fit", None):
            self.classes, self.good = present, self._good_among(present)
            self._prepare_to_learn()
        else:  # a trained model's classes map by name, whichever of them these folders hold
            self.classes = list(self.needs.classes) or present
            self.good = self.sheet_needs.normal_class if self.needs.classes else self._good_among(present)
        self.members = [[e for e in self.splits["train"] if e.label == name] for name in self.classes]
        self._check_scored_classes(stage)

    def _check_scored_classes(self, stage: str | None) -> None:
        """Refuses classes that the model lacks. One that passes good parts is scored on any defect, known or not."""
        needs = self.sheet_needs
        if stage == "predict" or (self.good and needs.whole_frames and (stage == "test" or needs.learns_lines)):
            return
        scored = self.test_examples() if stage == "test" else self.splits["val"]
        if unknown := sorted({example.label for example in scored} - set(self.classes)):
            raise InputError(
                f"{self.root} has images of {unknown} to score, but the classes learnt are {self.classes}."
            )

    def _prepare_to_learn(self) -> None:
        self.line, self.splits = None, dict(self.splits_as_read)
        has_outlines = any(example.shapes for example in self.splits["train"] + self.splits["val"])
        of_model = self.sheet_needs.normal_class
        # A good class that the model has learnt was the last line's, which this one need not have.
        named = self.normal_class or (None if of_model in self.needs.classes else of_model)
        if named and named not in self.classes:
            if not has_outlines:
                raise InputError(f"normal_class {named!r} is not a class. {suggest(named, self.classes)}")
            self.good = named
        if self.sheet_needs.learns_lines and (self.good or has_outlines):
            self._prepare_line()
        elif self.shrink is not None:
            raise InputError("shrink is for a line, and this model learns a classifier here. Its `size` sets the side.")
        elif len(self.classes) < 2 and self.needs.data:
            raise InputError(
                f"{self.root} has only the class {self.classes[0]!r}. A classifier needs two or more. "
                "To learn from good parts alone, fit sheet-defect-net, and name their folder good or give normal_class."
            )

    def _prepare_line(self) -> None:
        if self.balance is False or self.augment is False:
            raise InputError("A line's crops are always balanced and augmented. Leave out balance and augment.")
        self.good = self.good or GOOD_NAMES[0]
        if "val" not in self.own_splits:  # each decoder is validated on a fold of its own, so nothing is held back
            self.splits |= {"train": self.splits["train"] + self.splits["val"], "val": []}
        training, validation = self.splits["train"], self.splits["val"]
        self.line = SegmentationDataset(training, validation, self.sources, self.good, self.shrink, self.quarter_turns)
        self.classes = sorted([self.good, *self.line.defects])

    def found(self) -> DatasetInfo:
        train = self.splits["train"]
        photo_size = np.quantile([e.image.size for e in train], 0.95, axis=0, method="higher").astype(int).tolist()
        colour = any(example.image.is_colour for example in train)
        info = SheetInfo(self.classes, self.good, photo_size, colour)
        if self.line:
            samples = [*self.line.samples, *self.line.validation]
            exposure = ranges_of(sample.exposure for sample in samples)
            info = replace(info, exposure=exposure, shrink=self.line.shrink, samples=samples)
        elif self.good:
            frames = (example.image.frame() for example in within_budget(train + self.splits["val"], 1))
            info = replace(info, exposure=ranges_of(exposure_of(shrink_frame(frame, 1, colour)) for frame in frames))
        return replace(super().found(), job=info)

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

    # What the callbacks exchange with the model

    @property
    def changes_between_epochs(self) -> bool:
        return self.line is not None

    def unlabelled_samples(self) -> list[SegSample]:
        return self.line.unlabelled_samples() if self.line else []

    def set_pseudo_labels(self, targets: Sequence[np.ndarray]) -> None:
        assert self.line
        self.line.set_pseudo_labels(targets)

    def mining_pictures(self) -> list[SegSample]:
        return self.line.crops.backgrounds if self.line else []

    def set_hard_negatives(self, maps: Sequence[np.ndarray]) -> None:
        if self.line:
            self.line.set_hard_negatives(maps)

    def calibration_loader(self, plain: bool, few: bool) -> DataLoader[Any]:
        """Returns the views that a classifier is calibrated on; see `CalibrationDataset.samples`."""
        views = CalibrationDataset(self.members, self.views, self.seed)
        return DataLoader(views.samples(plain, few), self.evaluation_batch)

    # Samples

    def training_batch(self, numbers: list[int]) -> Any:
        if self.line:
            return self.line.crops.batch(self.training_rng(numbers[0]), len(numbers))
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
        if not self.sheet_needs.whole_frames:
            return self.views.of_image(example.image), self.classes.index(example.label)
        label = example.label
        if self.good and label not in self.classes and means_good(label):
            label = self.good  # `ok` in the test folder, and `good` in training
        number = self.classes.index(label) if label in self.classes else -1
        return example.image.frame(), number, Truth(label, annotations_of(example))

    def test_case(self, example: SheetExample, rng: Generator) -> tuple[Frame, Expected]:
        frame, _, truth = self.evaluation_sample(example, rng)
        corners = [(mark, np.add(mark.box[:2], frame.origin).tolist()) for mark in example.marks()]
        markings = [Marking.of_mask(mark.name, mark.mask, corner) for mark, corner in corners]
        return frame, Expected(truth.label, truth.label == self.good if self.good else None, markings)

    def evaluation_collate(self, samples: list[Any]) -> Any:
        if not self.sheet_needs.whole_frames:
            return super().evaluation_collate(samples)
        frames, labels, truths = map(list, zip(*samples, strict=True))
        return frames, torch.tensor(labels), truths
