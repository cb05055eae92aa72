"""A network that marks flaws pixel by pixel: a frozen trunk under several small heads.

Each head learns without one fold of the images. So every training image can be scored by a head that never saw it,
which is how limits are set without holding any of a user's few images back. New images get the mean of all heads.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.networks.folding import fold_batch_norms
from indzoo.networks.pretrained import timm_model

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"  # it pools over nothing, so tiles and crops match the whole image
_WIDE, _NARROW = 32, 16


class Maps(NamedTuple):
    flaw: Tensor
    """N x heads x H/2 x W/2: the logit that a pixel is flawed."""
    kinds: Tensor
    """N x heads x kinds x H/8 x W/8: the logits of its kind, if it is."""


class Trunk(nn.Module):
    """Features at strides 4, 8 and 16 of images in [0, 1], whose sides are multiples of 16."""

    widths = (32, 64, 96)

    def __init__(self, imagenet: bool = False) -> None:
        """With `imagenet` it is ready to be pretrained. Without, it is frozen and waits for pretrained weights."""
        super().__init__()
        body = timm_model(BACKBONE, imagenet)
        self.stem = nn.Sequential(body.get_submodule("conv_stem"), body.get_submodule("bn1"))
        self.stages = nn.ModuleList(list(body.get_submodule("blocks").children())[:3])
        self.to(memory_format=torch.channels_last)
        if not imagenet:
            self.freeze()

    def freeze(self) -> None:
        with torch.no_grad():
            fold_batch_norms(self.eval(), torch.zeros(1, 3, 32, 32, device=next(self.parameters()).device))
        self.requires_grad_(False).to(memory_format=torch.channels_last).train()

    def forward(self, images: Tensor) -> list[Tensor]:
        images = ((images - 0.45) / 0.225).expand(-1, 3, -1, -1)
        x = self.stem(images.contiguous(memory_format=torch.channels_last))
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features


class Heads(nn.Module):
    """`count` small decoders that share no weight, run side by side as grouped convolutions."""

    def __init__(self, count: int, kinds: int) -> None:
        super().__init__()
        self.count = count
        wide, narrow = count * _WIDE, count * _NARROW
        self.read_fine = nn.Conv2d(Trunk.widths[0], narrow, 1)
        self.read_middle = nn.Conv2d(Trunk.widths[1], wide, 1)
        self.read_coarse = nn.Conv2d(Trunk.widths[2], wide, 1)
        self.coarse = nn.Conv2d(wide, wide, 3, padding=1, groups=count)
        self.middle = nn.Conv2d(wide, wide, 3, padding=1, groups=count)
        self.narrowing = nn.Conv2d(wide, narrow, 1, groups=count)
        self.flaw = nn.Conv2d(narrow, count * 4, 3, padding=1, groups=count)
        self.kinds = nn.Conv2d(wide, count * kinds, 1, groups=count)
        self.coarse_kinds = nn.Conv2d(Trunk.widths[2], count * kinds, 1)
        self.to(memory_format=torch.channels_last)

    def start_from(self, teacher: "Heads") -> None:
        """Makes every head find what the single head of `teacher` finds, and know no kinds."""
        with torch.no_grad():
            for name, parameter in self.named_parameters():
                if "kinds" in name:
                    parameter.zero_()
                else:
                    parameter.copy_(torch.cat([teacher.get_parameter(name)] * self.count))

    def forward(self, features: list[Tensor]) -> Maps:
        fine, middle, coarse = features
        x = F.relu(self.read_coarse(coarse))
        x = x + F.relu(self.coarse(x))
        x = F.relu(self.read_middle(middle) + _doubled(x))
        x = x + F.relu(self.middle(x))
        kinds = self.kinds(x) + _doubled(self.coarse_kinds(coarse))
        x = F.relu(self.read_fine(fine) + _doubled(self.narrowing(x)))
        return Maps(F.pixel_shuffle(self.flaw(x), 2).float(), kinds.unflatten(1, (self.count, -1)).float())


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="nearest")


class Finder(nn.Module):
    """A pretrained trunk with its one head, which marks any flaw. `Heads.start_from` adapts that to a job."""

    def __init__(self, kinds: int = 1, imagenet: bool = False) -> None:
        super().__init__()
        self.trunk = Trunk(imagenet)
        self.head = Heads(1, kinds).requires_grad_(imagenet)

    def forward(self, images: Tensor) -> Maps:
        return self.head(self.trunk(images))
