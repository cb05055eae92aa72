"""An ImageNet backbone read as a texture: the mean and spread of its feature maps at many depths."""

from itertools import groupby

import torch
from torch import Tensor, nn

from indzoo.errors import InputError
from indzoo.networks import runtime
from indzoo.networks.folding import fold_batch_norms
from indzoo.networks.pretrained import timm_model


class BlockOutputs(nn.ModuleList):
    """Every block's output from stride 8 on, of a MobileNet or EfficientNet cut after its first block at stride 32.

    The blocks beyond hold most of the weights, and know objects rather than surfaces.
    """

    def __init__(self, backbone: nn.Module) -> None:
        stem = nn.Sequential(backbone.get_submodule("conv_stem"), backbone.get_submodule("bn1"))
        super().__init__([stem])
        stride, self.first = 2, 1
        for block in (block for stage in backbone.get_submodule("blocks").children() for block in stage.children()):
            self.append(block)
            stride *= max(m.stride[0] for m in block.modules() if isinstance(m, nn.Conv2d))
            self.first += stride < 8
            if stride == 32:
                break

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = []
        for block in self:
            outputs.append(x := block(x))
        return outputs[self.first :]


class TextureNet(nn.Module):
    def __init__(self, backbone: str, pretrained: bool = False) -> None:
        super().__init__()
        body = timm_model(backbone, pretrained)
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

    def maps(self, images: Tensor) -> list[Tensor]:
        return runtime.run(self.body, images) if isinstance(self.body, BlockOutputs) else self.body(images)

    def pool(self, maps: list[Tensor]) -> Tensor:
        return torch.cat(texture_statistics(maps), 1)


def texture_statistics(maps: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The mean and the log standard deviation of every channel."""
    means, variances = [], []
    for _, alike in groupby(maps, key=lambda layer: layer.shape[2:]):  # a few large operations beat many small ones
        layer = torch.cat(list(alike), 1).float()
        mean = layer.mean((2, 3), keepdim=True)
        means.append(mean.flatten(1))
        variances.append((layer - mean).square().mean((2, 3)))  # several times faster than Tensor.var
    return torch.cat(means, 1), (torch.cat(variances, 1) + 1e-4).log() / 2
