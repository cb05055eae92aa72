"""What a sheet model asks of the classifier or the segmenter that it holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from indzoo.models.base import Stage
from indzoo.pipelines.base import Pipeline
from indzoo.pipelines.quality import Ranges
from indzoo.pipelines.sheet import SheetThresholds
from indzoo.results.classified import Classified


@dataclass(frozen=True)
class SheetSettings:
    """The model's arguments and findings that bear on a result."""

    classes: Sequence[str]
    normal_class: str | None
    size: int
    window: tuple[int, int]
    """The height and width of the training photos."""
    colour: bool
    exposure: Ranges | None
    pass_limit: float | None
    """The user's own, if there is one."""
    thresholds: SheetThresholds


class Delegate(nn.Module):
    """Holds the networks of one way to inspect sheet. The model keeps the settings, and gives them with each call."""

    @property
    def fitted_limit(self) -> float | None:
        """The pass limit that `fit` set. A classifier has none."""
        return None

    def forward(self, images: Tensor, settings: SheetSettings) -> Tensor:
        """Returns N x classes logits."""
        return self.outputs(images, settings)["probabilities"].clamp_min(1e-30).log()

    def outputs(self, images: Tensor, settings: SheetSettings) -> dict[str, Tensor]:
        """Returns `probabilities`, `strangeness`, `plain`, `clutter` and `evidence` for whole images."""
        raise NotImplementedError

    def stages(self, settings: SheetSettings) -> dict[str, Stage]:
        """Returns the further parts of its network that its pipeline runs."""
        return {}

    def pipeline(self, settings: SheetSettings) -> Pipeline[Classified]:
        raise NotImplementedError

    def header(self) -> dict[str, Any]:
        """Returns the entries of a weights file's header that rebuild it."""
        return {}
