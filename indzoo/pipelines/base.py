"""What a job's pipeline is: plain settings, and a way from frames to results through any network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from types import UnionType
from typing import Any, ClassVar, Protocol, get_args, get_origin, get_type_hints

import numpy as np

from indzoo.camera import Frame, JobOptions
from indzoo.camera.options import JOB_OPTIONS
from indzoo.errors import InputError, suggest
from indzoo.results.base import Result

MAIN = "outputs"  # the stage that every model has, and that is an exported file's own graph


class Network(Protocol):
    """A LightningModule or an exported file: float32 NCHW in [0, 1] in, and named arrays out."""

    def __call__(self, images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]: ...


class Tracker[ResultT: Result](Protocol):
    """Runs a pipeline over the batches of one stream, and remembers the frames before."""

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterable[ResultT]: ...


@dataclass(frozen=True)
class Pipeline[ResultT: Result]:
    """A subclass's fields are stored in an exported file as JSON: numbers, text, lists, None and such dataclasses."""

    batch_size: ClassVar[int] = 1
    """How many frames `stream` gives to `run` at a time."""
    looks_for_flaws: ClassVar[bool] = False
    """What matters most is then rare among a user's images, and an export in 8 bits must leave room for it."""
    takes: ClassVar[tuple[str, ...]] = ("mm_per_pixel", "threshold")
    """The fields of `JobOptions` that it uses. `predict` refuses the others."""

    def size_names(self) -> Sequence[str]:
        """Returns the names of the sizes that `limits` may name, if it takes those."""
        return ()

    def check_options(self, given: Iterable[str], options: JobOptions) -> None:
        """Refuses a keyword among those `given`, or a limit, that this job would not use."""
        for name in given:
            if name in JOB_OPTIONS and name not in self.takes:
                raise InputError(
                    f"{name} belongs to another job, and this model would not use it. It takes {', '.join(self.takes)}."
                )
        for name in options.tolerances:
            if name not in self.size_names():
                raise InputError(f"limits: this model has no measure {name!r}. {suggest(name, self.size_names())}")

    def run(self, network: Network, frames: list[Frame], options: JobOptions) -> Iterable[ResultT]:
        """Returns one result a frame. The frames may differ in size."""
        raise NotImplementedError

    def refuse(self, frame: Frame, reason: str, options: JobOptions) -> ResultT:
        """Returns the result for a frame that can't be inspected: never ok, with no sizes, and with the reason.

        A job whose results can't say so raises InputError.
        """
        raise InputError(f"{frame.source or 'The image'} can't be used. {reason}")

    def new_tracker(self) -> Tracker[ResultT] | None:
        """Returns a tracker for one stream, if a video's earlier frames help with the next."""
        return None


def from_settings[T](kind: type[T], settings: Mapping[str, Any]) -> T:
    """Rebuilds a dataclass from the JSON of its `asdict`, with the dataclasses and tuples in it.

    A field that `settings` lacks gets its default. A setting that is no field raises TypeError.
    """
    types = get_type_hints(kind)
    return kind(**{name: _from_json(types.get(name), value) for name, value in settings.items()})


def _from_json(annotation: Any, value: Any) -> Any:
    for kind in get_args(annotation) if isinstance(annotation, UnionType) else [annotation]:
        if isinstance(value, Mapping) and isinstance(kind, type) and is_dataclass(kind):
            return from_settings(kind, value)
        if isinstance(value, list) and get_origin(kind) is tuple:
            return tuple(value)
    return value


def as_batch(images: list[np.ndarray]) -> np.ndarray:
    """Returns NCHW from HxW or HxWxC arrays of one size."""
    batch = images[0][None] if len(images) == 1 else np.stack(images)
    return batch[:, None] if batch.ndim == 3 else batch.transpose(0, 3, 1, 2)
