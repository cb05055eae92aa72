"""The loss of a line's segmenter: the right outline with no false alarm anywhere, and the right class."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.networks.precision import full_precision

IGNORE = -100  # cross-entropy's own `ignore_index`
_NEVER = -30.0  # a logit


class DefectSegmentationLoss(nn.Module):
    """A loss for small defects on large clean surfaces, called as cross-entropy is.

    It takes N x C x H x W logits and N x H x W class numbers, where 0 is good and -100 is unknown. Beside
    cross-entropy and Dice over pixels, it has the cross-entropy of each image's worst clean spot and of its best
    defective one: a part fails by one spot, which a mean over pixels would hardly notice.

    Args:
        pixel_weight: the weight of the pixels' cross-entropy between good and defective. Dice has 1.
        peak_weight: the weight of the two spots' cross-entropy.
        class_weight: the weight of the cross-entropy between the defects' classes, on defective pixels.
    """

    def __init__(self, pixel_weight: float = 4.0, peak_weight: float = 0.3, class_weight: float = 0.15) -> None:
        super().__init__()
        self.pixel_weight, self.peak_weight, self.class_weight = pixel_weight, peak_weight, class_weight

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        with full_precision(logits):
            good, classes = logits.float().split([1, logits.shape[1] - 1], 1)
            any_class = classes[:, 0] if classes.shape[1] == 1 else classes.logsumexp(1)
            defect = any_class - good[:, 0]
            truth, known = (target > 0).float(), (target != IGNORE).float()
            area = truth.sum((1, 2))

            entropy = F.binary_cross_entropy_with_logits(defect, truth, known)
            marked = defect.sigmoid() * known
            dice = 2 * (marked * truth).sum((1, 2)) / (marked.sum((1, 2)) + area + 1)

            spots = _block_means(defect)
            is_clean = ~_dilate(_block_means((target != 0).float()) > 0)
            false_alarm = F.softplus(_highest(spots, is_clean))
            miss = F.softplus(-_highest(spots, _block_means(truth) > 0))

            right_class = classes.gather(1, (target - 1).clamp_min(0)[:, None])[:, 0]
            naming = ((any_class - right_class) * truth).sum((1, 2)) / area.clamp_min(1)

            if_defective = 1 - dice + self.peak_weight * miss + self.class_weight * naming
            return self.pixel_weight * entropy + ((area > 0) * if_defective + self.peak_weight * false_alarm).mean()


def _block_means(maps: Tensor) -> Tensor:
    """Returns the means of 2x2 blocks of N x H x W. On one channel, this is several times faster than pooling."""
    height, width = maps.shape[1] // 2 * 2, maps.shape[2] // 2 * 2
    rows = maps[:, :height:2] + maps[:, 1:height:2]
    return (rows[:, :, :width:2] + rows[:, :, 1:width:2]) / 4


def _dilate(marked: Tensor) -> Tensor:
    """Returns N x H x W bool, grown by two cells each way. On one channel, this too is faster than pooling."""
    padded = F.pad(marked, (2, 2, 2, 2))
    rows = reduce(torch.logical_or, padded.unfold(1, 5, 1).unbind(3))
    return reduce(torch.logical_or, rows.unfold(2, 5, 1).unbind(3))


def _highest(maps: Tensor, where: Tensor) -> Tensor:
    return torch.where(where, maps, _NEVER).flatten(1).max(1).values
