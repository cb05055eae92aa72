"""Enlarging images: the steps and scores that both variants share."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor
from torchmetrics import MetricCollection

from indzoo.errors import InputError
from indzoo.exchange import DataRequirements, ToolRequirements
from indzoo.metrics import LPIPS, PSNR, SSIM
from indzoo.models.base import Model, Stage
from indzoo.networks.pixels import enlarge, luma
from indzoo.networks.super_resolution import DetailNet
from indzoo.pipelines.tool import TILE, SuperResolutionPipeline
from indzoo.results.sharpened import Sharpened

type Pair = tuple[Tensor, Tensor]

_GPU_TILE = 1024


class SuperResolutionTask(Model[Sharpened]):
    """A batch is (low, high): NCHW in [0, 1], the second `scale` times as large. The loss gets (enlarged, high).

    Patches may come with a third item: the `noise_level` of the whole picture that each was cut from.
    """

    best_epoch_by = ("val_psnr", "max")
    fit_epochs = 20
    network: DetailNet
    cpu_tile: int

    def __init__(self, scale: int, lpips: bool) -> None:
        super().__init__()
        if scale not in (2, 3, 4):
            raise InputError(f"scale must be 2, 3 or 4, not {scale!r}.")
        self.scale = scale = int(scale)
        self.val_metrics = MetricCollection({"psnr": PSNR(scale)}, prefix="val_")
        self.test_metrics = MetricCollection(
            {"psnr": PSNR(scale), "ssim": SSIM(scale), **({"lpips": LPIPS()} if lpips else {})},
            prefix="test_",
            compute_groups=False,
        )
        self.bicubic_psnr = PSNR(scale)

    def forward(self, images: Tensor) -> Tensor:
        """Returns grey or RGB images `scale` times as large. Like bicubic, they may overshoot [0, 1] a little."""
        return self.network(images)

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        enlarged = self(images)
        return {"enlarged": enlarged.clamp(0, 1), "luma": luma(enlarged)}

    @property
    def reads_noise(self) -> bool:
        return getattr(self.network, "reads_noise", False)  # a user's own network need not say

    def stages(self) -> dict[str, Stage]:
        return super().stages() | ({TILE: self._enlarge_tile} if self.reads_noise else {})

    def stage_channels(self) -> dict[str, int]:
        return {TILE: 2}

    def _enlarge_tile(self, planes: Tensor) -> dict[str, Tensor]:
        """Enlarges a tile's brightness, in the first plane. The second holds the whole picture's noise."""
        return {"luma": self.network(planes[:, :1], planes[:, 1, 0, 0])}

    def pipeline(self) -> SuperResolutionPipeline:
        tile = self.cpu_tile if self.device.type == "cpu" else _GPU_TILE
        return SuperResolutionPipeline(self.scale, self.network.reach, tile, self.reads_noise)

    def needs(self) -> DataRequirements:
        return replace(super().needs(), job=ToolRequirements(self.scale, self.reads_noise))

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        low, high, *noise = batch
        loss = self.loss(self.network(low, *noise) if noise else self(low), high)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Pair, batch_idx: int) -> None:
        low, high = batch
        enlarged = self(low)
        self.log_val_loss(self.loss(enlarged, high), len(low))
        self.val_metrics.update(enlarged, high)
        self.log_dict(self.val_metrics, prog_bar=True)

    def test_step(self, batch: Pair, batch_idx: int) -> None:
        low, high = batch
        self.test_metrics.update(self(low), high)
        self.bicubic_psnr.update(enlarge(low, self.scale), high)
        self.log_dict(self.test_metrics)
        self.log("test_bicubic_psnr", self.bicubic_psnr)
