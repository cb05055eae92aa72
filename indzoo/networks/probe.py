"""What sets the pictures of each kind apart from good ones, solved in closed form from their labels alone.

A flaw that fills much of a picture shifts its mean features, even where no single spot stands out. Linear discriminant
analysis of that shift gives a coarse map of where a picture is most like its kind.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.networks.segmenter import Backbone

_SHRINKAGE = 0.02
_REACH = 3.0  # deviations from the highest patch of a typical good picture
_LOGITS = 1.3  # that one deviation is worth: about as much as a head's peaks vary among good parts
_NEVER = -1e3


def patches(features: list[Tensor]) -> Tensor:
    """The trunk's two coarser maps at stride 16, averaged over 48 pixels."""
    _, middle, coarse = features
    middle = F.avg_pool2d(middle.float(), 3, 2, 1)
    return F.avg_pool2d(torch.cat([middle, coarse], 1), 3, 1, 1, count_include_pad=False)


class Probe(nn.Module):
    """Until it is fitted, its map is zero."""

    weight: Tensor
    bias: Tensor
    gain: Tensor

    def __init__(self, kinds: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(max(1, kinds), sum(Backbone.widths[1:]), 1, 1))
        self.register_buffer("bias", torch.zeros(max(1, kinds)))
        self.register_buffer("gain", torch.tensor(0.0))

    def forward(self, patches: Tensor) -> Tensor:
        """N x 1 x H/16 x W/16 logits, none above 0: the map is so coarse that it would swell any outline."""
        deviations = F.conv2d(patches, self.weight, self.bias).amax(1, keepdim=True)
        return self.gain * (deviations.clamp(-_REACH, _REACH) - _REACH)

    def fit(self, pictures: Sequence[Tensor], kinds: Sequence[int], strength: float) -> None:
        """From each picture's places x features on the CPU, and its kind; 0 is good."""
        good = [own for own, kind in zip(pictures, kinds, strict=True) if not kind]
        if len(good) < 2 or len(good) == len(pictures):
            return
        places = torch.cat(good)
        centre, spread = torch.stack([own.mean(0) for own in good]).mean(0), places.std(0) + 1e-4
        covariance = torch.cov((places / spread).T) + _SHRINKAGE * torch.eye(len(spread))
        self.bias.fill_(_NEVER)
        for kind in set(kinds) - {0}:
            means = [own.mean(0) for own, its in zip(pictures, kinds, strict=True) if its == kind]
            direction = torch.linalg.solve(covariance, (torch.stack(means).mean(0) - centre) / spread) / spread
            peaks = torch.stack([(own @ direction).max() for own in good])
            deviation = peaks.std().maximum(0.25 * (places @ direction).std()) + 1e-9
            self.weight[kind - 1, :, 0, 0], self.bias[kind - 1] = direction / deviation, -peaks.mean() / deviation
        self.gain.fill_(_LOGITS * strength)
