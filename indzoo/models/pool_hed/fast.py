"""PoolHED's fast variant."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F

from indzoo.errors import InputError
from indzoo.losses import outline_loss
from indzoo.models.base import Loss, Stage
from indzoo.models.optimisers import adam, with_schedule
from indzoo.models.pool_hed.task import PoolSegmentationTask
from indzoo.networks.folding import fold_batch_norms
from indzoo.networks.pixels import luma, resize
from indzoo.networks.pool_net import PoolMaps, PoolNet
from indzoo.pipelines.pool import REFINE, DistancePoolPipeline

_REFINER_SIZE = 320


class FastPoolHED(PoolSegmentationTask):
    """A small network that gives the signed distance to the outline, whose zeros are closed and sub-pixel.

    Args:
        size: the side of the square that each look at a frame is resized to, a multiple of 64.
        width: the channels at the finest level.
        batch_norm: needed to train from scratch. The shipped weights have theirs folded into the convs.
        learning_rate: AdamW's highest rate.
        loss: in place of the region's cross-entropy; called with (logits, mask) at each of five scales. The terms for
            the outline's distance, its overlap, the edge map and the confidence stay.
        refiner: whether there is a second network, which traces an arc weld's outline more finely. The shipped weights
            have one. It knows nothing of your labels, so a fit drops it.
    """

    fit_epochs = 6

    def __init__(
        self,
        size: int = 384,
        width: int = 48,
        batch_norm: bool = True,
        learning_rate: float = 2e-3,
        loss: Loss | None = None,
        refiner: bool = False,
    ) -> None:
        if size < 64 or size % 64:
            raise InputError(f"size must be a multiple of 64, not {size}.")
        super().__init__(size)
        self.save_hyperparameters(ignore="loss")
        self.network = PoolNet(width, batch_norm)
        self.refiner = PoolNet(width, batch_norm=False) if refiner else None
        self.loss = loss or F.binary_cross_entropy_with_logits

    def fold_batch_norms(self) -> None:
        """Makes a trained network faster, and safe to fine-tune on a few frames."""
        with torch.no_grad():
            fold_batch_norms(self.network.eval(), torch.zeros(1, 1, 64, 64, device=self.device))
        self.hparams["batch_norm"] = False

    def edge_logits(self, working: Tensor) -> Tensor:
        return self.network(working).edge

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.network(self.working_images(images))
        size = images.shape[-2:]
        return {
            "edge_probability": F.interpolate(maps.edge.sigmoid(), size, mode="bilinear"),
            "region_probability": (F.interpolate(maps.distance, size, mode="bilinear") / 2).sigmoid(),
            **_coarse_outputs(maps),
        }

    def stages(self) -> dict[str, Stage]:
        return super().stages() | ({REFINE: self._refine} if self.refiner else {})

    def _refine(self, images: Tensor) -> dict[str, Tensor]:
        assert self.refiner is not None
        maps = self.refiner(resize(luma(images), (_REFINER_SIZE, _REFINER_SIZE)))
        return _coarse_outputs(maps)

    def pipeline(self) -> DistancePoolPipeline:
        return DistancePoolPipeline(self.size, _REFINER_SIZE if self.refiner else None, thresholds=self.thresholds)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self._drop_refiner()
        super().setup(stage)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        without_refiner = {name: value for name, value in state_dict.items() if not name.startswith("refiner.")}
        if len(without_refiner) == len(state_dict):  # fitted weights, such as those that another process sends back
            self._drop_refiner()
        return super().load_state_dict(state_dict if self.refiner else without_refiner, strict, assign)

    def _drop_refiner(self) -> None:
        self.refiner, self.hparams["refiner"] = None, False

    def training_loss(self, images: Tensor, distance: Tensor) -> Tensor:
        return outline_loss(self.network(images), distance, self.loss)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return with_schedule(self, adam(self, weight_decay=0.05), warm_up=0.05)


def _coarse_outputs(maps: PoolMaps) -> dict[str, Tensor]:
    return {
        "confidence": maps.presence.sigmoid(),
        "distance": maps.distance,
        "coarse_edges": maps.edge.sigmoid(),
        "coarse_region": maps.sides[-1].sigmoid(),
    }
