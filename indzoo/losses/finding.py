"""The losses of a finder: the right outline with no false alarm anywhere, and the right kind."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from indzoo.lesson import CLEAN, UNKNOWN

_PIXEL_WEIGHT, _PEAK_WEIGHT, _KIND_WEIGHT = 4.0, 0.3, 0.3
_NEVER = -30.0  # a logit


class Aims(NamedTuple):
    """N x H x W targets in the forms that a loss takes. They are worked out once for all heads."""

    flawed: Tensor
    """N x H/2 x W/2: the share of each cell that is flawed."""
    known: Tensor
    """The same size: 1, or 0 where nothing is known."""
    flawed_spots: Tensor
    """N x H/4 x W/4 bool."""
    clean_spots: Tensor
    """The same size: well away from anything else."""
    kinds: Tensor
    """N x H/8 x W/8 integers."""

    @classmethod
    def of(cls, targets: Tensor) -> Aims:
        flawed, unknown = _block_sums((targets > CLEAN).float()) / 4, _block_sums((targets == UNKNOWN).float())
        near = F.max_pool2d(_block_sums(flawed + unknown), 5, 1, 2)
        kinds = targets.unflatten(1, (-1, 8)).amax(2).unflatten(2, (-1, 8)).amax(3).long()
        return cls(flawed, (unknown == 0).float(), _block_sums(flawed) > 0, near == 0, kinds)

    def of_crops(self, chosen: Tensor) -> Aims:
        return Aims(*(own.index_select(0, chosen) for own in self))


def _block_sums(x: Tensor) -> Tensor:
    """Of 2x2 blocks. On one channel, this is several times faster than pooling."""
    rows = x[:, ::2] + x[:, 1::2]
    return rows[:, :, ::2] + rows[:, :, 1::2]


def finding_loss(flaw: Tensor, aims: Aims) -> Tensor:
    """From N x H/2 x W/2 logits.

    Cross-entropy and Dice over pixels, and cross-entropy of each crop's highest clean and flawed spot: a part fails
    by its one worst spot, which a mean over pixels would hardly notice.
    """
    entropy = F.binary_cross_entropy_with_logits(flaw, aims.flawed, aims.known)
    marked, area = flaw.sigmoid() * aims.known, aims.flawed.sum((1, 2))
    overlap = 2 * (marked * aims.flawed).sum((1, 2)) / (marked.sum((1, 2)) + area + 1)

    spots = F.avg_pool2d(flaw, 2)
    false_alarm = F.softplus(spots.where(aims.clean_spots, _NEVER).flatten(1).max(1).values)
    miss = F.softplus(-spots.where(aims.flawed_spots, _NEVER).flatten(1).max(1).values)
    by_crop = (area > 0) * (1 - overlap + _PEAK_WEIGHT * miss) + _PEAK_WEIGHT * false_alarm
    return _PIXEL_WEIGHT * entropy + by_crop.mean()


def naming_loss(kinds: Tensor, aims: Aims, loss: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy) -> Tensor:
    """From N x kinds x H/8 x W/8 logits. `loss` gets each crop's flawed cells, so that all crops count alike."""
    flawed = aims.kinds > CLEAN
    counts, logits = flawed.sum((1, 2)).tolist(), kinds.permute(0, 2, 3, 1)[flawed]
    total = 0 * logits.sum()  # it has a gradient even where nothing is flawed
    for own, wanted in zip(logits.split(counts), (aims.kinds[flawed] - 1).split(counts), strict=True):
        if len(wanted):
            total = total + loss(own, wanted)
    return _KIND_WEIGHT * total / len(kinds)
