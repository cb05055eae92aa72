"""A small U-shaped network that learns a pool's region and edge together."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.networks.precision import full_precision


class PoolMaps(NamedTuple):
    distance: Tensor
    """Signed distance to the outline in input pixels, positive inside, at stride 4. Its zeros are sub-pixel."""
    edge: Tensor
    """Edge logits at stride 4."""
    presence: Tensor
    """The logit that there is a pool, and that this is its outline."""
    sides: list[Tensor]
    """Region logits at the coarser strides, the finest last. Outside training, only that one."""


class PoolNet(nn.Module):
    """Takes grey images whose sides are multiples of 64. Nothing runs finer than stride 4, which makes it fast."""

    STRIDE = 4

    def __init__(self, width: int = 48, batch_norm: bool = True) -> None:
        super().__init__()

        def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
            # Even kernels centre each output on the pixels that it stands for, as bilinear enlargement assumes.
            layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride) // 2, bias=not batch_norm)
            return nn.Sequential(layer, nn.BatchNorm2d(outputs) if batch_norm else nn.Identity(), nn.ReLU(inplace=True))

        widths = [width * share // 3 for share in (3, 4, 6, 8, 8)]
        self.stem = nn.Sequential(conv(1, width, 8, self.STRIDE), conv(width, width))
        self.down = nn.ModuleList(
            nn.Sequential(conv(finer, coarser, 2, 2), conv(coarser, coarser), conv(coarser, coarser))
            for finer, coarser in pairwise(widths)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarser, finer, 1) for finer, coarser in pairwise(widths))
        self.up = nn.ModuleList(
            nn.Sequential(conv(channels, channels), conv(channels, channels)) for channels in widths[:-1]
        )
        self.sides = nn.ModuleList(nn.Conv2d(channels, 1, 1) for channels in widths[1:])
        self.head = nn.Conv2d(width, 2, 1)
        self.presence = nn.Linear(widths[-1], 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, grey: Tensor) -> PoolMaps:
        # The root lifts the dark pool out from under the arc, and standardising removes the camera's gain.
        x = (grey.float().clamp_min(0) + 0.01).sqrt()
        x = x - x.mean((2, 3), keepdim=True)
        x = x * (x.square().mean((2, 3), keepdim=True) + 1e-3).rsqrt()
        skips = [self.stem(x.to(self.head.weight.dtype))]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        x = skips.pop()
        presence = self.presence(x.amax((2, 3)))[:, 0].float()
        sides = []
        for depth in reversed(range(len(skips))):
            if self.training or depth == 0:
                sides.append(self.sides[depth](x).float())
            x = self.up[depth](skips[depth] + _upsample(self.narrow[depth](x)))
        with full_precision(x):
            maps = F.conv2d(x.float(), self.head.weight.float(), self.head.get_parameter("bias").float())
        return PoolMaps(maps[:, :1] * self.STRIDE, maps[:, 1:], presence, sides)


def _upsample(x: Tensor) -> Tensor:
    with full_precision(x):  # CUDA's autocast would widen this to float32
        return F.interpolate(x, scale_factor=2.0, mode="bilinear")
