"""Holistically-nested edge detection on VGG16."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.errors import InputError
from indzoo.networks.pixels import crop_like
from indzoo.networks.pretrained import timm_model

_VGG16 = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # the channels and convs of each group


class HED(nn.Module):
    """Gives edge logits at the input's size: N x 6 x H x W, five side outputs and then their fusion."""

    def __init__(self, width: float = 1.0, imagenet: bool = False) -> None:
        super().__init__()
        self.groups, self.sides = nn.ModuleList(), nn.ModuleList()
        inputs = 1
        for channels, convs in _VGG16:
            group, channels = nn.Sequential(), max(4, round(channels * width))
            for _ in range(convs):
                conv = nn.Conv2d(inputs, channels, 3, padding=1)
                nn.init.kaiming_normal_(conv.weight)  # with the default, the signal dies out over 13 plain convs
                group.extend([conv, nn.ReLU(inplace=True)])
                inputs = channels
            self.groups.append(group)
            self.sides.append(nn.Conv2d(channels, 1, 1))
        if imagenet:
            if width != 1:
                raise InputError("ImageNet's weights fit only the full VGG16. Use width=1.")
            vgg = timm_model("vgg16.tv_in1k", pretrained=True, in_chans=1).get_submodule("features")
            for weights, pretrained_weights in zip(self.groups.parameters(), vgg.parameters(), strict=True):
                weights.data.copy_(pretrained_weights)
        self.to(memory_format=torch.channels_last)

    def side_feeders(self) -> list[nn.Module]:
        """Returns the last conv of each group, which feeds its side output."""
        return [list(group.children())[-2] for group in self.groups]

    def forward(self, grey: Tensor) -> Tensor:
        x = ((grey - 0.45) / 0.225).to(next(self.parameters()).dtype)
        sides = []
        for depth, (group, side) in enumerate(zip(self.groups, self.sides, strict=True)):
            x = group(F.max_pool2d(x, 2, ceil_mode=True) if depth else x)
            # Enlarging by the stride and cropping keeps the maps aligned; stretching to the input's size would not.
            enlarged = F.interpolate(side(x).float(), scale_factor=2.0**depth, mode="bilinear")
            sides.append(crop_like(enlarged, grey))
        stacked = torch.cat(sides, 1)
        return torch.cat([stacked, stacked.sum(1, keepdim=True)], 1)
