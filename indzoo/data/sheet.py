"""SheetDefectNet's data: class folders, or a CSV of file and label."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader

from indzoo.camera import Frame
from indzoo.data.augment import A, apply
from indzoo.data.base import DataModule, Example
from indzoo.data.label_table import read_label_table
from indzoo.data.sampling import Samples
from indzoo.data.simulate.sheet import DEFECTS, draw_clutter, draw_plain, draw_sheet
from indzoo.data.stored import ImageStore, StoredImage
from indzoo.errors import InputError, raise_all
from indzoo.images import to_bytes, to_float
from indzoo.io.files import PathLike, find_files
from indzoo.networks.pixels import resize

_SURVEY_PIXELS = 14_000 * 128**2  # bounds the time that a survey takes, whatever the data
_FOLDS = 5


@dataclass(eq=False)
class SheetExample(Example):
    label: str = ""


class SheetDataModule(DataModule[SheetExample]):
    """A folder for each class, with or without train, val and test above them; or a CSV of file and label.

    Args:
        root: the data folder, or the CSV.
        normal_class: the class of good sheet, if there is one.
        quarter_turns: whether a defect turned by 90 degrees is still the same class. Turn it off where classes
            differ by direction alone, such as scratches along and across the strip.
        batch_size, epoch_samples, group, bit_depth, num_workers, seed: as for every DataModule.
    """

    enough_sources = 8  # fewer calibrate themselves by cross-validation
    evaluation_batch = 32
    keeps_colour = True

    def __init__(
        self,
        root: PathLike | None,
        normal_class: str | None = None,
        quarter_turns: bool = True,
        batch_size: int = 64,
        epoch_samples: int = 1024,
        group: str | None = None,
        bit_depth: int | None = None,
        num_workers: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(root, batch_size, epoch_samples, group, bit_depth, num_workers, seed)
        self.normal_class = None if normal_class is None else str(normal_class)
        self.quarter_turns = quarter_turns
        self.classes: list[str] = []
        self.members: list[list[SheetExample]] = []
        self.side = 128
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

    def read_splits(self, root: Path, store: ImageStore) -> dict[str, list[SheetExample]]:
        table = root if root.is_file() else root / "labels.csv"
        if not table.is_file():
            return super().read_splits(root, store)
        rows = read_label_table(table)
        splits = defaultdict(list)
        for row, image in zip(rows, store.read([row.path for row in rows]), strict=True):
            splits[row.split].append(SheetExample(image, source=row.group, label=row.label))
        return splits

    def read_folder(self, folder: Path, store: ImageStore) -> list[SheetExample]:
        paths = find_files(folder)
        if all(path.parent == folder for path in paths):
            raise InputError(f"{folder} needs a subfolder of images for each class. Or give a CSV of file and label.")
        raise_all("Some images are in no class folder:", [str(path) for path in paths if path.parent == folder])
        images = store.read(paths)
        return [SheetExample(i, label=p.relative_to(folder).parts[0]) for p, i in zip(paths, images, strict=True)]

    def stratum(self, example: SheetExample) -> str:
        return example.label

    def use_splits(self, given: dict[str, list[SheetExample]]) -> None:
        first: dict[str, SheetExample] = {}
        twins = [(first.setdefault(e.image.digest, e), e) for examples in given.values() for e in examples]
        clashes = [f"{a.image.path} ({a.label}) and {b.image.path} ({b.label})" for a, b in twins if a.label != b.label]
        raise_all("The same image has two labels:", clashes)
        super().use_splits(given)

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        own = sorted({e.label for e in self.splits["train"] or self.test_examples()})
        # A trained model's classes map by name, whichever of them these folders hold.
        self.classes = own if stage in ("fit", None) else self.model_setting("classes") or own
        self.members = [[e for e in self.splits["train"] if e.label == name] for name in self.classes]
        scored = self.test_examples() if stage == "test" else [] if stage == "predict" else self.splits["val"]
        if unknown := sorted({e.label for e in scored} - set(self.classes)):
            raise InputError(
                f"{self.root} has images of {unknown} to score, but the classes learnt are {self.classes}."
            )

    @property
    def photo_size(self) -> list[int]:
        """The height and width that nearly all training photos fit in."""
        return np.quantile([e.image.size for e in self.splits["train"]], 0.95, axis=0, method="higher").tolist()

    @property
    def has_colour(self) -> bool:
        return any(e.image.is_colour for e in self.splits["train"])

    def before_loading(self) -> None:
        self.side = self.model_setting("input_side") or self.side

    def training_sample(self, rng: Generator) -> tuple[Tensor, int]:
        label = int(rng.integers(len(self.classes)))  # every class as often, however few its images
        return self._view(self.members[label][rng.integers(len(self.members[label]))], rng), label

    def evaluation_sample(self, example: SheetExample, rng: Generator) -> tuple[Frame, int]:
        return example.image.frame(), self.classes.index(example.label)

    def evaluation_collate(self, samples: list[tuple[Frame, int]]) -> tuple[list[Frame], Tensor]:
        """Whole frames, so that a large one is scored in windows as `predict` would."""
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

    def survey_batches(self, plain: bool, few: bool) -> DataLoader[Any]:
        """(images, labels, folds, unaugmented): several views of the training images, or `few`.

        Two labels follow the classes: featureless sheet, if `plain`, and clutter.
        """
        self.before_loading()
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
