"""The losses of a finder: the right outline with no false alarm anywhere, and the right kind."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

CLEAN, UNKNOWN = 0, -1
"""In a map of targets. A flaw's pixels hold its kind, counted from 1."""

_PIXEL_WEIGHT, _PEAK_WEIGHT, _KIND_WEIGHT = 4.0, 0.3, 0.3
_NEVER = -30.0  # a logit


def finding_loss(flaw: Tensor, targets: Tensor) -> Tensor:
    """From N x H/2 x W/2 logits and N x H x W targets.

    Cross-entropy and Dice over pixels, and cross-entropy of each crop's highest clean and flawed spot: a part fails
    by its one worst spot, which a mean over pixels would hardly notice.
    """
    flawed = F.avg_pool2d((targets > CLEAN).float(), 2)
    known = (F.avg_pool2d((targets == UNKNOWN).float(), 2) == 0).float()
    has_flaw = (flawed.amax((1, 2)) > 0).float()

    entropy = F.binary_cross_entropy_with_logits(flaw, flawed, known)
    marked = flaw.sigmoid() * known
    overlap = 2 * (marked * flawed).sum((1, 2)) / (marked.sum((1, 2)) + flawed.sum((1, 2)) + 1)

    spots = F.avg_pool2d(flaw, 2)
    near_flaw = F.max_pool2d(F.avg_pool2d(flawed + 1 - known, 2), 5, 1, 2) > 0
    false_alarm = F.softplus(spots.masked_fill(near_flaw, _NEVER).flatten(1).max(1).values)
    miss = F.softplus(-spots.masked_fill(F.avg_pool2d(flawed, 2) == 0, _NEVER).flatten(1).max(1).values)
    by_crop = has_flaw * (1 - overlap + _PEAK_WEIGHT * miss) + _PEAK_WEIGHT * false_alarm
    return _PIXEL_WEIGHT * entropy + by_crop.mean()


def naming_loss(kinds: Tensor, targets: Tensor, loss: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy) -> Tensor:
    """From N x kinds x H/8 x W/8 logits. `loss` gets each crop's flawed cells, so that all crops count alike."""
    total = 0 * kinds.sum()  # it has a gradient even where nothing is flawed
    for logits, wanted in zip(kinds.permute(0, 2, 3, 1), F.max_pool2d(targets.float(), 8).long(), strict=True):
        if (flawed := wanted > CLEAN).any():
            total = total + loss(logits[flawed], wanted[flawed] - 1)
    return _KIND_WEIGHT * total / len(kinds)
