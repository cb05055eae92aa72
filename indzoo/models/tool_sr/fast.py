"""ToolSR's fast variant."""

from lightning.pytorch.utilities.types import OptimizerLRScheduler

from indzoo.losses import patch_rms_loss
from indzoo.models.base import Loss
from indzoo.models.muon import Muon
from indzoo.models.optimisers import with_schedule
from indzoo.models.tool_sr.task import SuperResolutionTask
from indzoo.networks.super_resolution import PlainSRNet


class FastToolSR(SuperResolutionTask):
    """A narrow plain network, trained on squared error so that it averages where the input leaves detail open.

    Args:
        scale: 2, 3 or 4.
        features: the channels of every conv.
        layers: the convs between the first and the last.
        learning_rate: Muon's highest rate.
        lpips: whether `test` also scores LPIPS, which downloads VGG16.
        loss: in place of the root-mean-square error; called with (enlarged, sharp).
        hints: whether the network is told the whole picture's noise, and where its highlights are.
    """

    cpu_tile = 480

    def __init__(
        self,
        scale: int = 3,
        features: int = 32,
        layers: int = 6,
        learning_rate: float = 1e-3,
        lpips: bool = False,
        loss: Loss | None = None,
        hints: bool = True,
    ) -> None:
        super().__init__(scale, lpips)
        self.save_hyperparameters(ignore="loss")
        self.network = PlainSRNet(self.scale, features, layers, hints)
        self.loss = loss or patch_rms_loss

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return with_schedule(self, Muon(self.parameters(), self.hparams["learning_rate"]), warm_up=0.05)
