"""What a user would run instead: each paper's network written plainly, for eager float32."""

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


class PlainHED(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.groups, self.sides, inputs = nn.ModuleList(), nn.ModuleList(), 1
        for channels, convs in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
            group = nn.Sequential(*([nn.MaxPool2d(2)] if self.groups else []))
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
