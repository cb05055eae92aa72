"""A network that marks flaws pixel by pixel: a pretrained backbone under a small decoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.networks.folding import fold_batch_norms
from indzoo.networks.pixels import pixel_shuffle
from indzoo.networks.pretrained import packaged_tensors, timm_model

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"  # it pools over nothing, so tiles and crops match the whole image
_COARSE, _MIDDLE, _FINE = 48, 32, 16  # a decoder's channels at strides 16, 8 and 4


class Maps(NamedTuple):
    flaw: Tensor
    """N x maps x H/2 x W/2: logits that a pixel is flawed."""
    kinds: Tensor
    """N x kinds x H/8 x W/8: the logits of its kind, if it is."""


class Backbone(nn.Module):
    """Gives features at strides 4, 8 and 16 of grey or RGB images in [0, 1]."""

    widths = (32, 64, 96)

    def __init__(self, imagenet: bool = False) -> None:
        super().__init__()
        body = timm_model(BACKBONE, imagenet)
        self.stem = nn.Sequential(body.get_submodule("conv_stem"), body.get_submodule("bn1"))
        fine, middle, coarse, *_ = body.get_submodule("blocks").children()
        self.stages = nn.ModuleList([fine, middle, nn.Sequential(*list(coarse.children())[:5])])
        with torch.no_grad():
            fold_batch_norms(self.eval(), torch.zeros(1, 3, 32, 32))
        self.to(memory_format=torch.channels_last).train()

    def forward(self, images: Tensor) -> list[Tensor]:
        images = ((images - 0.45) / 0.225).expand(-1, 3, -1, -1)
        fine = self.stages[0](self.stem(images.contiguous(memory_format=torch.channels_last)))
        middle = self.stages[1](fine)
        coarse = self.stages[2](middle).float()
        # A few places get features a hundred times larger than the rest, which would drown them.
        return [fine, middle, coarse * torch.rsqrt(coarse.square().mean(1, keepdim=True) + 1)]


class Decoder(nn.Module):
    """A small decoder, from the coarsest features to the finest."""

    def __init__(self, maps: int = 1, kinds: int = 1) -> None:
        super().__init__()
        fine, middle, coarse = Backbone.widths
        self.read_coarse = nn.Conv2d(coarse, _COARSE, 1)
        self.near = nn.Conv2d(_COARSE, _COARSE, 3, padding=1)
        self.far = nn.Conv2d(_COARSE, _COARSE, 3, padding=2, dilation=2)
        self.to_middle = nn.Conv2d(_COARSE, _MIDDLE, 1)
        self.read_middle = nn.Conv2d(middle, _MIDDLE, 1)
        self.middle = nn.Conv2d(_MIDDLE, _MIDDLE, 3, padding=1)
        self.to_fine = nn.Conv2d(_MIDDLE, _FINE, 1)
        self.read_fine = nn.Conv2d(fine, _FINE, 1)
        self.flaw = nn.Conv2d(_FINE, 4 * maps, 3, padding=1)
        self.kinds = nn.Conv2d(_MIDDLE, kinds, 1)
        self.coarse_kinds = nn.Conv2d(coarse + _COARSE, kinds, 1)
        self.to(memory_format=torch.channels_last)

    def start_from(self, pretrained: Decoder) -> None:
        """Makes each of its maps mark what the pretrained decoder's one map marks. It knows no kinds yet."""
        with torch.no_grad():
            for name, parameter in self.named_parameters():
                taught = pretrained.get_parameter(name)
                if "kinds" in name:
                    parameter.zero_()
                else:
                    parameter.copy_(torch.cat([taught] * (len(parameter) // len(taught))))

    def forward(self, features: list[Tensor]) -> Maps:
        fine, middle, coarse = features
        x = F.relu(self.read_coarse(coarse))
        x = x + F.relu(self.near(x))
        x = x + F.relu(self.far(x))
        kinds = self.coarse_kinds(torch.cat([coarse, x], 1))
        x = F.relu(self.read_middle(middle) + _upsample(self.to_middle(x), middle))
        x = x + F.relu(self.middle(x))
        kinds = self.kinds(x) + _upsample(kinds, middle)
        x = F.relu(self.read_fine(fine) + _upsample(self.to_fine(x), fine))
        return Maps(pixel_shuffle(self.flaw(x), 2).float(), kinds.float())


def _upsample(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="nearest")


class Segmenter(nn.Module):
    """A backbone with one decoder. Pretrained, it marks any flaw, and `Decoder.start_from` adapts that to a job."""

    def __init__(self, kinds: int = 1, imagenet: bool = False) -> None:
        super().__init__()
        self.trunk, self.head = Backbone(imagenet), Decoder(kinds=kinds)

    def forward(self, images: Tensor) -> Maps:
        return self.head(self.trunk(images))


def pretrained_segmenter() -> Segmenter:
    """Returns the one in the package, which marks any flaw, frozen."""
    segmenter = Segmenter()
    segmenter.load_state_dict(packaged_tensors("segmenter"))
    return segmenter.requires_grad_(False)
