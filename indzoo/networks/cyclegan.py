"""The original CycleGAN's networks, for grey images in [0, 1]."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.networks.pixels import crop_like, pad_to_multiple


class _InstanceNorm(nn.Module):
    """Instance norm that keeps channels-last. Group norm is the fastest forwards, but ten times slower backwards."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return F.group_norm(x, x.shape[1])
        return torch.cat([F.batch_norm(image, None, None, training=True) for image in x.split(1)])


def _initialise(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(module.weight, std=0.02)
            nn.init.zeros_(module.get_parameter("bias"))
    network.to(memory_format=torch.channels_last)


def _reflecting_conv(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect")


class _ConvToGrey(nn.Conv2d):
    """A reflected 7x7 conv to one channel, computed for 4x4 pixels at a time: vector units idle on a single output."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, 1, 7)

    def forward(self, x: Tensor) -> Tensor:
        shifted = [F.pad(self.weight, (left, 3 - left, top, 3 - top)) for top in range(4) for left in range(4)]
        blocks = F.conv2d(F.pad(x, (3, 3, 3, 3), "reflect"), torch.cat(shifted), stride=4)
        return F.pixel_shuffle(blocks, 4) + self.get_parameter("bias")


class ResnetGenerator(nn.Module):
    def __init__(self, width: int = 64, blocks: int = 6) -> None:
        super().__init__()
        self.down = nn.Sequential(_reflecting_conv(1, width, 7), _InstanceNorm(), nn.ReLU(True))
        self.up = nn.Sequential()
        for channels in (width, 2 * width):
            self.down.extend([nn.Conv2d(channels, 2 * channels, 3, 2, 1), _InstanceNorm(), nn.ReLU(True)])
        deep = 4 * width
        self.blocks = nn.ModuleList(
            nn.Sequential(
                _reflecting_conv(deep, deep, 3),
                _InstanceNorm(),
                nn.ReLU(True),
                _reflecting_conv(deep, deep, 3),
                _InstanceNorm(),
            )
            for _ in range(blocks)
        )
        for channels in (2 * width, width):
            self.up.extend([nn.ConvTranspose2d(2 * channels, channels, 3, 2, 1, 1), _InstanceNorm(), nn.ReLU(True)])
        self.up.append(_ConvToGrey(width))
        _initialise(self)

    def forward(self, images: Tensor) -> Tensor:
        x = self.down(pad_to_multiple(images * 2 - 1, 8).to(next(self.parameters()).dtype))
        for block in self.blocks:
            x = x + block(x)
        return (crop_like(self.up(x), images).float().tanh() + 1) / 2


class PatchGAN(nn.Module):
    """A discriminator that gives one score for each 70x70 patch."""

    def __init__(self, channels: int = 1, width: int = 64) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(channels, width, 4, 2, 1), nn.LeakyReLU(0.2, True))
        for inputs, stride in ((width, 2), (2 * width, 2), (4 * width, 1)):
            self.layers.extend([nn.Conv2d(inputs, 2 * inputs, 4, stride, 1), _InstanceNorm(), nn.LeakyReLU(0.2, True)])
        self.layers.append(nn.Conv2d(8 * width, 1, 4, 1, 1))
        _initialise(self)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images * 2 - 1)


def frozen(network: nn.Module, images: Tensor) -> Tensor:
    """Returns `network(images)`, with a gradient for the images but none for the network's weights."""
    weights = {name: weight.detach() for name, weight in network.named_parameters()}
    return torch.func.functional_call(network, weights, (images,))


class ImageHistory:
    """Shows a discriminator a mix of new and earlier generated images, so that it doesn't chase only the latest."""

    def __init__(self, size: int = 50) -> None:
        self.size = size
        self.images: list[Tensor] = []

    @torch.compiler.disable  # its list and its seed change at every step, and each would be compiled anew
    def exchange(self, images: Tensor, seed: int) -> Tensor:
        """Returns each image or, half the time once the history is full, an earlier one whose place it takes."""
        places = torch.randint(2 * max(1, self.size), (len(images),), generator=torch.Generator().manual_seed(seed))
        shown = list(images.detach())
        self.images = [image for image in self.images if image.shape == images.shape[1:]]
        for number, place in enumerate(places.tolist()):
            if len(self.images) < self.size:
                self.images.append(shown[number].clone())
            elif place < self.size:
                earlier = self.images[place].to(images.device)
                self.images[place] = shown[number].clone()
                shown[number] = earlier
        return torch.stack(shown)
