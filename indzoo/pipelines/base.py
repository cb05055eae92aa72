"""What a job's pipeline is: plain settings, and a way from frames to results through any network."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from indzoo.camera import Frame, JobOptions
from indzoo.results.base import Result

MAIN = "outputs"  # the stage that every model has, and that is an exported file's own graph


class Network(Protocol):
    """A LightningModule or an exported file: float32 NCHW in [0, 1] in, and named arrays out."""

    def __call__(self, images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True)
class Pipeline[ResultT: Result]:
    """A subclass's fields are stored in an exported file as JSON, so they are numbers, text, lists and None."""

    batch_size: ClassVar[int] = 1
    """How many frames `stream` gives to `run` at a time."""
    looks_for_flaws: ClassVar[bool] = False
    """What matters most is then rare among a user's images, and an export in 8 bits must leave room for it."""

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterable[ResultT]:
        """One result a frame. The frames may differ in size."""
        raise NotImplementedError


def as_batch(images: list[np.ndarray]) -> np.ndarray:
    """NCHW from HxW or HxWxC arrays of one size."""
    batch = images[0][None] if len(images) == 1 else np.stack(images)
    return batch[:, None] if batch.ndim == 3 else batch.transpose(0, 3, 1, 2)
