"""What every DataModule does alike: read a folder, meet the model, and feed the Trainer."""

import inspect
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.fabric.utilities.data import suggested_max_num_workers
from lightning.pytorch.trainer.states import TrainerStatus
from numpy.random import Generator
from torch.utils.data import DataLoader, DistributedSampler, default_collate

from indzoo.camera import Box, Frame
from indzoo.data.examples import Example
from indzoo.data.image_set import ImageSet, Roots
from indzoo.data.sampling import LateStartingLoader, RunningNumbers, Samples
from indzoo.data.splits import SPLITS
from indzoo.data.store import StoredImage
from indzoo.errors import InputError
from indzoo.exchange import DataRequirements, DatasetInfo, Learner
from indzoo.pipelines.frame_size import check_saved_options
from indzoo.results.checking import Expected
from indzoo.weights.catalogue import FAMILIES

_SAMPLE_SIDE = 1280
# Workers that start in any other way run the user's script again, and each get a pickled copy of all the images.
_CAN_FORK = sys.platform == "linux"


class DataModule[ExampleT: Example](ImageSet[ExampleT], LightningDataModule):
    """A subclass reads a folder into examples, and makes samples of them.

    Args:
        root: the data folder. Its train, val and test folders are used if it has them. In a list, corrections files
            and further folders may follow it, which are learnt from in full.
        batch_size: samples a step, on each device. By default the job's own, or the paper's for a paper's model.
        epoch_samples: the samples that make up an epoch, over all devices. The default is chosen likewise.
        group: a regular expression that picks an image's source (tool, weld, coil) out of its path.
        bit_depth: how many bits of a 16-bit image the camera uses. By default the model's.
        num_workers: loader processes. By default none on a CPU, and up to 8 for a GPU under Linux.
        seed: fixes the split and every augmentation.
        roi: use only the box (x0, y0, x1, y1) of each image and its labels. By default the model's.
    """

    evaluation_batch: ClassVar[int] = 1
    always_draws: ClassVar[bool] = False
    """Most of a batch is simulated even when there are files, which a GPU does faster than loader processes."""

    def __init__(
        self,
        root: Roots | None,
        batch_size: int | None,
        epoch_samples: int | None,
        group: str | None = None,
        bit_depth: int | None = None,
        num_workers: int | None = None,
        seed: int = 0,
        roi: Box | None = None,
    ) -> None:
        super().__init__(root, group, bit_depth, seed, roi)
        if any(size is not None and size < 1 for size in (batch_size, epoch_samples)):
            raise InputError("batch_size and epoch_samples must be at least 1.")
        if (num_workers or 0) < 0 or seed < 0:
            raise InputError("num_workers and seed must be at least 0.")
        self._batch_size, self._epoch_samples = batch_size, epoch_samples
        self.num_workers = num_workers
        self.drawing_device = torch.device("cpu")
        self.ranks, self.first_epoch = 1, 0

    # What a subclass gives

    @classmethod
    def simulated(cls) -> Self:
        """Returns a DataModule of drawn images, which needs no files."""
        raise NotImplementedError

    def default_sizes(self) -> tuple[int, int]:
        """Returns the batch size and the samples in an epoch, for the model's `needs`."""
        raise NotImplementedError

    def training_sample(self, number: int) -> Any:
        """Returns the sample with this place in the run, chosen and augmented by `training_rng(number)` alone."""
        raise NotImplementedError

    def training_batch(self, numbers: list[int]) -> Any:
        """Returns these samples as one batch. A simulator may draw them all at once instead."""
        return default_collate([self.training_sample(number) for number in numbers])

    def evaluation_sample(self, example: ExampleT, rng: Generator) -> Any:
        raise NotImplementedError

    def evaluation_collate(self, samples: list[Any]) -> Any:
        return default_collate(samples)

    def prediction_frame(self, example: ExampleT, rng: Generator) -> Frame:
        return example.image.frame()

    def test_case(self, example: ExampleT, rng: Generator) -> tuple[Frame, Expected]:
        """Returns what a model is given and what it should answer, for the report page and for comparing models."""
        return self.prediction_frame(example, rng), Expected()

    def prepare(self, stage: str | None) -> None:
        """Checks the examples against the model's `needs`, and works out what the samples of this stage depend on."""

    def prepare_for(self, model: Any, stage: str | None) -> None:
        """Calls `prepare`. Data that must first pass its images through the model overrides this instead."""
        self.prepare(stage)

    @property
    def changes_between_epochs(self) -> bool:
        """Whether a callback gives it new labels or hard negatives during a fit, which loader processes must see."""
        return False

    def camera_images(self, examples: list[ExampleT]) -> list[StoredImage]:
        """Returns those of the examples' images that are frames of the camera that `predict` will see."""
        return [example.image for example in examples]

    def found(self) -> DatasetInfo:
        """Returns what the model is told of the data before a fit."""
        camera = self.camera()
        sizes = [image.whole_size for image in self.camera_images(self.splits["train"]) if image.whole_size]
        return DatasetInfo(
            bit_depth=camera.bit_depth,
            roi=camera.roi,
            trained=self._file_digests("train"),
            validated=self._file_digests("val"),
            labelled=self._labelled(self.splits["train"]),
            names=self._names(),
            trained_sizes=[np.min(sizes, 0).tolist(), np.max(sizes, 0).tolist()] if sizes else None,
        )

    def _file_digests(self, split: str) -> list[str]:
        return [example.image.digest for example in self.splits[split] if example.image.path]

    # Settings

    @property
    def batch_size(self) -> int:
        return self._batch_size or self.default_sizes()[0]

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self._batch_size = size

    @property
    def epoch_samples(self) -> int:
        return self._epoch_samples or self.default_sizes()[1]

    @epoch_samples.setter
    def epoch_samples(self, count: int) -> None:
        self._epoch_samples = count

    def unless_in_paper(self, given: bool | None) -> bool:
        """Returns a switch as given. By default it is on, but off for a paper's model."""
        return not self.needs.as_in_paper if given is None else given

    def settings(self) -> dict[str, Any]:
        """Returns the constructor's arguments, as they were given."""
        attributes = vars(self)  # a setting with a computed default is kept under its name with an underscore
        names = inspect.signature(type(self)).parameters
        return {name: attributes.get(f"_{name}", attributes.get(name)) for name in names}

    # Reading, and meeting the model

    def setup(self, stage: str | None = None) -> None:
        running = self.trainer is not None and self.trainer.state.status == TrainerStatus.RUNNING
        model = self.trainer.lightning_module if self.trainer and running else None
        if running:
            self.needs = model.needs() if isinstance(model, Learner) else DataRequirements()
            self.first_epoch = 0
        if stage != "predict":
            self._check_job(type(model).__name__)
        self._read_if_needed()
        if stage == "fit" and self.root and not self.splits["train"]:
            raise InputError(f"{self.root} has a val or test folder, but no train folder with images.")
        if stage == "fit":
            self._check_nothing_is_forgotten()
            self._check_frame_sizes(self.splits["train"] + self.splits["val"])
        if stage == "test" and self.root and self.needs.saved_options:
            self._check_frame_sizes(self.test_examples())
        self.prepare_for(model, stage)
        if stage == "fit" and isinstance(model, Learner):
            model.adapt_to(self.found())
            self.needs = model.needs()  # a classifier's size follows the photos'
        if self.root and self.trainer and running and self.trainer.is_global_zero and stage in ("fit", "test"):
            print(self.summary(stage))

    def meet(self, model: Learner, stage: str) -> None:
        """Does what `setup` does, outside a Trainer, for a model that learns nothing."""
        self.needs = model.needs()
        self._read_if_needed()
        self.prepare_for(model, stage)

    def _check_job(self, model: str) -> None:
        jobs = {base.__name__ for base in type(self).__mro__} & {family.data for family in FAMILIES}
        if self.needs.data and jobs and self.needs.data not in jobs:
            raise InputError(f"{model} needs a {self.needs.data}, not a {type(self).__name__}.")

    def _check_frame_sizes(self, examples: list[ExampleT]) -> None:
        given = self.given_options if self.roi is None else {*self.given_options, "roi"}
        sizes = {image.path: image.whole_size for image in self.camera_images(examples)}
        check_saved_options(self.needs.saved_options, given, sizes)

    def test_cases(self, most: int | None = None) -> Iterator[tuple[Frame, Expected]]:
        """Yields the `test_case` of every test example, or of at `most` so many at even steps."""
        examples = self.test_examples()
        for number in range(0, len(examples), math.ceil(len(examples) / most) if most else 1):
            frame, expected = self.test_case(examples[number], self._evaluation_rng(number))
            yield replace(frame, index=number), expected

    # Loaders

    def training_rng(self, number: int) -> Generator:
        return np.random.default_rng([self.seed, 0, number])

    def train_dataloader(self) -> DataLoader[Any]:
        samples = Samples(int, self.epoch_samples)
        device, sampler = torch.device("cpu"), RunningNumbers(samples)
        if trainer := self.trainer:
            device, epoch = trainer.strategy.root_device, max(trainer.current_epoch, self.first_epoch)
            sampler = RunningNumbers(samples, trainer.world_size, trainer.global_rank, epoch)
        workers = self._workers(device)
        self.drawing_device = torch.device("cpu") if workers else device
        self.ranks = sampler.num_replicas
        # Workers hold a copy of the data, so they start anew after each change.
        restarts = workers > 0 and self.changes_between_epochs
        return (LateStartingLoader if restarts else DataLoader)(
            samples,
            self.batch_size,
            sampler=sampler,
            collate_fn=self.training_batch,
            num_workers=workers,
            multiprocessing_context="fork" if workers and _CAN_FORK else None,
            persistent_workers=workers > 0 and not restarts,
            pin_memory=workers > 0 and device.type == "cuda",
        )

    def state_dict(self) -> dict[str, Any]:
        """Returns the epoch to resume at, as loader workers start to fetch before the Trainer has restored its own."""
        epochs: Any = self.trainer and self.trainer.fit_loop.epoch_progress.current
        return {"epoch": epochs.processed if epochs else 0}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.first_epoch = state_dict["epoch"]

    def _workers(self, device: torch.device) -> int:
        if self.num_workers is not None:
            return self.num_workers
        # On a CPU, workers would only take cores from the network.
        if device.type == "cpu" or not _CAN_FORK:
            return 0
        if self.root is None or self.always_draws or self.changes_between_epochs:
            return 0
        return min(8, suggested_max_num_workers(self.trainer.num_devices if self.trainer else 1))

    def val_dataloader(self) -> DataLoader[Any] | list[Any]:
        return self._evaluation_loader(self.splits["val"]) if self.splits["val"] else []

    def test_dataloader(self) -> DataLoader[Any]:
        return self._evaluation_loader(self.test_examples())

    def predict_dataloader(self) -> DataLoader[Any]:
        """Loads the user's test folder, or else every image: as lists of frames, or as tensors for a foreign model."""
        examples = self.splits["test"] if "test" in self.own_splits else [e for s in SPLITS for e in self.splits[s]]
        frames = Samples(partial(self._prediction_frame, examples), len(examples))
        if self.trainer and not self.needs.data:
            return DataLoader(frames, collate_fn=self._as_tensor)
        return DataLoader(frames, batch_size=self.evaluation_batch, collate_fn=list)

    def _as_tensor(self, frames: list[Frame]) -> torch.Tensor:
        [frame] = frames
        return torch.from_numpy(frame.rgb().transpose(2, 0, 1) if self.keeps_colour else frame.grey()[None])[None]

    def sample_frame(self) -> Frame:
        """Returns one image to watch while training: the middle of it, if it is large."""
        frame = self._prediction_frame(self.splits["val"] or self.splits["train"] or self.splits["test"], 0)
        top, left = (max(0, side - _SAMPLE_SIDE) // 2 for side in frame.size)
        return Frame(frame.pixels[top : top + _SAMPLE_SIDE, left : left + _SAMPLE_SIDE], frame.white)

    def _evaluation_loader(self, examples: Sequence[ExampleT]) -> DataLoader[Any]:
        samples = Samples(partial(self._evaluation_sample, examples), len(examples))
        # Every rank scores every image. Dealing them out would pad with repeats and skew the figures.
        return DataLoader(
            samples,
            self.evaluation_batch,
            sampler=DistributedSampler(samples, 1, 0, shuffle=False),
            collate_fn=self.evaluation_collate,
        )

    def _evaluation_rng(self, number: int) -> Generator:
        return np.random.default_rng([self.seed, 1, number])

    def _evaluation_sample(self, examples: Sequence[ExampleT], number: int) -> Any:
        return self.evaluation_sample(examples[number], self._evaluation_rng(number))

    def _prediction_frame(self, examples: Sequence[ExampleT], number: int) -> Frame:
        return replace(self.prediction_frame(examples[number], self._evaluation_rng(number)), index=number)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"trainer": None}  # spawned workers get the DataModule, and have no use for its Trainer
