"""Outlining a weld pool: the steps and scores that both variants share."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning import Callback
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.camera import Frame
from indzoo.exchange import DataRequirements
from indzoo.geometry import measure_outline, trace_region
from indzoo.metrics import EdgeScores, IoU, WidthError
from indzoo.models.base import Model
from indzoo.models.pool_hed.targets import as_distance
from indzoo.models.training_callbacks import PseudoLabeling
from indzoo.networks.pixels import luma, outline, resize
from indzoo.pipelines.pool import PoolThresholds
from indzoo.results.pool import Pool

type Labelled = tuple[Tensor, Tensor]

_FIRST_PSEUDO_LABEL_EPOCH = 2  # until then, its outlines on a new camera are not worth learning


class PoolSegmentationTask(Model[Pool]):
    """A batch is (images, targets). Targets are masks of the pool, or signed distances to its outline."""

    best_epoch_by = ("val_iou", "max")

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.thresholds = PoolThresholds()
        self.iou, self.width_error = IoU(), WidthError()
        self.edge_scores: Any = nn.ModuleDict(
            {"map": EdgeScores(), "outline": EdgeScores(), "within_2px": EdgeScores(2)}
        )

    def edge_logits(self, working: Tensor) -> Tensor:
        """Returns the edge map's logits for `working_images`."""
        raise NotImplementedError

    def training_loss(self, images: Tensor, distance: Tensor) -> Tensor:
        """Returns the loss on grey images, given signed distances to the outline in pixels, positive inside."""
        raise NotImplementedError

    def working_images(self, images: Tensor) -> Tensor:
        return resize(luma(images), (self.size, self.size))

    def forward(self, images: Tensor) -> Tensor:
        """Returns edge probabilities, N x 1 x H x W."""
        edges = self.edge_logits(self.working_images(images)).sigmoid()
        return F.interpolate(edges, images.shape[-2:], mode="bilinear")

    def needs(self) -> DataRequirements:
        return replace(super().needs(), side=self.size)

    def configure_callbacks(self) -> list[Callback]:
        return [*super().configure_callbacks(), PseudoLabeling(_FIRST_PSEUDO_LABEL_EPOCH)]

    def pseudo_label(self, frames: list[Frame]) -> list[np.ndarray | None]:
        """Returns the pool's mask in each frame, or None where `predict` would give no outline."""
        return [pool.mask if pool.found else None for pool in self.predict_batch(frames)]

    def at_working_size(self, images: Tensor, targets: Tensor) -> Labelled:
        """Returns grey images and signed distances, both resized to the network's square."""
        return self.working_images(images), as_distance(targets, (self.size, self.size))

    def training_step(self, batch: Labelled, batch_idx: int) -> Tensor:
        images, distance = batch if self.found else self.at_working_size(*batch)  # a PoolDataModule has done that
        loss = self.training_loss(images, distance)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Labelled, batch_idx: int) -> None:
        images, targets = batch
        self.log_val_loss(self.training_loss(*self.at_working_size(images, targets)), len(images))
        self._score(images, as_distance(targets), "val")

    def test_step(self, batch: Labelled, batch_idx: int) -> None:
        distance = as_distance(batch[1])
        for pool, edges in zip(self._score(batch[0], distance, "test"), outline(distance > 0), strict=True):
            for name, scores in self.edge_scores.items():
                scores.update(self._plane(pool.probability if name == "map" else pool.edges), edges[None])

    def on_test_epoch_end(self) -> None:
        scores = {name: metric.compute() for name, metric in self.edge_scores.items()}
        self.log_dict({f"test_map_{name}": value for name, value in scores["map"].items()})
        self.log_dict({"test_f1_exact": scores["outline"]["f1"], "test_f1_within_2px": scores["within_2px"]["f1"]})

    @torch.compiler.disable
    def _score(self, images: Tensor, distance: Tensor, stage: str) -> list[Pool]:
        """Scores what `predict` would give, at the labels' own size."""
        pools = self.predict_batch(images)
        for pool, truth in zip(pools, distance, strict=True):
            self.iou.update(self._plane(pool.mask), truth[None] > 0)
            if (contour := trace_region(truth[0].cpu().numpy())) is not None:
                width, true_width = torch.tensor([pool.width or 0, measure_outline(contour).width], device=self.device)
                self.width_error.update(width, true_width)
        self.log_dict({f"{stage}_iou": self.iou, f"{stage}_width_error": self.width_error}, prog_bar=True)
        return pools

    def _plane(self, image: np.ndarray) -> Tensor:
        return torch.from_numpy(image)[None, None].to(self.device)
