"""ToolSR as in its paper."""

from dataclasses import replace

from lightning.pytorch.utilities.types import OptimizerLRScheduler

from indzoo.exchange import DataRequirements
from indzoo.losses import CannyEdgeL1
from indzoo.models.base import Loss
from indzoo.models.optimisers import adam, with_schedule
from indzoo.models.tool_sr.task import SuperResolutionTask
from indzoo.networks.super_resolution import ResidualSRNet


class ToolSR(SuperResolutionTask):
    """The paper's network, edge loss, Adam and cosine annealing.

    Args:
        scale: 2, 3 or 4.
        features: the paper's d, the channels that are extracted.
        shrunk: the paper's s, the channels in the residual blocks.
        blocks: the paper's m.
        edge_weight: the paper's λ, the edge term's share of the loss.
        canny_low: Canny's lower threshold, for images in [0, 1].
        canny_high: its upper threshold.
        learning_rate: Adam's rate at the start.
        lpips: whether `test` also scores LPIPS, which downloads VGG16.
        loss: in place of the paper's; called with (enlarged, sharp).
    """

    cpu_tile = 200  # the widest maps then stay in cache

    def __init__(
        self,
        scale: int = 3,
        features: int = 168,
        shrunk: int = 36,
        blocks: int = 3,
        edge_weight: float = 0.3,
        canny_low: float = 0.3,
        canny_high: float = 0.9,
        learning_rate: float = 1e-3,
        lpips: bool = False,
        loss: Loss | None = None,
    ) -> None:
        super().__init__(scale, lpips)
        self.save_hyperparameters(ignore="loss")
        self.network = ResidualSRNet(self.scale, features, shrunk, blocks)
        self.loss = loss or CannyEdgeL1(edge_weight, canny_low, canny_high)

    def needs(self) -> DataRequirements:
        return replace(super().needs(), as_in_paper=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return with_schedule(self, adam(self))
