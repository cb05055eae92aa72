"""Reading a user's own DataLoader: what kind of batches it has, and a line's samples from (images, masks)."""

import math
from collections.abc import Iterator, Sequence, Sized
from itertools import islice
from typing import Any

import cv2
import numpy as np
from lightning import Trainer
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from indzoo.camera import Frame
from indzoo.errors import InputError
from indzoo.metrics.verdicts import Truth
from indzoo.segmentation.samples import SegSample, fingerprint, make_sample

_MOST_FRAMES = 500  # a loader may have no end


def first_batch(trainer: Trainer) -> tuple[Tensor, Tensor]:
    """Returns the first images and targets of the Trainer's training loader, before the optimiser is made."""
    trainer.fit_loop.setup_data()
    batch = next(iter(trainer.train_dataloader or ()), None)
    if not isinstance(batch, list | tuple) or len(batch) != 2 or not all(isinstance(part, Tensor) for part in batch):
        raise InputError("A batch must be two tensors: (images, labels) for a classifier, or (images, masks).")
    return batch[0], batch[1]


def has_masks(targets: Tensor) -> bool:
    return targets.ndim >= 3


def without_ranks(loader: Any) -> Any:
    """Returns a loader of all the data, where the Trainer has dealt it out among processes."""
    if isinstance(getattr(loader, "sampler", None), DistributedSampler):
        return DataLoader(loader.dataset, loader.batch_size, collate_fn=loader.collate_fn)
    return loader


def read_loader(loader: Any, good: str, defects: Sequence[str]) -> list[tuple[Frame, Truth]]:
    """Returns one pass over a loader of (images, masks), or an even share of a long one."""
    loader = without_ranks(loader)
    every = (pair for images, masks in loader for pair in read_batch(images, masks, good, defects))
    count = len(loader.dataset) if isinstance(loader.dataset, Sized) else 0
    step = max(1, math.ceil(count / _MOST_FRAMES))
    return list(islice(every, 0, step * _MOST_FRAMES, step))


def read_batch(images: Tensor, masks: Tensor, good: str, defects: Sequence[str]) -> Iterator[tuple[Frame, Truth]]:
    """Yields each image as a frame, with its mask's defects."""
    if not images.is_floating_point() or images.ndim != 4 or images.shape[1] not in (1, 3):
        raise InputError(f"Images must be float N x (1 or 3) x H x W, not {images.dtype} {list(images.shape)}.")
    if images.max() > 2 or images.min() < -0.5:
        raise InputError("Images must lie in [0, 1]. Leave out any normalising: the model does that itself.")
    if masks.shape not in ((len(images), *images.shape[2:]), (len(images), 1, *images.shape[2:])):
        raise InputError(f"Masks must be N x H x W or N x 1 x H x W like the images, not {list(masks.shape)}.")
    numbers = masks.reshape(len(images), *images.shape[2:]).float().cpu().numpy()
    if 0 < numbers.max() < 0.5:
        raise InputError(f"A mask holds {numbers.max():g}, but must hold class numbers. Don't divide masks by 255.")
    numbers = numbers.round()
    if numbers.min() < 0 or numbers.max() > len(defects):
        raise InputError(
            f"A mask holds {numbers.max():g}, but must hold class numbers: 0 for good, then one for each of {defects}. "
            "Name yours with `classes=[...]`."
        )
    for image, mask in zip(images.float().cpu().numpy(), numbers, strict=True):
        pixels = image[0] if len(image) == 1 else np.ascontiguousarray(image.transpose(1, 2, 0))
        marks = list(_marks(mask, defects))
        yield Frame(pixels.clip(0, 1), 1), Truth(marks[0][0] if marks else good, marks)


def _marks(mask: np.ndarray, defects: Sequence[str]) -> Iterator[tuple[str, tuple[int, int, int, int], np.ndarray]]:
    for number, name in enumerate(defects, 1):
        _, pieces, boxes, _ = cv2.connectedComponentsWithStats((mask == number).view(np.uint8))
        for piece, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
            yield name, (x, y, x + width, y + height), pieces[y : y + height, x : x + width] == piece


def sample_of(frame: Frame, truth: Truth, defects: Sequence[str], shrink: int, colour: bool) -> SegSample:
    """Returns a sample that is named by its pixels, so that it is known again in a later batch."""
    sample = make_sample(frame, truth.label, truth.marks, defects, shrink, colour)
    sample.name = sample.source = fingerprint(frame.pixels)
    return sample
