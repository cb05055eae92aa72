"""SheetDefectNet's data: class folders, or a CSV of file and label."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader

from indzoo.camera import Box, Frame
from indzoo.data.augment import A, apply
from indzoo.data.base import DataModule
from indzoo.data.examples import Example, by_split
from indzoo.data.labels import read_labelled
from indzoo.data.sampling import Samples, shuffled_place
from indzoo.data.simulate.sheet import DEFECTS, draw_clutter, draw_plain, draw_sheet
from indzoo.data.stored import ImageStore, StoredImage
from indzoo.errors import InputError, raise_all
from indzoo.exchange import Found
from indzoo.images import to_bytes, to_float
from indzoo.io.files import PathLike
from indzoo.networks.pixels import resize

_SURVEY_PIXELS = 14_000 * 128**2  # bounds the time that a survey takes, whatever the data
_FOLDS = 5


@dataclass(eq=False)
class SheetExample(Example):
    label: str = ""


class SheetDataModule(DataModule[SheetExample]):
    """A folder for each class, with or without train, val and test above them; or a CSV of file and label.

    A batch is (images, labels): N x 3 x side x side in [0, 1], and places in `classes`.

    Args:
        root: the data folder, or the CSV.
        normal_class: the class of good sheet, if there is one.
        quarter_turns: whether a defect turned by 90 degrees is still the same class. Turn it off where classes
            differ by direction alone, such as scratches along and across the strip.
        balance: whether every class is drawn equally often. Without it, an epoch is one pass over the images. By
            default yes, but not for the paper's model.
        augment: whether training images are cropped, flipped, turned and relit. The default is as for `balance`.
        batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi: as for every DataModule.
    """

    enough_images = 8  # fewer calibrate themselves by cross-validation
    evaluation_batch = 32
    keeps_colour = True

    def __init__(
        self,
        root: PathLike | None,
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
    ) -> None:
        super().__init__(root, batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi)
        self.normal_class = None if normal_class is None else str(normal_class)
        self.quarter_turns, self.balance, self.augment = quarter_turns, balance, augment
        self.classes: list[str] = []
        self.members: list[list[SheetExample]] = []
        self.augmentation = A.Compose(
            [
                A.HorizontalFlip(),
                A.VerticalFlip(),
                A.Transpose(p=0.5 if quarter_turns else 0),
                A.RandomBrightnessContrast(brightness_limit=0.15, contrast_limit=0.3, p=0.8),
                A.GaussianBlur(sigma_limit=(0.3, 0.8), blur_limit=5, p=0.3),
                A.GaussNoise(std_range=(0, 0.012), per_channel=False, p=0.3),
            ],
            strict=True,
        )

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
    def side(self) -> int:
        return self.needs.side or 128

    def default_sizes(self) -> tuple[int, int]:
        return 64, 1024 if self.unless_in_paper(self.balance) else len(self.splits["train"])

    def read(self, root: Path, store: ImageStore) -> dict[str, list[SheetExample]]:
        labelled = read_labelled(root)
        if not any(record.label for record in labelled):
            raise InputError(f"{root} needs a subfolder of images for each class. Or give a CSV of file and label.")
        raise_all("Some images are in no class folder:", [str(record.path) for record in labelled if not record.label])
        examples = [
            SheetExample(image, str(record.label), source=record.group)
            for record, image in zip(labelled, store.read(labelled), strict=True)
        ]
        return by_split(examples, [record.split for record in labelled])

    def stratum(self, example: SheetExample) -> str:
        return example.label

    def use_splits(self, given: dict[str, list[SheetExample]]) -> None:
        first: dict[str, SheetExample] = {}
        twins = [(first.setdefault(e.image.digest, e), e) for examples in given.values() for e in examples]
        clashes = [f"{a.image.path} ({a.label}) and {b.image.path} ({b.label})" for a, b in twins if a.label != b.label]
        raise_all("The same image has two labels:", clashes)
        super().use_splits(given)

    def prepare(self, stage: str | None) -> None:
        own = sorted({e.label for e in self.splits["train"] or self.test_examples()})
        # A trained model's classes map by name, whichever of them these folders hold.
        self.classes = own if stage in ("fit", None) else list(self.needs.classes) or own
        self.members = [[e for e in self.splits["train"] if e.label == name] for name in self.classes]
        scored = self.test_examples() if stage == "test" else [] if stage == "predict" else self.splits["val"]
        if unknown := sorted({e.label for e in scored} - set(self.classes)):
            raise InputError(
                f"{self.root} has images of {unknown} to score, but the classes learnt are {self.classes}."
            )

    def found(self) -> Found:
        images = [example.image for example in self.splits["train"]]
        return replace(
            super().found(),
            classes=self.classes,
            normal_class=self.normal_class,
            photo_size=np.quantile([image.size for image in images], 0.95, axis=0, method="higher").tolist(),
            colour=any(image.is_colour for image in images),
            survey=self.survey,
        )

    def training_sample(self, number: int) -> tuple[Tensor, int]:
        rng = self.training_rng(number)
        if self.unless_in_paper(self.balance):
            members = self.members[int(rng.integers(len(self.classes)))]
            example = members[rng.integers(len(members))]
        else:
            example = self.splits["train"][shuffled_place(number, len(self.splits["train"]), self.seed)]
        return self._view(example, rng if self.unless_in_paper(self.augment) else None), self.classes.index(
            example.label
        )

    def evaluation_sample(self, example: SheetExample, rng: Generator) -> tuple[Frame | Tensor, int]:
        image = example.image.frame() if self.needs.whole_frames else self._view(example)
        return image, self.classes.index(example.label)

    def evaluation_collate(self, samples: list[Any]) -> Any:
        if not self.needs.whole_frames:
            return super().evaluation_collate(samples)
        return [frame for frame, _ in samples], torch.tensor([label for _, label in samples])

    def _view(self, example: SheetExample, rng: Generator | None = None) -> Tensor:
        frame = example.image.frame()
        pixels = frame.rgb() if example.image.is_colour else frame.grey()
        if rng is not None:
            zoom = rng.uniform(0.75, 1)
            height, width = (max(1, round(side * zoom)) for side in frame.size)
            top, left = rng.integers(frame.size[0] - height + 1), rng.integers(frame.size[1] - width + 1)
            pixels = pixels[top : top + height, left : left + width]
        return self._finished(pixels, rng)

    def _finished(self, pixels: np.ndarray, rng: Generator | None) -> Tensor:
        """3 x side x side, with random flips and lighting if there is an `rng`."""
        image = resize(torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)[None], (self.side, self.side))[0]
        if rng is not None:
            pixels = apply(self.augmentation, rng, image=image.permute(1, 2, 0).contiguous().numpy())["image"]
            image = torch.from_numpy(pixels).permute(2, 0, 1)
        return image.expand(3, -1, -1)

    def survey(self, plain: bool, few: bool) -> DataLoader[Any]:
        """(images, labels, folds, unaugmented): several views of the training images, or `few`.

        Two labels follow the classes: featureless sheet, if `plain`, and clutter.
        """
        each = max(40, _SURVEY_PIXELS // self.side**2 // len(self.classes) // (4 if few else 1))
        each = min(each, (3 if few else 40) * max(map(len, self.members)))
        plan = []
        for label, members in enumerate(self.members):
            chosen = np.unique(np.linspace(0, len(members) - 1, each // 2).round().astype(int))
            for view in range(each):
                place = int(chosen[view % len(chosen)])
                # Neighbours in a folder are often alike, so a fold is a run of files.
                plan.append((members[place], label, place * _FOLDS // len(members), view < len(chosen)))
        patterns = [plan[place] for place in np.random.default_rng(self.seed).integers(len(plan), size=each)]
        if plain:
            plan += [(example, len(self.classes), fold, False) for example, _, fold, _ in patterns]
        plan += [(example, len(self.classes) + 1, fold, False) for example, _, fold, _ in patterns[:200]]
        return DataLoader(Samples(partial(self._survey_sample, plan), len(plan)), self.evaluation_batch)

    def _survey_sample(self, plan: list[tuple[SheetExample, int, int, bool]], number: int) -> tuple[Any, ...]:
        example, label, fold, unaugmented = plan[number]
        rng = np.random.default_rng([self.seed, 2, number])
        if label > len(self.classes):
            return self._finished(draw_clutter(rng, self.side), None), label, fold, unaugmented
        if label == len(self.classes):
            return self._finished(_plain_like(example.image.frame(), rng), rng), label, fold, unaugmented
        return self._view(example, None if unaugmented else rng), label, fold, unaugmented


def _plain_like(frame: Frame, rng: Generator) -> np.ndarray:
    """The frame's calmest third, mirrored to full size, if the defect clearly lies elsewhere; or else drawn sheet."""
    grey, (height, width) = frame.grey(), frame.size
    rows, columns = height // 3, width // 3
    if min(rows, columns) >= 16 and rng.random() < 0.7:
        relief = np.abs(cv2.GaussianBlur(grey, (0, 0), 1) - cv2.blur(grey, (15, 15)))
        peaks = relief[: 3 * rows, : 3 * columns].reshape(3, rows, 3, columns).max((1, 3))
        if peaks.min() < 0.25 * peaks.max():
            row, column = divmod(int(peaks.argmin()), 3)
            calm = frame.rgb((slice(row * rows, (row + 1) * rows), slice(column * columns, (column + 1) * columns)))
            return np.pad(calm, ((0, height - rows), (0, width - columns), (0, 0)), mode="symmetric")
    side = min(height, width, 512)
    return to_float(to_bytes(draw_plain(rng, side, side, float(grey.mean()))), 255)
