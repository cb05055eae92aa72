"""Scores for separated layers and the defects found in them."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import Metric

from indzoo.defects import LAYERS, Defect
from indzoo.metrics.image import PairMetric


class Correlation(PairMetric):
    """Mean Pearson correlation of each image's channels with the true ones. A blank true channel is left out."""

    def score(self, output: Tensor, target: Tensor) -> Tensor:
        output, target = (images.flatten(2) - images.mean((2, 3))[..., None] for images in (output, target))
        return F.cosine_similarity(output, target, dim=2)[target.square().mean(2) > 1e-5]


class DefectScores(Metric):
    """The share of true defects that a box of the right layer touches, and the boxes a megapixel that touch none.

    A true defect is a connected part of a layer's mask. One that the image's or its ply's edge has cut down to under
    `smallest` pixels need not be found.
    """

    full_state_update = False
    counts: Tensor

    def __init__(self, smallest: int = 100) -> None:
        super().__init__()
        self.smallest = smallest
        self.add_state("counts", torch.zeros(4, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, defects: Sequence[Defect], masks: Tensor, layers: Sequence[str] = LAYERS) -> None:
        """One image: its defects, and its true masks, one HxW for each of `layers`."""
        found = true = false = 0
        for layer, mask in zip(layers, masks.bool().cpu().numpy(), strict=True):
            _, parts, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
            wanted = set(1 + np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] >= self.smallest))
            own = (defect.box for defect in defects if defect.layer == layer)
            touched = [set(np.unique(parts[y0:y1, x0:x1])) - {0} for x0, y0, x1, y1 in own]
            found, true = found + len(wanted & set().union(*touched)), true + len(wanted)
            false += touched.count(set())
        self.counts += torch.tensor([found, true, false, masks[0].numel()], device=self.counts.device)

    def compute(self) -> dict[str, Tensor]:
        found, true, false, pixels = self.counts
        return {"defect_recall": found / true, "false_alarms_per_megapixel": false / (pixels / 1e6)}
