"""What a user would run instead: each paper's network written plainly, for eager float32."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


class PlainToolSR(nn.Module):
    def __init__(self, d: int = 168, s: int = 36, m: int = 3) -> None:
        super().__init__()

        def conv(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
            return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.PReLU(outputs))

        self.head = nn.Sequential(conv(1, d, 3), conv(d, s, 1))
        self.blocks = nn.ModuleList(nn.Sequential(conv(s, s, 3), conv(s, s, 3)) for _ in range(m))
        self.tail = nn.Sequential(conv(s, d, 1), nn.ConvTranspose2d(d, 1, 9, stride=3, padding=3))

    def forward(self, image: Tensor) -> Tensor:
        x = self.head(image)
        for block in self.blocks:
            x = x + block(x)
        return self.tail(x) + F.interpolate(image, scale_factor=3, mode="bicubic")


class IMDN(nn.Module):
    """IMDN at x3, after Hui et al. (ACM Multimedia 2019): the usual light network for super-resolution."""

    def __init__(self, width: int = 64, blocks: int = 6) -> None:
        super().__init__()
        self.head = nn.Conv2d(1, width, 3, padding=1)
        self.blocks = nn.ModuleList(_Distilling(width) for _ in range(blocks))
        self.fuse = nn.Sequential(
            nn.Conv2d(blocks * width, width, 1), nn.LeakyReLU(0.05), nn.Conv2d(width, width, 3, padding=1)
        )
        self.tail = nn.Sequential(nn.Conv2d(width, 9, 3, padding=1), nn.PixelShuffle(3))

    def forward(self, image: Tensor) -> Tensor:
        maps = [self.head(image)]
        for block in self.blocks:
            maps.append(block(maps[-1]))
        return self.tail(self.fuse(torch.cat(maps[1:], 1)) + maps[0])


class _Distilling(nn.Module):
    """Each conv sets a quarter of its channels aside, and passes the rest on."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kept, rest = width // 4, width - width // 4
        self.convs = nn.ModuleList(nn.Conv2d(inputs, width, 3, padding=1) for inputs in (width, rest, rest))
        self.last, self.fuse = nn.Conv2d(rest, self.kept, 3, padding=1), nn.Conv2d(width, width, 1)
        self.attention = nn.Sequential(nn.Conv2d(width, 4, 1), nn.ReLU(), nn.Conv2d(4, width, 1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        rest, kept = x, []
        for conv in self.convs:
            maps = F.leaky_relu(conv(rest), 0.05, inplace=True)
            kept.append(maps[:, : self.kept])
            rest = maps[:, self.kept :]
        maps = torch.cat([*kept, self.last(rest)], 1)
        mean = maps.mean((2, 3), keepdim=True)
        contrast = (maps - mean).square().mean((2, 3), keepdim=True).sqrt()
        return x + self.fuse(maps * self.attention(mean + contrast))


class PlainHED(nn.Module):
    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        self.groups, self.sides, inputs = nn.ModuleList(), nn.ModuleList(), 1
        for channels, convs in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
            group, channels = nn.Sequential(*([nn.MaxPool2d(2)] if self.groups else [])), round(channels * width)
            for _ in range(convs):
                group.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU(inplace=True)])
                inputs = channels
            self.groups.append(group)
            self.sides.append(nn.Conv2d(channels, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        x, sides = image, []
        for group, side in zip(self.groups, self.sides, strict=True):
            x = group(x)
            sides.append(F.interpolate(side(x), image.shape[-2:], mode="bilinear"))
        return torch.cat([*sides, sum(sides)], 1)


class PlainCycleGenerator(nn.Module):
    def __init__(self, blocks: int = 6, width: int = 64) -> None:
        super().__init__()

        def normed(conv: nn.Module) -> list[nn.Module]:
            return [conv, nn.InstanceNorm2d(conv.out_channels), nn.ReLU(inplace=True)]

        def reflected(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect")

        middle, deep = 2 * width, 4 * width
        down = [reflected(1, width, 7), nn.Conv2d(width, middle, 3, 2, 1), nn.Conv2d(middle, deep, 3, 2, 1)]
        up = [nn.ConvTranspose2d(deep, middle, 3, 2, 1, 1), nn.ConvTranspose2d(middle, width, 3, 2, 1, 1)]
        self.down = nn.Sequential(*(layer for conv in down for layer in normed(conv)))
        self.blocks = nn.ModuleList(
            nn.Sequential(*normed(reflected(deep, deep, 3)), *normed(reflected(deep, deep, 3))[:2])
            for _ in range(blocks)
        )
        self.up = nn.Sequential(*(layer for conv in up for layer in normed(conv)), reflected(width, 1, 7), nn.Tanh())

    def forward(self, image: Tensor) -> Tensor:
        x = self.down(image)
        for block in self.blocks:
            x = x + block(x)
        return self.up(x)


def plain_patchgan(width: int = 64) -> nn.Sequential:
    layers = nn.Sequential(nn.Conv2d(1, width, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True))
    for inputs, stride in ((width, 2), (2 * width, 2), (4 * width, 1)):
        layers.extend([nn.Conv2d(inputs, 2 * inputs, 4, stride, 1), nn.InstanceNorm2d(2 * inputs), layers[1]])
    return layers.append(nn.Conv2d(8 * width, 1, 4, 1, 1))


def directional_filters(scan: np.ndarray, leans: list[float]) -> list[np.ndarray]:
    """Cuts a wedge of the log image's spectrum round each layer's normal. `leans` are radians from the vertical."""
    logs = np.log(scan / 255 + 0.01)
    spectrum = np.fft.fft2(logs - logs.mean())
    down, across = np.fft.fftfreq(scan.shape[0])[:, None], np.fft.fftfreq(scan.shape[1])
    offsets = np.abs([(np.arctan2(down, across) - lean + np.pi / 2) % np.pi - np.pi / 2 for lean in leans])
    cords = 1 - np.exp(-((np.hypot(down, across) * 30) ** 4))  # slower changes are tread and shading
    wedges = (offsets == offsets.min(0)) * np.exp(-((offsets / np.radians(15)) ** 4)) * cords
    parts = [np.fft.ifft2(spectrum * wedge).real for wedge in wedges]
    return [(0.7 + 0.5 * part).clip(0, 1).astype(np.float32) for part in parts]
