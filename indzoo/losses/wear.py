"""The losses of ToolWear."""

from torch import Tensor
from torch.nn import functional as F

_CROSS_ENTROPY_WEIGHT = 4.0


def land_loss(logits: Tensor, cover: Tensor) -> Tensor:
    """Returns cross-entropy plus Dice loss, taken a crop at a time so that narrow lands count as much as wide ones.

    Both are N x 1 x H x W. `cover` is the share of each pixel that is worn.
    """
    logits, cover = logits.float(), cover.float()
    marked, area = logits.sigmoid(), cover.sum((1, 2, 3))
    dice = 2 * (marked * cover).sum((1, 2, 3)) / (marked.sum((1, 2, 3)) + area + 1)
    cross_entropy = F.binary_cross_entropy_with_logits(logits, cover)
    return _CROSS_ENTROPY_WEIGHT * cross_entropy + ((1 - dice) * (area > 1)).mean()


def cutting_edge_loss(logits: Tensor, edge: Tensor) -> Tensor:
    """Returns cross-entropy in which the cutting edge weighs three times as much as the rest.

    `edge` is N x 1 x H x W: 1 at the cutting edge, 0 away from it, and -1 where the labels don't tell, which costs
    nothing. The logits may be coarser.
    """
    edge = F.interpolate(edge.float(), logits.shape[2:], mode="nearest-exact")
    weights = (edge >= 0) * (1 + 2 * edge)
    return F.binary_cross_entropy_with_logits(logits.float(), edge.clamp_min(0), weights)
