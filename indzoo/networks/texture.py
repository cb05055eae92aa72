"""An ImageNet backbone read as a texture: the mean and spread of its feature maps at many depths."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.errors import InputError
from indzoo.networks.folding import fold_batch_norms
from indzoo.networks.pretrained import timm_model


class BlockOutputs(nn.ModuleList):
    """Gives every block's output from stride 8 on, of a MobileNet or EfficientNet up to its first at stride 32.

    The blocks beyond hold most of the weights, and know objects rather than surfaces.
    """

    def __init__(self, backbone: nn.Module) -> None:
        stem = nn.Sequential(backbone.get_submodule("conv_stem"), backbone.get_submodule("bn1"))
        stem.append(getattr(backbone, "act1", nn.Identity()))  # most have theirs inside the norm, but not GhostNet
        super().__init__([stem])
        stride, self.first = 2, 1
        for block in (block for stage in backbone.get_submodule("blocks").children() for block in stage.children()):
            self.append(block)
            stride *= max(m.stride[0] for m in block.modules() if isinstance(m, nn.Conv2d))
            if stride < 8:
                self.first += 1
            if stride == 32:
                break

    def forward(self, x: Tensor, stem_activation: bool = True) -> list[Tensor]:
        stem, *blocks = self
        conv, norm, activation = stem.children()
        outputs = [activation(norm(conv(x))) if stem_activation else norm(conv(x))]
        for block in blocks:
            outputs.append(block(outputs[-1]))
        return outputs[self.first :]


class TextureNet(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, backbone: str, pretrained: bool = False) -> None:
        super().__init__()
        body: Any = timm_model(backbone, pretrained)
        self.register_buffer("mean", torch.tensor(body.pretrained_cfg["mean"]).view(-1, 1, 1), persistent=False)
        self.register_buffer("spread", torch.tensor(body.pretrained_cfg["std"]).view(-1, 1, 1), persistent=False)
        if all(hasattr(body, part) for part in ("conv_stem", "bn1", "blocks")):
            self.body: nn.Module = BlockOutputs(body)
        else:
            self.body = timm_model(backbone, pretrained, features_only=True)
        try:
            with torch.no_grad():
                probe = torch.zeros(1, 3, 64, 64)
                fold_batch_norms(self.body.eval(), probe)
                self.feature_count = self.head_inputs = self.pool(self.maps(probe)).shape[1]
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"{backbone} does not take images of any size. Choose a convolutional network.") from error
        self.to(memory_format=torch.channels_last)
        self.train()

    def standardised(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.spread

    def maps(self, images: Tensor, stem_activation: bool = True) -> list[Tensor]:
        return self.body(images, stem_activation) if isinstance(self.body, BlockOutputs) else self.body(images)

    def pool(self, maps: list[Tensor]) -> Tensor:
        return torch.cat(texture_statistics(maps), 1)

    def evidence(self, maps: list[Tensor], features: Tensor, slopes: Tensor) -> Tensor:
        """Maps, as N x 1 x h x w, each place's share in a logit that has these `slopes` on the features.

        It is gradient times activation, with each map taken from its mean.
        """
        (means, log_spreads), (on_means, on_spreads) = features.chunk(2, 1), slopes.chunk(2, 1)
        on_squares = on_spreads * (-2 * log_spreads).exp()
        shares, start = [], 0
        for layer in _join_by_size(maps):
            channels = slice(start, start + layer.shape[1])
            start = channels.stop
            deviations = layer.flatten(2).mT - means[:, None, channels]
            share = deviations @ on_means[:, channels, None] + deviations.square() @ on_squares[:, channels, None]
            shares.append(share.view_as(layer[:, :1]))
        return torch.stack([F.interpolate(share, shares[0].shape[2:], mode="bilinear") for share in shares]).sum(0)


def _join_by_size(maps: list[Tensor]) -> Iterator[Tensor]:
    """Joins the maps of one size, as a few large operations beat many small ones."""
    return (torch.cat(list(alike), 1).float() for _, alike in groupby(maps, key=lambda layer: layer.shape[2:]))


def texture_statistics(maps: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Returns the mean and the log standard deviation of every channel."""
    means, variances = [], []
    for layer in _join_by_size(maps):
        mean = layer.mean((2, 3), keepdim=True)
        means.append(mean.flatten(1))
        variances.append((layer - mean).square().mean((2, 3)))  # several times faster than Tensor.var
    return torch.cat(means, 1), (torch.cat(variances, 1) + 1e-4).log() / 2
