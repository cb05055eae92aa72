"""The networks that the papers compare themselves with, in the shapes that indzoo's models take."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    nn.init.kaiming_normal_(conv.weight)
    nn.init.zeros_(conv.bias)
    return conv


class Enlarger(nn.Sequential):
    """Enlarges grey images x3. SRCNN and VDSR start from bicubic, and only VDSR adds it to its output."""

    reach = 12

    def __init__(self, *layers: nn.Module, from_bicubic: bool, residual: bool = False) -> None:
        super().__init__(*layers)
        self.from_bicubic, self.residual = from_bicubic, residual
        nn.init.normal_(layers[-1].weight, std=1e-3)
        nn.init.zeros_(layers[-1].bias)
        self.to(memory_format=torch.channels_last)

    def forward(self, grey: Tensor) -> Tensor:
        x = (F.interpolate(grey, scale_factor=3, mode="bicubic") if self.from_bicubic else grey) - 0.5
        return super().forward(x).float() + (x if self.residual else 0) + 0.5


def srcnn() -> Enlarger:
    return Enlarger(_conv(1, 64, 9), nn.ReLU(), _conv(64, 32, 5), nn.ReLU(), _conv(32, 1, 5), from_bicubic=True)


def fsrcnn() -> Enlarger:
    shapes = [(1, 56, 5), (56, 12, 1), *[(12, 12, 3)] * 4, (12, 56, 1)]
    layers = [layer for shape in shapes for layer in (_conv(*shape), nn.PReLU(shape[1]))]
    return Enlarger(*layers, nn.ConvTranspose2d(56, 1, 9, 3, 3), from_bicubic=False)


def vdsr(width: int = 64) -> Enlarger:
    layers = [layer for inputs in (1, *[width] * 18) for layer in (_conv(inputs, width, 3), nn.ReLU(inplace=True))]
    return Enlarger(*layers, _conv(width, 1, 3), from_bicubic=True, residual=True)


class Classifier(nn.Sequential):
    """Layers that end in a vector of `features`."""

    def __init__(self, *layers: nn.Module, features: int) -> None:
        super().__init__(*layers)
        self.feature_count = self.head_inputs = features
        self.to(memory_format=torch.channels_last)

    def maps(self, images: Tensor) -> list[Tensor]:
        return [self(images)]

    def pool(self, maps: list[Tensor]) -> Tensor:
        return maps[0].float()

    def evidence(self, maps: list[Tensor], features: Tensor, slopes: Tensor) -> Tensor:
        return features.new_ones(len(features), 1, 1, 1)  # a vector has no places


def vgg16(share: float = 1.0, side: int = 224) -> Classifier:
    """Builds VGG16 as published, without batch norm. Narrowed, its dense layers shrink twice as much as its convs."""
    layers, inputs, dense = [], 3, 4096 if share == 1 else round(2048 * share)
    for channels, convs in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(convs):
            outputs = round(channels * share)
            layers += [_conv(inputs, outputs, 3), nn.ReLU(inplace=True)]
            inputs = outputs
        layers.append(nn.MaxPool2d(2))
    layers.append(nn.Flatten())
    for size in (inputs * (side // 32) ** 2, dense):
        layers += [nn.Linear(size, dense), nn.ReLU(), nn.Dropout()]
    return Classifier(*layers, features=dense)


def _normed(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _InceptionBlock(nn.ModuleList):
    """1x1, 3x3, double 3x3 and pooling branches. Without the 1x1 branch it halves the map."""

    def __init__(self, inputs: int, one: int, thin: int, three: int, thin_double: int, double: int, pool: int) -> None:
        stride = 1 if one else 2
        doubled = [_normed(inputs, thin_double, 1), _normed(thin_double, double, 3), _normed(double, double, 3, stride)]
        super().__init__([nn.Sequential(_normed(inputs, thin, 1), _normed(thin, three, 3, stride))])
        self.append(nn.Sequential(*doubled))
        if one:
            self.append(_normed(inputs, one, 1))
            self.append(nn.Sequential(nn.AvgPool2d(3, 1, 1), _normed(inputs, pool, 1)))
        else:
            self.append(nn.MaxPool2d(3, 2, 1))
        self.outputs = one + three + double + (pool if one else inputs)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


_INCEPTION_V2 = (
    (64, 64, 64, 64, 96, 32),
    (64, 64, 96, 64, 96, 64),
    (0, 128, 160, 64, 96, 0),
    (224, 64, 96, 96, 128, 128),
    (192, 96, 128, 96, 128, 128),
    (160, 128, 160, 128, 160, 96),
    (96, 128, 192, 160, 192, 96),
    (0, 128, 192, 192, 256, 0),
    (352, 192, 320, 160, 224, 128),
    (352, 192, 320, 192, 224, 128),
)


def inception_v2(share: float = 1.0) -> Classifier:
    """Builds GoogLeNet with batch norm, which the paper's network is derived from."""
    stem, inputs = round(64 * share), round(192 * share)
    layers = [_normed(3, stem, 7, 2), nn.MaxPool2d(3, 2, 1), _normed(stem, stem, 1), _normed(stem, inputs, 3)]
    layers.append(nn.MaxPool2d(3, 2, 1))
    for widths in _INCEPTION_V2:
        layers.append(_InceptionBlock(inputs, *(round(width * share) for width in widths)))
        inputs = layers[-1].outputs
    return Classifier(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), features=inputs)
