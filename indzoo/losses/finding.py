"""The loss of a finder: the right outline, no false alarm anywhere, and the right kind."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CLEAN, UNKNOWN = 0, -1
"""In a map of targets. A flaw's pixels hold its kind, counted from 1."""

_PIXEL_WEIGHT, _PEAK_WEIGHT, _KIND_WEIGHT = 4.0, 0.3, 0.3
_NEVER = -30.0  # a logit


class FindingLoss(nn.Module):
    """Cross-entropy and Dice over pixels, and cross-entropy of each crop's highest clean and flawed spot.

    A part fails by its one worst spot, which a mean over pixels would hardly notice.
    """

    def forward(self, flaw: Tensor, kinds: Tensor, targets: Tensor) -> Tensor:
        """N x heads, from the `Maps` of a finder and N x H x W targets."""
        targets = targets[:, None]
        flawed = F.avg_pool2d((targets > CLEAN).float(), 2)
        known = (F.avg_pool2d((targets == UNKNOWN).float(), 2) == 0).float()
        has_flaw = (flawed.amax((2, 3)) > 0).float()

        entropy = F.binary_cross_entropy_with_logits(flaw, flawed.expand_as(flaw), known, reduction="none")
        marked = flaw.sigmoid() * known
        overlap = 2 * (marked * flawed).sum((2, 3)) / (marked.sum((2, 3)) + flawed.sum((2, 3)) + 1)
        outline = _PIXEL_WEIGHT * entropy.mean((2, 3)) + has_flaw * (1 - overlap)

        spots = F.avg_pool2d(flaw, 2)
        near_flaw = F.max_pool2d(F.avg_pool2d(flawed + 1 - known, 2), 5, 1, 2) > 0
        false_alarm = F.softplus(spots.masked_fill(near_flaw, _NEVER).flatten(2).max(2).values)
        miss = F.softplus(-spots.masked_fill(F.avg_pool2d(flawed, 2) == 0, _NEVER).flatten(2).max(2).values)

        names = F.max_pool2d(targets.float(), 8).long()
        named = (names > CLEAN).float()
        wanted = (names - 1).clamp_min(0)[:, None].expand(-1, kinds.shape[1], -1, -1, -1)
        misnamed = -torch.gather(kinds.log_softmax(2), 2, wanted)[:, :, 0]
        naming = (misnamed * named).sum((2, 3)) / named.sum((2, 3)).clamp_min(1)
        return outline + _PEAK_WEIGHT * (false_alarm + has_flaw * miss) + _KIND_WEIGHT * naming
