"""PoolHED's data: labelled frames, helped by unlabelled ones; or an endless supply of simulated ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from indzoo.camera import Box, Frame
from indzoo.data.base import DataModule
from indzoo.data.examples import Example, by_split
from indzoo.data.image_set import NOTES, UNLABELLED, Roots
from indzoo.data.labels import Labelled, label_notes, pool_regions, read_labelled
from indzoo.data.labels.layout import split_of_folder
from indzoo.data.pool.transforms import new_lighting, paper_transform, wide_transform
from indzoo.data.store import ImageStore, StoredImage
from indzoo.errors import InputError, counted
from indzoo.geometry import signed_distance
from indzoo.images import to_bytes
from indzoo.io.files import PathLike, find_files
from indzoo.io.formats import VIDEO_SUFFIXES
from indzoo.io.sources import count_frames, is_video, list_files, read_frames
from indzoo.results.checking import Expected
from indzoo.simulate.pool import draw_pools
from indzoo.simulate.welds import SceneCache

_PAPER_SAMPLES = 48  # of each frame, in an epoch
_UNLABELLED_FOLDERS = {"unlabelled", "unlabeled"}
_SIMULATED_SHARE = 0.25
_MOST_UNLABELLED = 24  # evenly spaced frames; all are outlined again in each epoch
_PSEUDO_LABELLED_SHARE = 0.4  # of the real samples, at most
_SLOWER_DRAWING = 16  # than in a run of simulated frames alone, as few are needed to remind a model


@dataclass(eq=False)
class PoolExample(Example):
    packed_mask: np.ndarray

    @classmethod
    def of(cls, image: StoredImage, mask: np.ndarray) -> PoolExample:
        return cls(image, np.packbits(mask, axis=1))

    def mask(self) -> np.ndarray:
        return np.unpackbits(self.packed_mask, axis=1, count=self.image.size[1]).view(bool)

    def distance(self) -> np.ndarray:
        """Returns the signed distance to the outline, positive inside."""
        return signed_distance(self.mask().astype(np.float32))


class PoolDataModule(DataModule[PoolExample]):
    """Frames with the pool's outline or mask, in any format that indzoo reads.

    A batch is (images, signed distances to the outline), so edges are derived after any warping and stay whole.

    Args:
        root: the data folder.
        augmentation: "wide" (zoom, turn, bend and lighting) or "paper" (three sizes, quarter turns and flips). By
            default "wide", and "paper" for the paper's model.
        simulated_share: the share of simulated frames among "wide" samples. They keep a model that learns from a few
            frames from forgetting other welds, and frames with no pool.
        batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi: as for every DataModule.
        unlabelled: a clip, or a folder of more frames of this camera. With "wide", the model outlines some itself,
            and learns from those that it is sure of. By default, the data's clips and its folder `unlabelled`.
        sides: each batch is resized to one of these. By default the model's size, or 512, 384 and 256 with "paper".
    """

    enough_images = 5
    files_are_frames = True
    paper_sides = (512, 384, 256)

    def __init__(
        self,
        root: Roots | None,
        augmentation: str | None = None,
        simulated_share: float = _SIMULATED_SHARE,
        batch_size: int | None = None,
        epoch_samples: int | None = None,
        group: str | None = None,
        bit_depth: int | None = None,
        num_workers: int | None = None,
        seed: int = 0,
        roi: Box | None = None,
        unlabelled: PathLike | None = None,
        sides: Sequence[int] | None = None,
    ) -> None:
        super().__init__(root, batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi)
        if augmentation not in (None, "wide", "paper"):
            raise InputError(f"augmentation must be 'wide' or 'paper', not {augmentation!r}.")
        if not 0 <= simulated_share <= 1:
            raise InputError(f"simulated_share must lie between 0 and 1, not {simulated_share}.")
        self._augmentation, self.simulated_share = augmentation, simulated_share
        self.unlabelled, self.sides = unlabelled, sides
        self.scenes = SceneCache(seed)
        self.lighting = new_lighting()
        self.unlabelled_images: list[StoredImage] = []
        self.pseudo_labelled: list[PoolExample] = []

    @classmethod
    def simulated(
        cls,
        images: int = 8,
        size: int = 384,
        photos: Sequence[np.ndarray] = (),
        **options: Any,
    ) -> Self:
        """Returns data that draws fresh frames at every step, with `images` of `size` each to validate and test.

        `photos`, in grey bytes, serve as plates and as pictures with no pool.
        """
        data = cls(None, **options)
        data.scenes = SceneCache(data.seed, photos)
        data.use_splits(
            {split: _draw_examples([data.seed, n], images, size) for n, split in enumerate(("val", "test"))}
        )
        return data

    @property
    def augmentation(self) -> str:
        return self._augmentation or ("paper" if self.needs.as_in_paper else "wide")

    def default_sizes(self) -> tuple[int, int]:
        if not self.needs.as_in_paper:
            return 4, 120
        return 12, _PAPER_SAMPLES * len(self.splits["train"]) or 240

    def read(self, root: Path, store: ImageStore) -> dict[str, list[Any]]:
        records = read_labelled(root)
        named = {path.resolve() for path in self._given_unlabelled()}

        def is_unlabelled(record: Labelled) -> bool:
            in_folder = record.passed_over or record.path.parent.name.lower() in _UNLABELLED_FOLDERS
            return record.annotation is None and (in_folder or record.path.resolve() in named)

        labelled = [record for record in records if not is_unlabelled(record)]
        if not labelled:
            raise InputError(f"{root} has no labelled frame. Outline the pool in at least one.")
        clips = find_files(root, VIDEO_SUFFIXES) if root.is_dir() else []
        stills = [record.path for record in records if is_unlabelled(record) and record.split in (None, "train")]
        unlabelled = stills + [clip for clip in clips if not _is_held_out(clip.relative_to(root))]
        regions = pool_regions(labelled)
        examples = [
            PoolExample.of(image, region[image.part])
            for image, region in zip(store.read(labelled), regions, strict=True)
        ]
        notes = label_notes(records, "having no pool")
        return by_split(examples, [record.split for record in labelled]) | {UNLABELLED: unlabelled, NOTES: notes}

    def _given_unlabelled(self) -> list[Path]:
        return list_files(self.unlabelled) if self.unlabelled else []

    def prepare(self, stage: str | None) -> None:
        if stage == "fit":
            self._check_wide_options()
            self.pseudo_labelled = []
            self.unlabelled_images = self._read_unlabelled() if self.augmentation == "wide" else []

    def _check_wide_options(self) -> None:
        asks_for_simulated = self.simulated_share not in (0, _SIMULATED_SHARE)
        if self.augmentation == "paper" and (self.unlabelled or asks_for_simulated):
            name = "unlabelled" if self.unlabelled else "simulated_share"
            raise InputError(f"The paper's augmentation would not use {name}. Leave it out, or give augmentation=wide.")

    def _read_unlabelled(self) -> list[StoredImage]:
        files = self._given_unlabelled() or self.unlabelled_files
        stills = [path for path in files if not is_video(path)]
        clips = [path for path in files if is_video(path)]
        spacing = max(1, math.ceil((len(stills) + count_frames(clips)) / _MOST_UNLABELLED))
        frames = list(read_frames(stills[::spacing], self.camera()))
        frames += [frame for frame in read_frames(clips, self.camera()) if frame.index % spacing == 0]
        labelled = {example.image.digest for examples in self.splits.values() for example in examples}
        return [image for image in map(StoredImage.of, frames) if image.digest not in labelled]

    @property
    def changes_between_epochs(self) -> bool:
        return bool(self.unlabelled_images)

    def unlabelled_samples(self) -> list[Frame]:
        """Returns the frames that the `PseudoLabeling` callback has the model outline."""
        return [image.frame() for image in self.unlabelled_images]

    def set_pseudo_labels(self, masks: Sequence[np.ndarray | None]) -> None:
        """Takes a mask, or None, for each of those frames, in place of the earlier ones."""
        pairs = zip(self.unlabelled_images, masks, strict=True)
        self.pseudo_labelled = [PoolExample.of(image, mask) for image, mask in pairs if mask is not None]

    def summary(self, stage: str) -> str:
        helped = f"\nHelped by {counted(len(self.unlabelled_images), 'unlabelled frame')}."
        return super().summary(stage) + (helped if stage == "fit" and self.unlabelled_images else "")

    def training_batch(self, numbers: list[int]) -> tuple[Tensor, Tensor]:
        rngs = [self.training_rng(number) for number in numbers]
        usual = self.paper_sides if self.augmentation == "paper" else [self.needs.side or 384]
        side = int(rngs[0].choice(self.sides or usual))
        samples = (self._sample(rng, number, side) for rng, number in zip(rngs, numbers, strict=True))
        images, distances = zip(*samples, strict=True)
        return torch.from_numpy(np.stack(images))[:, None], torch.from_numpy(np.stack(distances))[:, None]

    def _sample(self, rng: Generator, number: int, side: int) -> tuple[np.ndarray, np.ndarray]:
        examples = self.splits["train"]
        if not examples:
            return self.scenes.frame(rng, number, side)
        if self.augmentation == "wide" and rng.random() < self.simulated_share:
            return self.scenes.frame(rng, number // _SLOWER_DRAWING, side)
        pseudo_labelled_share = len(self.pseudo_labelled) / (len(self.pseudo_labelled) + 4 * len(examples))
        if rng.random() < min(_PSEUDO_LABELLED_SHARE, pseudo_labelled_share):
            examples = self.pseudo_labelled
        example = examples[rng.integers(len(examples))]
        if self.augmentation == "paper":
            return paper_transform(rng, example.image.frame(), example.mask(), side)
        return wide_transform(rng, example.image.frame(), example.mask(), side, self.lighting)

    def evaluation_sample(self, example: PoolExample, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        return example.image.frame().grey()[None], example.distance()[None]

    def test_case(self, example: PoolExample, rng: Generator) -> tuple[Frame, Expected]:
        return example.image.frame(), Expected(mask=example.mask())


def _is_held_out(path: Path) -> bool:
    return any(split_of_folder(folder) in ("val", "test") for folder in path.parts[:-1])


def _draw_examples(seed: list[int], count: int, size: int) -> list[PoolExample]:
    """Returns simulated frames with their masks. Every eighth has no pool."""
    examples = []
    for number, frame_seed in enumerate(np.random.default_rng(seed).integers(2**62, size=count), 1):
        image, distance = (plane[0, 0].numpy() for plane in draw_pools(int(frame_seed), 1, size, number % 8 == 0))
        examples.append(PoolExample.of(StoredImage.of(Frame(to_bytes(image))), distance > 0))
    return examples
