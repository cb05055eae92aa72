"""PoolHED as in its paper."""

from dataclasses import replace

from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from indzoo.exchange import DataRequirements
from indzoo.losses import BalancedEdgeLoss, KernelCorrelation
from indzoo.models.base import Loss
from indzoo.models.optimisers import adam
from indzoo.models.pool_hed.task import PoolSegmentationTask
from indzoo.networks.hed import HED
from indzoo.networks.pixels import outline
from indzoo.pipelines.pool import RidgePoolPipeline


class PoolHED(PoolSegmentationTask):
    """The paper's VGG16 HED, class-balanced loss and CGRRSS.

    Args:
        size: the side of the square that frames are resized to.
        width: the share of VGG16's channels.
        imagenet: start from ImageNet's VGG16, which is downloaded through timm.
        alpha: CGRRSS's weight on the correlation of kernels, beside an edge loss that is a mean over pixels.
        beta: its weight on their L2 norm.
        learning_rate: Adam's rate.
        loss: in place of the class-balanced one; called with (logits, edges) for each of the six outputs.
    """

    fit_epochs = 200
    fine_tuning_epochs = 20

    def __init__(
        self,
        size: int = 512,
        width: float = 1.0,
        imagenet: bool = False,
        alpha: float = 1e-6,
        beta: float = 1e-6,
        learning_rate: float = 1e-4,
        loss: Loss | None = None,
    ) -> None:
        super().__init__(size)
        self.save_hyperparameters(ignore="loss")
        self.network = HED(width, imagenet)
        self.hparams["imagenet"] = False  # from here on, saved weights hold the backbone
        self.loss = loss or BalancedEdgeLoss()
        self.kernel_loss = KernelCorrelation(alpha, beta)

    def edge_logits(self, working: Tensor) -> Tensor:
        return self.network(working)[:, -1:]

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"edge_probability": self(images)}

    def pipeline(self) -> RidgePoolPipeline:
        return RidgePoolPipeline(self.size, thresholds=self.thresholds)

    def needs(self) -> DataRequirements:
        return replace(super().needs(), as_in_paper=True)

    def training_loss(self, images: Tensor, distance: Tensor) -> Tensor:
        edges = outline(distance > 0).float()
        edge_loss = sum(self.loss(logits, edges) for logits in self.network(images).split(1, dim=1))
        return edge_loss + self.kernel_loss(self.network.side_feeders())

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return adam(self)
