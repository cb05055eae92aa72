"""The loss of the fast PoolHED."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

from indzoo.networks.pool_net import PoolMaps, PoolNet

_NEAR = 8  # pixels from the outline, within which the distance itself is learnt
_WRONG, _RIGHT = 0.55, 0.8  # between these IoUs, the confidence that is taught rises from 0 to 1


def outline_loss(
    maps: PoolMaps, distance: Tensor, region_loss: Callable[..., Tensor] = F.binary_cross_entropy_with_logits
) -> Tensor:
    """Returns the sum of the terms for the outline's distance, the region, its overlap, the edge and the confidence.

    `distance` is the truth: N x 1 x H x W signed distances to the outline, positive inside.
    """
    distance = distance.float()
    maps = PoolMaps(maps.distance.float(), maps.edge.float(), maps.presence.float(), [s.float() for s in maps.sides])
    truth = F.interpolate(distance, maps.distance.shape[-2:], mode="bilinear")
    region = (distance > 0).float()
    has_pool = region.amax((1, 2, 3))

    # The logarithm keeps rewarding the last tenth of a pixel, and forgives where the arc hides the edge.
    near = (truth.abs() < _NEAR).float()
    near = near / near.sum((1, 2, 3), keepdim=True).clamp_min(1).sqrt()  # so that small pools count too
    precision = (((maps.distance - truth).abs() * 2).log1p() * near).sum() / near.sum().clamp_min(1)
    regions = [
        region_loss(logits, F.adaptive_avg_pool2d(region, (logits.shape[2], logits.shape[3])))
        for logits in (maps.distance / 2, *maps.sides)
    ]
    missed = (1 - _iou((maps.distance / 2).sigmoid(), (truth / 2).sigmoid())) * has_pool
    edge = F.binary_cross_entropy_with_logits(maps.edge, (1 - truth.abs() / PoolNet.STRIDE).clamp_min(0))

    # The confidence learns how good the network's own outline is, not just whether a pool is there.
    achieved = _iou((maps.distance.detach() > 0).float(), (truth > 0).float())
    deserved = ((achieved - _WRONG) / (_RIGHT - _WRONG)).clamp(0, 1)
    confidence = F.binary_cross_entropy_with_logits(maps.presence, deserved)
    return 0.7 * precision + 6 * regions[0] + 3 * sum(regions[1:]) + 2 * missed.mean() + 4 * edge + 2 * confidence


def _iou(first: Tensor, second: Tensor) -> Tensor:
    return first.minimum(second).sum((1, 2, 3)) / first.maximum(second).sum((1, 2, 3)).clamp_min(1)
