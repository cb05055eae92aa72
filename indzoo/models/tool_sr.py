"""ToolSR: super-resolution of tool-wear images (Cui Chunlei, Yuan Dezhi, Zhu Kunpeng)."""

from collections.abc import Iterator

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torchmetrics import MetricCollection

from indzoo.camera import Camera, Frame
from indzoo.errors import InputError
from indzoo.images import swap_red_and_blue, to_float
from indzoo.losses import CannyEdgeL1
from indzoo.metrics import LPIPS, PSNR, SSIM
from indzoo.models.base import Model
from indzoo.networks.pixels import enlarge
from indzoo.networks.super_resolution import DetailNet, PlainSRNet, ResidualSRNet
from indzoo.pipelines.tiling import tiles
from indzoo.results.sharpened import Sharpened

Pair = tuple[Tensor, Tensor]


class ToolSR(Model[Sharpened]):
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
    """

    monitor = "val_psnr"
    fit_epochs = 20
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
    ) -> None:
        super().__init__()
        if scale not in (2, 3, 4):
            raise InputError(f"scale must be 2, 3 or 4, not {scale!r}.")
        self.save_hyperparameters()
        self.scale = scale = int(scale)
        self.network = self.build_network()
        self.edge_loss = CannyEdgeL1(edge_weight, canny_low, canny_high)
        self.val_metrics = MetricCollection({"psnr": PSNR(scale)}, prefix="val_")
        self.test_metrics = MetricCollection(
            {"psnr": PSNR(scale), "ssim": SSIM(scale), **({"lpips": LPIPS()} if lpips else {})},
            prefix="test_",
            compute_groups=False,
        )
        self.bicubic_psnr = PSNR(scale)

    def build_network(self) -> DetailNet:
        return ResidualSRNet(self.scale, self.hparams["features"], self.hparams["shrunk"], self.hparams["blocks"])

    def forward(self, images: Tensor) -> Tensor:
        """Grey or RGB images, `scale` times as large. Like bicubic, the result may overshoot [0, 1] a little."""
        return self.network(images)

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"enlarged": self(images).clamp(0, 1)}

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return self.edge_loss(output, target)

    def training_step(self, batch: Pair, batch_idx: int) -> Tensor:
        low, high = batch
        loss = self.loss(self(low), high)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Pair, batch_idx: int) -> None:
        low, high = batch
        self.val_metrics.update(self(low), high)
        self.log_dict(self.val_metrics, prog_bar=True)

    def test_step(self, batch: Pair, batch_idx: int) -> None:
        low, high = batch
        self.test_metrics.update(self(low), high)
        self.bicubic_psnr.update(enlarge(low, self.scale), high)
        self.log_dict(self.test_metrics)
        self.log("test_bicubic_psnr", self.bicubic_psnr)

    def predict_frames(self, frames: list[Frame], camera: Camera) -> Iterator[Sharpened]:
        pixel_size = camera.mm_per_pixel and camera.mm_per_pixel / self.scale
        for frame in frames:
            image = self._enlarge_in_tiles(frame)
            yield Sharpened(frame, swap_red_and_blue(image) if frame.was_bgr else image, self.scale, pixel_size)

    def _enlarge_in_tiles(self, frame: Frame) -> np.ndarray:
        pixels = np.atleast_3d(frame.pixels)
        height, width, channels = pixels.shape
        colours = 3 if channels >= 3 else 1
        opaque = 65535 if pixels.dtype == np.uint16 else frame.white  # alpha fills the file's depth, not the camera's
        image = np.empty((height * self.scale, width * self.scale, channels), pixels.dtype)
        size = self.cpu_tile if self.device.type == "cpu" else 1024
        for tile in tiles(height, width, size, self.network.reach, self.scale):
            part, into = pixels[tile.read], image[tile.write]
            sharp = self(self.to_batch([to_float(part[..., :colours], frame.white)]))
            _store(sharp[0, :, *tile.keep], into[..., :colours], frame.white)
            if channels > colours:
                alpha = enlarge(self.to_batch([to_float(part[..., colours], opaque)]), self.scale)
                _store(alpha[0, :, *tile.keep], into[..., colours:], opaque)
        return image[..., 0] if frame.pixels.ndim == 2 else image

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.cosine_schedule(self.adam())


def _store(planes: Tensor, into: np.ndarray, white: int) -> None:
    """Writes CHW floats in [0, 1] into an HWC array, on that array's scale."""
    planes = planes.clamp_(0, 1)
    if white > 1:  # a cast to a signed type is vectorised, and a direct one is not
        planes = planes.mul_(white).round_().to(torch.int16 if white < 2**15 else torch.int32)
    torch.from_numpy(into).permute(2, 0, 1).copy_(planes)


class FastToolSR(ToolSR):
    """A narrow plain network, trained on squared error so that it averages where the input leaves detail open.

    Args:
        scale: 2, 3 or 4.
        features: the channels of every conv.
        layers: the convs between the first and the last.
        learning_rate: Adam's highest rate.
        lpips: whether `test` also scores LPIPS, which downloads VGG16.
    """

    cpu_tile = 480  # fewer halos, and a float32 map is still small enough for its memory to be kept

    def __init__(
        self, scale: int = 3, features: int = 32, layers: int = 6, learning_rate: float = 1e-3, lpips: bool = False
    ) -> None:
        super().__init__(scale, features, learning_rate=learning_rate, lpips=lpips)

    def build_network(self) -> DetailNet:
        return PlainSRNet(self.scale, self.hparams["features"], self.hparams["layers"])

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        # The root is taken a patch at a time, so that busy patches don't drown out smooth ones.
        return ((output - target).square().mean((1, 2, 3)) + 1e-10).sqrt().mean()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.cosine_schedule(self.adam(), warm_up=0.05)
