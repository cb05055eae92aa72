"""Losses on a tyre detector's logits, which are at stride 4, against masks at full size. All are N x layers x H x W."""

from torch import Tensor
from torch.nn import functional as F

from indzoo.defects import STRIDE, SURE_CELLS

_FAR_LOGIT = 1e4
_CLEARANCE = 7  # the side, in cells, of the square round a defect in which an alarm is not false


def score_loss(logits: Tensor, defects: Tensor) -> Tensor:
    """A finding is scored by its surest cells, so each layer's are taught: a speck counts as much as a long gap."""
    flawed = _cells(defects)
    clear = F.max_pool2d(flawed.float(), _CLEARANCE, 1, _CLEARANCE // 2) == 0
    return _surest_loss(*(own.flatten(0, 1).flatten(1) for own in (logits, flawed, clear)))


def mark_loss(logits: Tensor, missed: Tensor, false_alarms: Tensor) -> Tensor:
    """An inspector's box is loose and need not name the layer, so only its surest cells are held to the mark."""
    return _surest_loss(logits.flatten(1), _cells(missed).flatten(1), _cells(false_alarms).flatten(1))


def kind_loss(logits: Tensor, kinds: Tensor, defects: Tensor) -> Tensor:
    """From N x layers x kinds x H x W logits. Each flawed layer counts alike, however large its defect."""
    corners = slice(None), slice(None), slice(None, None, STRIDE), slice(None, None, STRIDE)
    errors = F.cross_entropy(logits.flatten(0, 1), kinds[corners].flatten(0, 1), reduction="none")
    flawed = defects[corners].flatten(0, 1).float()
    weights = flawed / flawed.sum((1, 2), keepdim=True).clamp_min(SURE_CELLS)
    return (errors * weights).sum() / weights.sum().clamp_min(1)


def _cells(masks: Tensor) -> Tensor:
    return F.max_pool2d(masks.float(), STRIDE, ceil_mode=True) > 0


def _surest_loss(logits: Tensor, to_raise: Tensor, to_lower: Tensor) -> Tensor:
    """In each row, the highest logits of either set of cells."""
    raised, lowered = (
        logits.masked_fill(~cells, -_FAR_LOGIT).topk(SURE_CELLS, dim=1).values for cells in (to_raise, to_lower)
    )
    return (F.softplus(-raised) * (raised > -_FAR_LOGIT) + F.softplus(lowered)).mean()
