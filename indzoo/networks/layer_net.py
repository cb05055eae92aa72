"""Small networks that split a tyre X-ray into layers and find defects in those. Neither normalises over its tile."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.defects import COARSEST_STRIDE, KINDS, LAYERS, STRIDE
from indzoo.networks.pixels import crop_like, pad_to_multiple, pixel_shuffle
from indzoo.networks.precision import full_precision


class _Block(nn.Module):
    def __init__(self, channels: int, dilation: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        nn.init.zeros_(self.second.weight)  # starting as the identity takes the place of a norm

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


class _UNet(nn.Module):
    """Residual blocks at strides 4, 8 and 16. `blocks` counts them at each, on the way down and then back up."""

    def __init__(self, inputs: int, outputs: int, widths: tuple[int, int, int], blocks: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = nn.Conv2d(inputs, widths[0], 3 * STRIDE, STRIDE, STRIDE)
        self.stages = nn.ModuleList(
            nn.Sequential(*(_Block(width) for _ in range(count)))
            for width, count in zip((*widths, widths[1], widths[0]), blocks, strict=True)
        )
        self.down = nn.ModuleList(nn.Conv2d(finer, coarser, 2, 2) for finer, coarser in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarser, finer, 2, 2) for finer, coarser in pairwise(widths))
        self.head = nn.Conv2d(widths[0], outputs, 3, padding=1)
        self.to(memory_format=torch.channels_last)

    def features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the feature maps at strides 4 and 8."""
        # Zeros, as the convs pad with: a repeated last row would look like a gap between cords.
        x = pad_to_multiple(x.to(self.stem.weight.dtype), COARSEST_STRIDE, "constant")
        fine = self.stages[0](self.stem(x.contiguous(memory_format=torch.channels_last)))
        middle = self.stages[1](self.down[0](fine))
        coarse = self.stages[2](self.down[1](middle))
        middle = self.stages[3](self.up[1](coarse).add_(middle))
        return self.stages[4](self.up[0](middle).add_(fine)), middle


def log_contrast(scans: Tensor) -> Tensor:
    """Returns the log of each pixel over its surroundings. Layers then add, and the scanner's gain is gone."""
    with full_precision(scans):
        logs = (scans.float().clamp_min(0) + 0.01).log()
        rows = pad_to_multiple(logs, COARSEST_STRIDE).unflatten(2, (-1, COARSEST_STRIDE)).mean(3)  # faster than pooling
        means = rows.unflatten(3, (-1, COARSEST_STRIDE)).mean(4)
        return logs - crop_like(F.interpolate(means, scale_factor=float(COARSEST_STRIDE), mode="bilinear"), logs)


class _CarcassRefiner(nn.Module):
    """Predicts a correction to the carcass, from far along its cords.

    Dense belts and the strips round their edges beat into bands that look like carcass from close by. Only the cords
    on either side tell them apart. Cords change slowly along their length, so its cells are four times as wide as high.
    """

    GAIN = 0.3  # a correction is smaller than the cords

    def __init__(self, inputs: int, width: int = 48) -> None:
        super().__init__()
        cell = (1, STRIDE)
        self.read_features = nn.Conv2d(inputs, width, cell, cell)
        self.read_carcass = nn.Conv2d(STRIDE**2, width, cell, cell)
        self.blocks = nn.Sequential(*(_Block(width, dilation) for dilation in ((1, 1), (2, 1), (1, 2))))
        self.head = nn.Conv2d(width, STRIDE**2, 3, padding=1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.get_parameter("bias"))
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor, carcass: Tensor) -> Tensor:
        """Returns the correction at full size. Both inputs are at stride 4."""
        cells = self.head(self.blocks(self.read_features(features) + self.read_carcass(carcass)))
        narrow = pixel_shuffle(cells, STRIDE).float()
        return self.GAIN * F.interpolate(narrow, scale_factor=(1.0, float(STRIDE)), mode="bilinear")


