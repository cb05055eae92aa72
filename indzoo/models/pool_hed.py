"""PoolHED: edge detection of the molten pool with coarse-grained regularization in restricted solution space."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.camera import Camera, Frame
from indzoo.errors import InputError
from indzoo.geometry import measure, rescaled, trace_region, trace_ridge
from indzoo.losses import BalancedEdgeLoss, KernelCorrelation
from indzoo.metrics import EdgeScores, IoU, WidthError
from indzoo.models.base import Model
from indzoo.networks.folding import fold_batch_norms
from indzoo.networks.hed import HED
from indzoo.networks.pixels import luma, outline, resize
from indzoo.networks.pool_net import PoolNet
from indzoo.results.pool import Pool

Labelled = tuple[Tensor, Tensor]  # images, and signed distances to the outline in pixels
Traced = tuple[np.ndarray | None, float, np.ndarray]  # an outline, its confidence, and the edge map that it lies in

_SMALLEST_POOL = 1e-4  # as a share of the frame


class PoolHED(Model[Pool]):
    """The paper's VGG16 HED, class-balanced loss and CGRRSS.

    Args:
        size: the side of the square that frames are resized to.
        width: the share of VGG16's channels.
        imagenet: start from ImageNet's VGG16, which is downloaded through timm.
        alpha: CGRRSS's weight on the correlation of kernels.
        beta: its weight on their L2 norm.
        learning_rate: Adam's rate.
    """

    monitor = "val_iou"
    fit_epochs = 20
    default_threshold = 0.9  # a class-balanced edge map is bright even on faint edges

    def __init__(
        self,
        size: int = 512,
        width: float = 1.0,
        imagenet: bool = False,
        alpha: float = 1e-6,
        beta: float = 1e-6,
        learning_rate: float = 1e-4,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.size = size
        self.network = self.build_network()
        self.edge_loss, self.kernel_loss = BalancedEdgeLoss(), KernelCorrelation(alpha, beta)
        self.iou, self.width_error = IoU(), WidthError()
        self.edge_scores = nn.ModuleDict({"map": EdgeScores(), "outline": EdgeScores(), "within_2px": EdgeScores(2)})

    def build_network(self) -> Any:
        network = HED(self.hparams["width"], self.hparams["imagenet"])
        self.hparams["imagenet"] = False  # from here on, saved weights hold the backbone
        return network

    def working_images(self, images: Tensor) -> Tensor:
        return resize(luma(images), (self.size, self.size))

    def forward(self, images: Tensor) -> Tensor:
        """Edge probabilities, N x 1 x H x W."""
        return F.interpolate(
            self.edge_logits(self.working_images(images)).sigmoid(), images.shape[-2:], mode="bilinear"
        )

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"edge_probability": self(images)}

    def edge_logits(self, working: Tensor) -> Tensor:
        return self.network(working)[:, -1:]

    def trace(self, working: Tensor) -> Iterator[Traced]:
        for probability in self.edge_logits(working)[:, 0].sigmoid().cpu().numpy():
            yield *trace_ridge(probability), probability

    def loss(self, images: Tensor, distance: Tensor) -> Tensor:
        logits = self.network(images)
        edge_loss = logits.shape[1] * self.edge_loss(logits, outline(distance > 0))  # summed over the outputs
        return edge_loss + self.kernel_loss(self.network.side_feeders())

    def training_step(self, batch: Labelled, batch_idx: int) -> Tensor:
        loss = self.loss(*batch)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Labelled, batch_idx: int) -> None:
        self._score(batch, "val")

    def test_step(self, batch: Labelled, batch_idx: int) -> None:
        for pool, edges in zip(self._score(batch, "test"), outline(batch[1] > 0), strict=True):
            for name, scores in self.edge_scores.items():
                scores.update(self.to_batch([pool.probability if name == "map" else pool.edges]), edges[None])  # type: ignore[operator]

    def on_test_epoch_end(self) -> None:
        scores = {name: metric.compute() for name, metric in self.edge_scores.items()}  # type: ignore[operator]
        self.log_dict({f"test_map_{name}": value for name, value in scores["map"].items()})
        self.log_dict({"test_f1_exact": scores["outline"]["f1"], "test_f1_within_2px": scores["within_2px"]["f1"]})
        for metric in self.edge_scores.values():
            metric.reset()  # type: ignore[operator]

    @torch.compiler.disable
    def _score(self, batch: Labelled, stage: str) -> list[Pool]:
        """Scores what `predict` would give, at the labels' own size."""
        images, distance = batch
        pools = list(self.stream(images))
        for pool, truth in zip(pools, distance, strict=True):
            self.iou.update(self.to_batch([pool.mask]), truth[None] > 0)
            if (contour := trace_region(truth[0].cpu().numpy())) is not None:
                self.width_error.update(*torch.tensor([pool.width or 0, measure(contour).width], device=self.device))
        self.log_dict({f"{stage}_iou": self.iou, f"{stage}_width_error": self.width_error}, prog_bar=True)
        return pools

    def predict_frames(self, frames: list[Frame], camera: Camera) -> Iterator[Pool]:
        threshold = self.default_threshold if camera.threshold is None else camera.threshold
        working = torch.cat([self.to_resized(frame, frame.whole, self.size) for frame in frames])
        for frame, (contour, confidence, edge_map) in zip(frames, self.trace(working), strict=True):
            if contour is None or measure(contour).area < _SMALLEST_POOL * edge_map.size:
                contour, confidence = None, 0.0
            found = (
                rescaled(contour, edge_map.shape, frame.size)
                if contour is not None and confidence >= threshold
                else None
            )
            yield Pool(frame, confidence, found, edge_map, camera.mm_per_pixel, camera.direction)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.adam()


