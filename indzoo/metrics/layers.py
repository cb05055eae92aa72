"""Scores for separated layers and the defects found in them."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import Metric

from indzoo.defects import KINDS, LAYERS, Defect
from indzoo.metrics.image import PairMetric


class Correlation(PairMetric):
    """Mean Pearson correlation of each image's channels with the true ones. A blank true channel is left out."""

    def score(self, output: Tensor, target: Tensor) -> Tensor:
        output, target = (images.flatten(2) - images.mean((2, 3))[..., None] for images in (output, target))
        return F.cosine_similarity(output, target, dim=2)[target.square().mean(2) > 1e-5]


class DefectScores(Metric):
    """The share of true defects that a box of the right layer touches, and the boxes a megapixel that touch none.

    A true defect is a connected part of a layer's mask. One that the image's or its ply's edge has cut down to under
    `smallest` pixels need not be found. Given the true kinds, it also scores those of the boxes that touch one.
    """

    full_state_update = False
    counts: Tensor

    def __init__(self, smallest: int = 100) -> None:
        super().__init__()
        self.smallest = smallest
        self.add_state("counts", torch.zeros(6, dtype=torch.long), dist_reduce_fx="sum")

    def update(
        self, defects: Sequence[Defect], masks: Tensor, layers: Sequence[str] = LAYERS, kinds: Tensor | None = None
    ) -> None:
        """Scores one image's defects. Its true masks, and their places in KINDS, are one HxW for each of `layers`."""
        found = true = false = named = rightly_named = 0
        for place, (layer, mask) in enumerate(zip(layers, masks.bool().cpu().numpy(), strict=True)):
            _, parts, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
            wanted = set(1 + np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] >= self.smallest))
            touched = set()
            for defect in (defect for defect in defects if defect.layer == layer):
                x0, y0, x1, y1 = defect.box
                box = slice(y0, y1), slice(x0, x1)
                touched |= set(parts[box][mask[box]])
                false += not mask[box].any()
                if kinds is not None and defect.kind and mask[box].any():
                    commonest = np.bincount(kinds[place][box].cpu().numpy()[mask[box]]).argmax()
                    named += 1
                    rightly_named += defect.kind == KINDS[commonest]
            found += len(wanted & touched)
            true += len(wanted)
        counts = [found, true, false, masks[0].numel(), named, rightly_named]
        self.counts += torch.tensor(counts, device=self.counts.device)

    def compute(self) -> dict[str, Tensor]:
        found, true, false, pixels, named, rightly_named = self.counts
        scores = {"defect_recall": found / true, "false_alarms_per_megapixel": false / (pixels / 1e6)}
        return scores | ({"right_kind": rightly_named / named} if named else {})
