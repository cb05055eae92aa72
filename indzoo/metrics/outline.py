"""Scores for edges, regions and widths."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import Metric

from indzoo.metrics.mean import MeanScore


class EdgeScores(Metric):
    """Accuracy, precision, recall and F1 of edge maps, at the one threshold with the best F1 on the whole set (ODS).

    Takes N x 1 x H x W probabilities and boolean edges, and pools the pixels of all images. With a `tolerance`, a
    pixel on either side counts as matched if the other side has one within that many pixels.
    """

    full_state_update = False
    LEVELS = 1000
    counts: Tensor

    def __init__(self, tolerance: int = 0) -> None:
        super().__init__()
        self.tolerance = tolerance
        self.add_state("counts", torch.zeros(3, self.LEVELS, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, probability: Tensor, edges: Tensor) -> None:
        if probability.shape != edges.shape:
            raise ValueError(f"The prediction is {[*probability.shape]} but the edges are {[*edges.shape]}.")
        levels = (probability.float() * self.LEVELS).clamp(0, self.LEVELS - 1).short()
        edges = edges.bool()
        groups = (levels.flatten(), levels[self._nearby(edges.short()) > 0], self._nearby(levels)[edges])
        self.counts += torch.stack([torch.bincount(group, minlength=self.LEVELS) for group in groups])

    def _nearby(self, values: Tensor) -> Tensor:
        """Returns the largest value within the tolerance of each pixel."""
        r = self.tolerance
        height, width = values.shape[-2:]
        padded = F.pad(values, (r, r, r, r))
        for y in range(2 * r + 1):
            for x in range(2 * r + 1):
                if (y - r) ** 2 + (x - r) ** 2 <= r * r:
                    values = values.maximum(padded[..., y : y + height, x : x + width])
        return values

    def compute(self) -> dict[str, Tensor]:
        claimed, right, found = self.counts.flip(1).cumsum(1).flip(1)  # at or above each threshold
        precision, recall = right / claimed.clamp_min(1), found / found[0].clamp_min(1)
        f1 = 2 * precision * recall / (precision + recall).clamp_min(1e-12)
        accuracy = 1 - (claimed - right + found[0] - found) / claimed[0]
        best = 1 + f1[1:].argmax()
        scores = {"accuracy": accuracy, "precision": precision, "recall": recall, "f1": f1}
        return {name: values[best] for name, values in scores.items()} | {"threshold": best / self.LEVELS}


class IoU(MeanScore):
    """Mean intersection over union of boolean NCHW masks. A frame that is empty on both sides is left out."""

    higher_is_better = True

    def update(self, masks: Tensor, truth: Tensor) -> None:
        shared, either = (masks & truth).flatten(1).sum(1), (masks | truth).flatten(1).sum(1)
        self.add((shared / either)[either > 0])


class WidthError(MeanScore):
    """Mean of |width - true width| / true width. Give a missed pool the width 0, which counts as an error of 1."""

    higher_is_better = False

    def update(self, widths: Tensor, truth: Tensor) -> None:
        self.add((widths - truth).abs() / truth)