class FastPoolHED(PoolHED):
    """A small network that gives the signed distance to the outline, whose zeros are closed and sub-pixel.

    Args:
        size: the side of the square that frames are resized to, a multiple of 64.
        width: the channels at the finest level.
        batch_norm: needed to train from scratch. The shipped weights have theirs folded into the convs.
        learning_rate: AdamW's highest rate.
    """

    fit_epochs = 6
    stream_batch = 4
    default_threshold = 0.85

    def __init__(self, size: int = 384, width: int = 48, batch_norm: bool = True, learning_rate: float = 2e-3) -> None:
        if size < 64 or size % 64:
            raise InputError(f"size must be a multiple of 64, not {size}.")
        super().__init__(size, width, learning_rate=learning_rate)

    def build_network(self) -> PoolNet:
        return PoolNet(self.hparams["width"], self.hparams["batch_norm"])

    def fold_batch_norms(self) -> None:
        """Makes a trained network faster, and safe to fine-tune on a few frames."""
        with torch.no_grad():
            fold_batch_norms(self.network.eval(), torch.zeros(1, 1, 64, 64, device=self.device))
        self.hparams["batch_norm"] = False

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.network(self.working_images(images))
        edge, region = (
            F.interpolate(m, images.shape[-2:], mode="bilinear") for m in (maps.edge.sigmoid(), maps.distance)
        )
        return {
            "edge_probability": edge,
            "region_probability": (region / 2).sigmoid(),
            "confidence": maps.presence.sigmoid(),
        }

    def edge_logits(self, working: Tensor) -> Tensor:
        return self.network(working).edge

    def trace(self, working: Tensor) -> Iterator[Traced]:
        maps = self.network(working)
        distances, edges = torch.cat([maps.distance, maps.edge.sigmoid()], 1).transpose(0, 1).cpu().numpy()
        return zip(map(trace_region, distances), maps.presence.sigmoid().tolist(), edges, strict=True)

    def loss(self, images: Tensor, distance: Tensor) -> Tensor:
        maps = self.network(images)
        truth = F.interpolate(distance, maps.distance.shape[-2:], mode="bilinear")
        region = (distance > 0).float()
        near = (truth.abs() < 8).float()
        # The logarithm keeps rewarding the last tenth of a pixel, and forgives where the arc hides the edge.
        precision = (((maps.distance - truth).abs() * 2).log1p() * near).sum() / near.sum().clamp_min(1)
        regions = [
            F.binary_cross_entropy_with_logits(logits, F.adaptive_avg_pool2d(region, logits.shape[-2:]))
            for logits in (maps.distance / 2, *maps.sides)
        ]
        edge = F.binary_cross_entropy_with_logits(maps.edge, (1 - truth.abs() / PoolNet.STRIDE).clamp_min(0))
        presence = F.binary_cross_entropy_with_logits(maps.presence, region.amax((1, 2, 3)))
        return precision + 10 * regions[0] + 2 * sum(regions[1:]) + 5 * edge + presence

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.cosine_schedule(self.adam(weight_decay=0.05), warm_up=0.05)
