"""The losses of the fast BeltCycleGAN. Masks are N x layers x H x W, and a detector's logits a quarter that size."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

from indzoo.defects import STRIDE, SURE_CELLS

_FAR_LOGIT = 1e4
_CLEARANCE = 7  # the side, in cells, of the square round a defect in which an alarm is not false


def smooth_l1_map(separated: Tensor, layers: Tensor) -> Tensor:
    """Returns each pixel's smooth L1 error."""
    return F.smooth_l1_loss(separated, layers, reduction="none", beta=0.05)


def layer_loss(
    separated: Tensor, layers: Tensor, defects: Tensor, pixel_loss: Callable[..., Tensor] = smooth_l1_map
) -> Tensor:
    """Returns the mean error of separated layers, with defects weighing five times as much as the rest.

    Defects are few, so plain error would be least with perfect cords painted over them.
    """
    return (pixel_loss(separated.float(), layers.float()) * (1 + 4 * defects.float())).mean()


def defect_map_loss(logits: Tensor, defects: Tensor) -> Tensor:
    """Returns the cross-entropy of each cell against the share of it that is defective."""
    shares = F.avg_pool2d(defects.float(), STRIDE, ceil_mode=True)
    return F.binary_cross_entropy_with_logits(logits.float(), shares)


def defect_score_loss(logits: Tensor, defects: Tensor) -> Tensor:
    """Returns the loss of each layer's surest cells, which score a finding. A speck counts as much as a long gap."""
    defective = _touched_cells(defects)
    clear = F.max_pool2d(defective.float(), _CLEARANCE, 1, _CLEARANCE // 2) == 0
    return _surest_cells_loss(_row_per_layer(logits), _row_per_layer(defective), _row_per_layer(clear))


def marked_box_loss(logits: Tensor, missed: Tensor, false_alarms: Tensor) -> Tensor:
    """Returns the loss of the surest cells in an inspector's boxes, which are loose and need not name the layer."""
    to_raise, to_lower = _touched_cells(missed), _touched_cells(false_alarms)
    return _surest_cells_loss(logits.flatten(1), to_raise.flatten(1), to_lower.flatten(1))


def defect_kind_loss(logits: Tensor, kinds: Tensor, defects: Tensor) -> Tensor:
    """Returns the cross-entropy of N x layers x kinds x h x w logits. Each defect counts alike, however large."""
    kinds = kinds[..., ::STRIDE, ::STRIDE].flatten(0, 1)
    defective = defects[..., ::STRIDE, ::STRIDE].flatten(0, 1).float()
    errors = F.cross_entropy(logits.float().flatten(0, 1), kinds, reduction="none")
    weights = defective / defective.sum((1, 2), keepdim=True).clamp_min(SURE_CELLS)
    return (errors * weights).sum() / weights.sum().clamp_min(1)


def _touched_cells(masks: Tensor) -> Tensor:
    return F.max_pool2d(masks.float(), STRIDE, ceil_mode=True) > 0


def _row_per_layer(maps: Tensor) -> Tensor:
    return maps.flatten(0, 1).flatten(1)


def _surest_cells_loss(logits: Tensor, to_raise: Tensor, to_lower: Tensor) -> Tensor:
    """Returns the loss of each row's highest logits among the cells to raise, and among those to lower."""
    raised = logits.float().masked_fill(~to_raise, -_FAR_LOGIT).topk(SURE_CELLS, dim=1).values
    lowered = logits.float().masked_fill(~to_lower, -_FAR_LOGIT).topk(SURE_CELLS, dim=1).values
    return (F.softplus(-raised) * (raised > -_FAR_LOGIT) + F.softplus(lowered)).mean()
