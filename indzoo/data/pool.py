"""PoolHED's data: labelled frames, or an endless supply of simulated ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import get_worker_info

from indzoo.camera import Box, Frame
from indzoo.data.augment import A, apply
from indzoo.data.base import DataModule
from indzoo.data.examples import Example, by_split
from indzoo.data.labels import pool_regions, read_labelled
from indzoo.data.simulate.pool import draw_pools
from indzoo.data.stored import ImageStore, StoredImage
from indzoo.errors import InputError
from indzoo.geometry import signed_distance
from indzoo.images import to_bytes
from indzoo.io.files import PathLike
from indzoo.networks.pixels import resize

_PAPER_VIEWS = 48  # of each frame, in an epoch
_REMINDERS = 48  # simulated frames that are kept for mixing in
_KEPT_RESIZED = 500  # about 1 MB each; making one takes longer than augmenting it


@dataclass(eq=False)
class PoolExample(Example):
    packed_mask: np.ndarray

    @classmethod
    def of(cls, image: StoredImage, mask: np.ndarray) -> "PoolExample":
        return cls(image, np.packbits(mask, axis=1))

    def distance(self, side: int | None = None) -> np.ndarray:
        """Signed distance to the outline, positive inside, in the image resized to `side` x `side` if given."""
        mask = np.unpackbits(self.packed_mask, axis=1, count=self.image.size[1]).astype(np.float32)
        return signed_distance(cv2.resize(mask, (side, side), interpolation=cv2.INTER_AREA) if side else mask)


class PoolDataModule(DataModule[PoolExample]):
    """Frames with the pool's outline or mask, in any format that indzoo reads.

    A batch is (images, signed distances to the outline), so edges are derived after any warping and stay whole.

    Args:
        root: the data folder.
        augmentation: "wide" (zoom, turn, shift and lighting) or "paper" (three sizes, quarter turns and flips). By
            default "wide", and "paper" for the paper's model.
        simulated_share: the share of simulated frames among "wide" samples. They keep a model that learns from a few
            frames from forgetting other welds, and frames with no pool.
        batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi: as for every DataModule.
    """

    enough_images = 5
    files_are_frames = True
    paper_sides = (512, 384, 256)

    def __init__(
        self,
        root: PathLike | None,
        augmentation: str | None = None,
        simulated_share: float = 0.25,
        batch_size: int | None = None,
        epoch_samples: int | None = None,
        group: str | None = None,
        bit_depth: int | None = None,
        num_workers: int | None = None,
        seed: int = 0,
        roi: Box | None = None,
    ) -> None:
        super().__init__(root, batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi)
        if augmentation not in (None, "wide", "paper"):
            raise InputError(f"augmentation must be 'wide' or 'paper', not {augmentation!r}.")
        self._augmentation, self.simulated_share = augmentation, simulated_share
        self.endless = False
        self.reminders: list[PoolExample] = []
        self.resized: dict[tuple[PoolExample, int], tuple[np.ndarray, np.ndarray]] = {}
        self.lighting = A.Compose(
            [
                A.RandomGamma((70, 140), p=0.7),
                A.RandomBrightnessContrast(0.06, 0.4, p=0.8),
                A.GaussianBlur(sigma_limit=(0.3, 1.2), blur_limit=5, p=0.3),
                A.GaussNoise(std_range=(0, 0.02), p=0.3),
            ],
            strict=True,
        )

    @classmethod
    def simulated(cls, images: int = 8, size: int = 384, **options: Any) -> Self:
        """Fresh frames at every step, drawn on the training device; `images` of `size` each to validate and test."""
        data = cls(None, **options)
        data.endless = True
        data.use_splits({split: _drawn([data.seed, n], images, size) for n, split in enumerate(("val", "test"))})
        return data

    @property
    def augmentation(self) -> str:
        return self._augmentation or ("paper" if self.needs.as_in_paper else "wide")

    @property
    def side(self) -> int:
        return self.needs.side or 384

    def default_sizes(self) -> tuple[int, int]:
        if not self.needs.as_in_paper:
            return 4, 240
        return 12, _PAPER_VIEWS * len(self.splits["train"]) or 240

    def read(self, root: Path, store: ImageStore) -> dict[str, list[PoolExample]]:
        labelled = read_labelled(root)
        regions = pool_regions(labelled)
        examples = [
            PoolExample.of(image, region[image.part])
            for image, region in zip(store.read(labelled), regions, strict=True)
        ]
        return by_split(examples, [record.split for record in labelled])

    def train_dataloader(self) -> Any:
        loader = super().train_dataloader()
        if not self.simulated_share or self.augmentation == "paper" or self.endless:
            self.reminders = []
        elif not self.reminders:
            self.reminders = _drawn([self.seed, 2], _REMINDERS, self.side, empty_every=3)
        return loader

    def training_batch(self, numbers: list[int]) -> tuple[Tensor, Tensor]:
        rngs = [self.training_rng(number) for number in numbers]
        side = int(rngs[0].choice(self.paper_sides)) if self.augmentation == "paper" else self.side
        if self.endless:
            # Drawing costs more than learning, so each frame serves in all four quarter turns.
            drawn = draw_pools(int(rngs[0].integers(2**62)), -(-len(rngs) // 4), side, device=self.drawing_device)
            frames, truth = (torch.cat([x.rot90(turns, (2, 3)) for turns in range(4)])[: len(rngs)] for x in drawn)
            return frames, truth
        images, distances = zip(*(self._augmented(rng, side) for rng in rngs), strict=True)
        return torch.from_numpy(np.stack(images))[:, None], torch.from_numpy(np.stack(distances))[:, None]

    def _augmented(self, rng: Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
        examples = self.reminders if self.reminders and rng.random() < self.simulated_share else self.splits["train"]
        image, distance = self._resized(examples[rng.integers(len(examples))], side)
        if self.augmentation == "wide":
            warp = np.vstack([cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 15), 1), [0, 0, 1]])
            zoom = 2 ** (rng.uniform(-0.5, 0.35) + rng.uniform(-0.25, 0.25, 2))
            warp = np.column_stack([np.diag(zoom), side * ((1 - zoom) / 2 + rng.uniform(-0.1, 0.1, 2))]) @ warp
            # A mirrored border would show a second pool, and a black one an unlabelled edge.
            image, distance = (
                cv2.warpAffine(plane, warp, (side, side), borderMode=cv2.BORDER_REPLICATE)
                for plane in (image, distance)
            )
            image = apply(self.lighting, rng, image=image.clip(0, 1))["image"]
            distance = distance * np.float32(zoom.mean())
        turns, flip = int(rng.integers(4)), rng.choice([1, -1])
        return np.rot90(image, turns)[::flip], np.rot90(distance, turns)[::flip]

    def _resized(self, example: PoolExample, side: int) -> tuple[np.ndarray, np.ndarray]:
        if (example, side) in self.resized:
            return self.resized[example, side]
        image = resize(torch.from_numpy(example.image.frame().grey())[None, None], (side, side))[0, 0].numpy()
        planes = image, example.distance(side)
        worker = get_worker_info()
        if len(self.resized) < _KEPT_RESIZED // (worker.num_workers if worker else 1):
            self.resized[example, side] = planes
        return planes

    def evaluation_sample(self, example: PoolExample, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        return example.image.frame().grey()[None], example.distance()[None]


def _drawn(seed: list[int], count: int, size: int, empty_every: int = 8) -> list[PoolExample]:
    examples = []
    for number, own_seed in enumerate(np.random.default_rng(seed).integers(2**62, size=count), 1):
        empty = number % empty_every == 0
        image, distance = (plane[0, 0].numpy() for plane in draw_pools(int(own_seed), 1, size, empty))
        examples.append(PoolExample.of(StoredImage.of(Frame(to_bytes(image))), distance > 0))
    return examples
