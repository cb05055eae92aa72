"""The two records of plain values that a model and a DataModule exchange, once in each run of a Trainer.

Each has the fields that all jobs share, and in `job` a small record of what only one job has.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from indzoo.camera import Box, Frame

Sharpen = Callable[[Frame], np.ndarray]


@dataclass(frozen=True)
class ToolRequirements:
    """What a super-resolution model needs of its data."""

    scale: int | None = None
    noise: bool = False
    """Each training patch comes with the noise of the whole picture that it was cut from."""


@dataclass(frozen=True)
class WearRequirements:
    """What ToolWear needs of its data."""

    sharpens: bool = False
    """The model enlarges every picture first, so the training pictures must go through its `sharpen_frame`."""


@dataclass(frozen=True)
class BeltRequirements:
    """What a model that separates a tyre's layers needs of its data."""

    layers: Sequence[str] = ()
    simulated_pairs: bool = True
    """Whether it learns from simulated tyres with their truth."""


@dataclass(frozen=True)
class SheetRequirements:
    """What a model that inspects sheet needs of its data."""

    normal_class: str | None = None
    whole_frames: bool = False
    """Validation and test give frames as they are, for the model to resize and cut up as `predict` does."""
    learns_lines: bool = False
    """It can learn a line: from good parts alone, and from outlines."""


@dataclass(frozen=True)
class DataRequirements:
    """What a model needs of its data. The defaults serve a LightningModule that says nothing."""

    data: str | None = None
    """The name of its job's DataModule."""
    bit_depth: int | None = None
    roi: Box | None = None
    seen: Mapping[str, str] = field(default_factory=dict)
    """The digest of each image that it has met, with "train" or "val". A test leaves those out."""
    taught: Mapping[str, str] | None = None
    """The class of each labelled image that a user last fitted it on, which another fit must not forget silently."""
    taught_from: Sequence[str] = ()
    as_in_paper: bool = False
    """Whatever the user leaves open of batch, epoch and augmentation follows the model's paper."""
    side: int | None = None
    """The side of the square images or tiles that it learns from."""
    job: Any = None
    """The job's own record, such as `ToolRequirements`."""
    classes: Sequence[str] = ()
    """The classes that it knows already."""
    saved_options: Mapping[str, Any] = field(default_factory=dict)
    """The camera's set-up that is saved with it, with the frame sizes that this was made for."""

    def for_job[JobT](self, kind: type[JobT]) -> JobT:
        """Returns `job` if it is of this kind, and otherwise the kind's defaults."""
        return self.job if isinstance(self.job, kind) else kind()


@dataclass(frozen=True)
class RigStats:
    """What the labelled pictures of a tool-wear rig are like. Areas are in pixels at the network's resolution."""

    shrink: float = 1
    """The factor from a picture down to that resolution: a whole number, or one over a whole number."""
    colour: bool = False
    least_land: float = 200
    least_light: float = 0
    most_white: float = 1
    """The greatest share of a picture that is burnt out."""
    most_dead: float = 1
    """The greatest share that is exactly flat."""
    size: list[int] | None = None
    """The height and width, if all have the same."""
    layout: list[list[float]] | None = None
    """The pictures' mean thumbnail, unless the tool lies differently in each."""
    needed_edge: float = 0
    """The area that must be recognised as cutting edge. The model sets this and the next from its labelled pictures."""
    needed_confidence: float = 0


@dataclass(frozen=True)
class SheetInfo:
    """What the training images of sheet are like."""

    classes: Sequence[str]
    normal_class: str | None
    photo_size: Sequence[int]
    """The height and width that nearly all training photos fit in."""
    colour: bool
    exposure: Mapping[str, Sequence[float]] | None = None
    """The range of light and focus among the training images, if some are of good parts."""
    shrink: int | None = None
    """The factor by which a line's frames are shrunk. None if the data is a classifier's."""
    samples: Sequence[Any] = ()
    """A line's `SegSample`s, which the model only reads."""

    @property
    def is_line(self) -> bool:
        return self.shrink is not None


@dataclass(frozen=True)
class DatasetInfo:
    """What a DataModule found in the images that a model is about to learn from."""

    bit_depth: int | None
    roi: Box | None
    trained: Sequence[str]
    """The digests of the training files."""
    validated: Sequence[str]
    labelled: Mapping[str, str] = field(default_factory=dict)
    """The class of each training file that has a label, by its digest."""
    names: Sequence[str] = ()
    """The names of the folders and files that they came from."""
    trained_sizes: list[list[int]] | None = None
    """The least and the most [height, width] of the training files, before the roi. None for drawn images."""
    job: Any = None
    """The job's own record, such as `RigStats`."""


@runtime_checkable
class Learner(Protocol):
    """A model that takes part in the exchange."""

    def needs(self) -> DataRequirements: ...

    def adapt_to(self, found: DatasetInfo) -> None: ...
