"""What every DataModule does alike: find the splits, and feed the Trainer."""

import inspect
import multiprocessing
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.fabric.utilities.data import suggested_max_num_workers
from numpy.random import Generator
from torch.utils.data import DataLoader, DistributedSampler, default_collate

from indzoo.camera import Frame
from indzoo.data.sampling import RunningNumbers, Samples
from indzoo.data.splits import SPLITS, assign_splits, merge_identical, sources_of, split_folders, split_in
from indzoo.data.stored import ImageStore, StoredImage
from indzoo.errors import InputError
from indzoo.io.files import PathLike

_SAMPLE_SIDE = 1280


@dataclass(eq=False)
class Example:
    """An image of a data set. Subclasses add its labels."""

    image: StoredImage
    source: str | None = field(default=None, kw_only=True)
    """Its tool, weld or coil, where the labels name one."""


ExampleT = TypeVar("ExampleT", bound=Example)


class DataModule(LightningDataModule, Generic[ExampleT]):
    """A subclass reads a folder into examples, and makes samples of them.

    Args:
        root: the data folder. Its train, val and test folders are used if it has them.
        batch_size: samples a step, on each device.
        epoch_samples: the freshly augmented samples that make up an epoch, over all devices.
        group: a regular expression that picks an image's source (tool, weld, coil) out of its path.
        bit_depth: how many bits of a 16-bit image the camera uses.
        num_workers: loader processes. By default none on a CPU, and up to 8 for a GPU where they can be forked.
        seed: fixes the split and every augmentation.
    """

    enough_sources: ClassVar[int] = 2
    """With fewer sources than this, all of them are needed for training and none is held out."""
    evaluation_batch: ClassVar[int] = 1
    keeps_colour: ClassVar[bool] = False
    always_draws: ClassVar[bool] = False
    """Most of a batch is simulated even when there are files, which a GPU does faster than loader processes."""

    def __init__(
        self,
        root: PathLike | None,
        batch_size: int,
        epoch_samples: int,
        group: str | None = None,
        bit_depth: int | None = None,
        num_workers: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if batch_size < 1 or epoch_samples < 1 or (num_workers or 0) < 0 or seed < 0:
            raise InputError("batch_size and epoch_samples must be at least 1, and num_workers and seed at least 0.")
        self.root = None if root is None else Path(root).expanduser()
        if self.root and not self.root.exists():
            raise InputError(f"{self.root} does not exist.")
        self.batch_size, self.epoch_samples, self.group = batch_size, epoch_samples, group
        self.bit_depth, self.num_workers, self.seed = bit_depth, num_workers, seed
        self.given_bit_depth = bit_depth
        self.splits: dict[str, list[ExampleT]] = {}
        self.own_splits: set[str] = set()
        self.drawing_device, self.ranks = torch.device("cpu"), 1

    @classmethod
    def simulated(cls) -> Self:
        """A DataModule of drawn images, which needs no files."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, whatever has been made of them since."""
        names = inspect.signature(type(self).__init__).parameters
        return {name: getattr(self, f"given_{name}", getattr(self, name, None)) for name in names}

    def read_folder(self, folder: Path, store: ImageStore) -> list[ExampleT]:
        raise NotImplementedError

    def training_sample(self, rng: Generator) -> Any:
        """One randomly chosen and augmented sample."""
        raise NotImplementedError

    def training_batch(self, numbers: list[int]) -> Any:
        """The samples with these places in the run. A simulator may draw them all at once instead."""
        return default_collate([self.training_sample(self.training_rng(number)) for number in numbers])

    def training_rng(self, number: int) -> Generator:
        return np.random.default_rng([self.seed, 0, number])

    def evaluation_sample(self, example: ExampleT, rng: Generator) -> Any:
        raise NotImplementedError

    def evaluation_collate(self, samples: list[Any]) -> Any:
        return default_collate(samples)

    def stratum(self, example: ExampleT) -> str:
        """Examples of each stratum are split on their own, so that every split gets its share of them."""
        return ""

    def prediction_frame(self, example: ExampleT, rng: Generator) -> Frame:
        return example.image.frame()

    def before_loading(self) -> None:
        """Takes what the samples depend on from the model, which workers can't reach."""

    def model_setting(self, name: str) -> Any:
        """An attribute of the model that is being trained or tested, if there is one."""
        return getattr(self.trainer and self.trainer.lightning_module, name, None)

    def setup(self, stage: str | None = None) -> None:
        if not self.splits:
            if self.root is None:
                raise InputError(f"{type(self).__name__} needs a data folder. For drawn images, use `.simulated()`.")
            store = ImageStore(self.bit_depth or self.model_setting("bit_depth"), self.keeps_colour)
            self.use_splits(self.read_splits(self.root, store))
            self.bit_depth = store.camera.bit_depth
        if stage == "fit" and self.root and not self.splits["train"]:
            raise InputError(f"{self.root} has a val or test folder, but no train folder with images.")

    def read_splits(self, root: Path, store: ImageStore) -> dict[str, list[ExampleT]]:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder.")
        folders = split_folders(root) or {"all": root}
        return {split: self.read_folder(folder, store) for split, folder in folders.items()}

    def use_splits(self, given: dict[str, list[ExampleT]]) -> None:
        """Keeps the given train, val and test examples as they are, and splits "all" or a lone "train" further."""
        if "all" in given:  # the user's split may be anywhere in the path, as in images/train
            named = [split_in(self._relative(example)) for example in given["all"]]
            if any(named):
                pairs = list(zip(given["all"], named, strict=True))
                given = {
                    split: [e for e, own in pairs if (own or "train") == split]
                    for split in {"train", *filter(None, named)}
                }
        self.own_splits = given.keys() - {"all"}
        self.splits = {split: given.get(split, []) for split in SPLITS}
        if "val" in given:
            return
        examples = given.get("all") or given.get("train", [])
        if not examples:
            return
        paths = [self._relative(example) for example in examples]
        strata = [self.stratum(example) for example in examples]
        guessed = sources_of(paths, strata, self.group, self.enough_sources)
        sources = [example.source or guess for example, guess in zip(examples, guessed, strict=True)]
        sources = merge_identical(sources, [example.image.digest for example in examples])
        wanted = ["val"] if self.own_splits else ["val", "test"]
        self.splits["train"] = []
        splits = assign_splits(sources, strata, wanted, self.enough_sources, self.seed)
        for example, split in zip(examples, splits, strict=True):
            self.splits[split].append(example)

    def _relative(self, example: ExampleT) -> Path:
        return Path(os.path.relpath(str(example.image.path), self.root))

    @property
    def learnt_digests(self) -> list[tuple[str, str]]:
        """The files that a fit learns from or picks its checkpoint by, each with its split."""
        return [(e.image.digest, split) for split in ("train", "val") for e in self.splits[split] if e.image.path]

    def test_examples(self) -> list[ExampleT]:
        """The user's test folder; or else every image that is new to the model; or else those it was validated on."""
        if "test" in self.own_splits or self.trainer is None:
            examples = self.splits["test"] or self.splits["val"]
        else:
            seen = self.model_setting("seen") or {}
            offered = self.splits["val"] if self.own_splits else [e for split in SPLITS for e in self.splits[split]]
            new, validated = ([e for e in offered if seen.get(e.image.digest) == use] for use in (None, "val"))
            examples = new or validated
        if not examples:
            raise InputError(f"{self.root} has nothing to test on but training images. Add a test folder.")
        return examples

    def train_dataloader(self) -> DataLoader[Any]:
        self.before_loading()
        samples = Samples(int, self.epoch_samples)
        run = self.trainer
        device = run.strategy.root_device if run else torch.device("cpu")
        workers = self._workers(device)
        self.drawing_device, self.ranks = torch.device("cpu") if workers else device, run.world_size if run else 1
        numbers = RunningNumbers(samples, *((run.world_size, run.global_rank, run.current_epoch) if run else ()))
        return DataLoader(
            samples,
            self.batch_size,
            sampler=numbers,
            collate_fn=self.training_batch,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=workers > 0 and device.type == "cuda",
        )

    def _workers(self, device: torch.device) -> int:
        if self.num_workers is not None:
            return self.num_workers
        # On a CPU, workers would only take cores from the network. Spawned ones would run a user's script again.
        forks = (
            multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
        ) == "fork"
        if device.type == "cpu" or self.root is None or self.always_draws or not forks:
            return 0
        return min(8, suggested_max_num_workers(self.trainer.num_devices if self.trainer else 1))

    def val_dataloader(self) -> DataLoader[Any] | list[Any]:
        return self._evaluation_loader(self.splits["val"]) if self.splits["val"] else []

    def test_dataloader(self) -> DataLoader[Any]:
        return self._evaluation_loader(self.test_examples())

    def predict_dataloader(self) -> DataLoader[Any]:
        """Lists of frames: the user's test folder, or else every image."""
        examples = self.splits["test"] if "test" in self.own_splits else [e for s in SPLITS for e in self.splits[s]]
        frames = Samples(partial(self._prediction_frame, examples), len(examples))
        return DataLoader(frames, batch_size=self.evaluation_batch, collate_fn=list)

    def sample_frame(self) -> Frame:
        """One image to watch while training: the middle of it, if it is large."""
        frame = self._prediction_frame(self.splits["val"] or self.splits["train"] or self.splits["test"], 0)
        top, left = (max(0, side - _SAMPLE_SIDE) // 2 for side in frame.size)
        return Frame(frame.pixels[top : top + _SAMPLE_SIDE, left : left + _SAMPLE_SIDE], frame.white)

    def _evaluation_loader(self, examples: Sequence[ExampleT]) -> DataLoader[Any]:
        self.before_loading()
        samples = Samples(partial(self._evaluation_sample, examples), len(examples))
        # Every rank scores every image. Dealing them out would pad with repeats and skew the figures.
        return DataLoader(
            samples,
            self.evaluation_batch,
            sampler=DistributedSampler(samples, 1, 0, shuffle=False),
            collate_fn=self.evaluation_collate,
        )

    def _evaluation_sample(self, examples: Sequence[ExampleT], number: int) -> Any:
        return self.evaluation_sample(examples[number], np.random.default_rng([self.seed, 1, number]))

    def _prediction_frame(self, examples: Sequence[ExampleT], number: int) -> Frame:
        frame = self.prediction_frame(examples[number], np.random.default_rng([self.seed, 1, number]))
        frame.index = number
        return frame

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"trainer": None}  # spawned workers get the DataModule, and have no use for its Trainer