class LayerNet(nn.Module):
    """Separates N x 1 x H x W scans into N x 3 x H x W layers, which are about 1 between the cords."""

    def __init__(self, width: int = 64, mends: bool = True) -> None:
        super().__init__()
        self.body = _UNet(1, 3 * STRIDE**2, (width, 3 * width // 2, 2 * width), blocks=(1, 1, 1, 1, 2))
        self.mender = _CarcassRefiner(width) if mends else None

    def forward(self, scans: Tensor) -> Tensor:
        features, _ = self.body.features(log_contrast(scans) * 3)
        cells = self.body.head(features)
        layers = pixel_shuffle(cells, STRIDE)
        if self.mender:
            carcass = layers[:, :1] + self.mender(features, cells[:, : STRIDE**2])
            layers = torch.cat([carcass.to(layers.dtype), layers[:, 1:]], 1)
        return (crop_like(layers, scans).float() * 0.25).add_(0.75)


class DefectNet(nn.Module):
    """Gives the defect logits of each of the three separated layers, at stride 4."""

    def __init__(self) -> None:
        super().__init__()
        self.body = _UNet(3, 3, (32, 64, 64), blocks=(1, 1, 2, 1, 0))

    def forward(self, layers: Tensor) -> Tensor:
        return self.logits(self.features(layers), layers)

    def features(self, layers: Tensor) -> tuple[Tensor, Tensor]:
        return self.body.features(_centre(layers))

    def logits(self, features: tuple[Tensor, Tensor], layers: Tensor) -> Tensor:
        logits = self.body.head(features[0]).float() - 4  # defects are rare, so start from there
        return crop_like(logits, layers[..., ::STRIDE, ::STRIDE])


class KindNet(nn.Module):
    """Classifies defects from the layers and a DefectNet's features: N x 3 x KINDS logits at stride 4."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.read_layers = nn.Conv2d(len(LAYERS), width, 4 * STRIDE, 2 * STRIDE, STRIDE)
        self.read_fine, self.read_middle = nn.Conv2d(32, width, 2, 2), nn.Conv2d(64, width, 1)
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(3)))
        self.head = nn.Conv2d(width, len(LAYERS) * len(KINDS), 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, features: tuple[Tensor, Tensor], layers: Tensor) -> Tensor:
        fine, middle = features
        seen = self.read_layers(
            pad_to_multiple(_centre(layers).to(self.head.weight.dtype), COARSEST_STRIDE, "constant")
        )
        # The detector's features are many times larger on a defect than elsewhere.
        x = seen + _rms_normalize(self.read_fine(fine) + self.read_middle(middle))
        logits = F.interpolate(self.head(self.blocks(x)).float(), scale_factor=2.0)
        return crop_like(logits, layers[..., ::STRIDE, ::STRIDE]).unflatten(1, (len(LAYERS), len(KINDS)))


def _centre(layers: Tensor) -> Tensor:
    return (layers - 0.75).mul_(4)


def _rms_normalize(features: Tensor) -> Tensor:
    return features * torch.rsqrt(features.square().mean(1, keepdim=True) + 0.1)


def recombine(layers: Tensor, scans: Tensor) -> Tensor:
    """Returns the `log_contrast` of the layers' product, which by X-ray physics should equal that of `scans`.

    How well each layer stops X-rays is fitted to each scan by least squares. Tread and gain drop out of the contrast.
    """
    with full_precision(layers):
        parts = log_contrast(layers.clamp_min(0.05)).flatten(2)
        ridge = 1e-3 * parts.shape[2] * torch.eye(parts.shape[1], device=parts.device)
        with torch.no_grad():
            strengths = torch.linalg.solve(parts @ parts.mT + ridge, parts @ log_contrast(scans).flatten(2).mT)
        return (strengths.clamp_min(0).mT @ parts).view_as(scans)
