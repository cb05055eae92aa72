"""ToolSR's networks. Each predicts the detail that bicubic enlargement misses."""

import math
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.camera.noise import noise_level
from indzoo.networks.pixels import enlarge, luma


class DetailNet(nn.Module):
    """Enlarges grey or RGB images. `reach` is how many input pixels away an output pixel can be influenced from."""

    reads_noise = False

    def __init__(self, scale: int, reach: int) -> None:
        super().__init__()
        self.scale, self.reach = scale, reach

    def detail(self, grey: Tensor, noise: Tensor | None) -> Tensor:
        """Returns the N x scale² x H x W detail that is added to the bicubic enlargement."""
        raise NotImplementedError

    def forward(self, images: Tensor, noise: Tensor | None = None) -> Tensor:
        """Enlarges the images. Parts of larger ones come with the `noise_level` of each whole."""
        return enlarge(images, self.scale, self.detail(luma(images), noise))


class _PReLU(nn.PReLU):
    """PReLU in the forms that a CPU vectorises: over whole rows, and with a gradient from plain ReLU."""

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # ONNX Runtime keeps its fast layout through convs, but not through PReLU
            slopes = self.weight.view(-1, 1, 1, 1)
            return F.conv2d(x, slopes, groups=len(slopes)) + F.conv2d(x.relu(), 1 - slopes, groups=len(slopes))
        if not x.is_cpu or torch.compiler.is_compiling():
            return super().forward(x)
        batch, channels, height, width = x.shape
        rows, slopes = x.permute(0, 2, 3, 1).reshape(-1, width * channels), self.weight.repeat(width)
        if x.requires_grad:
            rows = torch.addcmul(rows, (1 - slopes).to(x.dtype), (-rows).relu_())
        else:
            rows = F.prelu(rows, slopes)
        return rows.view(batch, height, width, channels).permute(0, 3, 1, 2)


def _conv_prelu(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), _PReLU(outputs))


class SubPixelDeconv(nn.ConvTranspose2d):
    """A 9x9 transposed conv to one channel, computed as the equal small conv. A pixel shuffle completes it."""

    def __init__(self, channels: int, scale: int) -> None:
        super().__init__(channels, 1, 9, stride=scale, padding=(10 - scale) // 2, output_padding=(scale + 1) % 2)
        self.reach = math.ceil(int(self.padding[0]) / scale)

    def forward(self, features: Tensor, output_size: list[int] | None = None) -> Tensor:
        scale, taps = self.stride[0], 2 * self.reach + 1
        before = self.reach * scale - int(self.padding[0])
        after = taps * scale - 9 - before
        kernel = F.pad(self.weight, (before, after, before, after))
        kernel = F.pixel_unshuffle(kernel, scale).transpose(0, 1).flip(2, 3)
        assert self.bias is not None
        return F.conv2d(features, kernel, self.bias.expand(scale**2), padding=self.reach)


class ResidualSRNet(DetailNet):
    """The paper's network: extract, shrink, residual blocks, expand, transposed conv."""

    def __init__(self, scale: int = 3, features: int = 168, shrunk: int = 36, blocks: int = 3) -> None:
        deconv = SubPixelDeconv(features, scale)
        super().__init__(scale, reach=1 + 2 * blocks + deconv.reach)
        self.extract = _conv_prelu(1, features, 3)
        self.shrink = _conv_prelu(features, shrunk, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(_conv_prelu(shrunk, shrunk, 3), _conv_prelu(shrunk, shrunk, 3)) for _ in range(blocks)
        )
        self.expand = _conv_prelu(shrunk, features, 1)
        self.deconv = deconv
        nn.init.normal_(deconv.weight, std=1e-3)  # start at bicubic
        nn.init.zeros_(deconv.get_parameter("bias"))
        self.to(memory_format=torch.channels_last)

    def detail(self, grey: Tensor, noise: Tensor | None) -> Tensor:
        x = self.shrink(self.extract(((grey - 0.5) * 4).to(self.deconv.weight.dtype)))
        for block in self.blocks:
            x = x + block(x)
        return self.deconv(self.expand(x)) / 4


class PlainSRNet(DetailNet):
    """A plain stack of 3x3 convs, narrow enough to stay in cache, on the high-passed image.

    It never sees the absolute grey level, so lighting can't mislead it and bfloat16 has digits to spare. With `hints`
    it is told two things more: how noisy the whole picture is, and where highlights come near to clipping.
    """

    GAIN = 8  # brings fine texture to about unit size
    USUAL_NOISE, MOST_NOISE = 3 / 255, 24 / 255
    HIGHLIGHT = 0.75

    def __init__(self, scale: int = 3, features: int = 32, layers: int = 6, hints: bool = True) -> None:
        super().__init__(scale, reach=layers + 4)
        self.reads_noise = hints
        widths = [3 if hints else 1, *[features] * (layers + 1)]
        self.convs = nn.ModuleList(nn.Conv2d(inputs, features, 3, padding=1) for inputs in widths[:-1])
        self.head = nn.Conv2d(features, scale**2, 3, padding=1)
        with torch.no_grad():
            # Starting near the identity trains as well as skip connections do, and costs nothing afterwards.
            for conv in self.convs[1:]:
                weight = conv.get_parameter("weight")
                weight.mul_(0.5).add_(nn.init.dirac_(torch.empty_like(weight)))
            for conv in (*self.convs, self.head):
                conv.get_parameter("bias").zero_()
            self.head.weight.mul_(0.1)
            self.convs[0].get_parameter("weight")[:, 1:].zero_()
        self.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def start_from(self, other: PlainSRNet) -> None:
        """Takes on the weights of a network as wide and deep, which may have another scale and no hints."""
        for target, source in zip(self.convs.parameters(), other.convs.parameters(), strict=True):
            shared = tuple(slice(side) for side in source.shape)  # the hints' channels may be new
            target.zero_()
            target[shared] = source
        for target, source in zip(self.head.parameters(), other.head.parameters(), strict=True):
            phases = source.reshape(other.scale**2, -1).T.reshape(1, -1, other.scale, other.scale)
            phases = F.interpolate(phases, (self.scale, self.scale), mode="bicubic")
            target.copy_(phases.reshape(-1, self.scale**2).T.reshape(target.shape))

    def _with_hints(self, fine: Tensor, grey: Tensor, noise: Tensor | None) -> Tensor:
        noise = noise_level(grey[:, 0]) if noise is None else noise
        noisiness = (noise.float().clamp(max=self.MOST_NOISE) / self.USUAL_NOISE).sqrt() - 1
        highlights = (grey - self.HIGHLIGHT).relu() * self.GAIN
        planes = [fine, noisiness.view(-1, 1, 1, 1).expand_as(grey), highlights]
        return torch.stack([plane[:, 0] for plane in planes], -1).permute(0, 3, 1, 2)  # channels last

    def detail(self, grey: Tensor, noise: Tensor | None) -> Tensor:
        padded = F.pad(grey, (2, 2, 2, 2), mode="replicate")
        # A 5x5 mean from shifted sums, which is much faster than pooling a single channel.
        rows = reduce(torch.add, (padded.narrow(2, shift, grey.shape[2]) for shift in range(5)))
        local_mean = reduce(torch.add, (rows.narrow(3, shift, grey.shape[3]) for shift in range(5))) / 25
        x = (grey - local_mean) * self.GAIN
        x = (self._with_hints(x, grey, noise) if self.reads_noise else x).to(self.head.weight.dtype)
        for conv in self.convs:
            x = conv(x).relu_()
        return self.head(x) / self.GAIN
