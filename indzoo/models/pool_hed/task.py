"""Outlining a weld pool: the steps and scores that both variants share."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.exchange import DataRequirements
from indzoo.geometry import measure_outline, trace_region
from indzoo.metrics import EdgeScores, IoU, WidthError
from indzoo.models.base import Model
from indzoo.models.pool_hed.targets import as_distance
from indzoo.networks.pixels import luma, outline, resize
from indzoo.results.pool import Pool

Labelled = tuple[Tensor, Tensor]

_EPOCHS_BEFORE_SELF_TEACHING = 2  # until then, its outlines on a new camera are not worth learning


class PoolSegmentationTask(Model[Pool]):
    """A batch is (images, targets), both N x 1 x H x W: masks of the pool, or signed distances to its outline."""

    monitor = "val_iou"

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.iou, self.width_error = IoU(), WidthError()
        self.edge_scores: Any = nn.ModuleDict(
            {"map": EdgeScores(), "outline": EdgeScores(), "within_2px": EdgeScores(2)}
        )

    def edge_logits(self, working: Tensor) -> Tensor:
        raise NotImplementedError

    def training_loss(self, images: Tensor, distance: Tensor) -> Tensor:
        """For grey images, and signed distances to the outline in pixels, positive inside."""
        raise NotImplementedError

    def working_images(self, images: Tensor) -> Tensor:
        return resize(luma(images), (self.size, self.size))

    def forward(self, images: Tensor) -> Tensor:
        """Edge probabilities, N x 1 x H x W."""
        edges = self.edge_logits(self.working_images(images)).sigmoid()
        return F.interpolate(edges, images.shape[-2:], mode="bilinear")

    def needs(self) -> DataRequirements:
        return replace(super().needs(), side=self.size)

    def on_train_epoch_start(self) -> None:
        if self.found and self.found.pseudo_label and self.current_epoch >= _EPOCHS_BEFORE_SELF_TEACHING:
            self.found.pseudo_label(self.predict_batch)

    def training_step(self, batch: Labelled, batch_idx: int) -> Tensor:
        images, targets = batch
        if self.found is None:  # a plain loader's frames come at the camera's size
            images = self.working_images(images)
            targets = as_distance(targets, (self.size, self.size))
        loss = self.training_loss(luma(images), targets)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Labelled, batch_idx: int) -> None:
        self._score(batch[0], as_distance(batch[1]), "val")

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
                self.width_error.update(
                    *torch.tensor([pool.width or 0, measure_outline(contour).width], device=self.device)
                )
        self.log_dict({f"{stage}_iou": self.iou, f"{stage}_width_error": self.width_error}, prog_bar=True)
        return pools

    def _plane(self, image: np.ndarray) -> Tensor:
        return torch.from_numpy(image)[None, None].to(self.device)
