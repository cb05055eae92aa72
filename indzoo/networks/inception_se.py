"""SheetDefectNet's Inception-SE-ResNet."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from indzoo.errors import InputError
from indzoo.networks.texture import texture_statistics

Kernel = int | tuple[int, int]


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, ratio: int) -> None:
        super().__init__()
        narrow = max(4, channels // ratio)
        self.gate = nn.Sequential(nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3)))[..., None, None]


class Branches(nn.ModuleList):
    """Runs its modules side by side and joins their channels."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], dim=1)


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, activation: nn.Module) -> None:
        super().__init__()
        self.branch, self.activation = branch, activation

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(x + self.branch(x))


class InceptionSEResNet(nn.Module):
    """A stem, then three kinds of residual Inception block with a reduction block between them."""

    # The kernels of each kind's branches, which all start with a 1x1 conv. 7x7 and 5x5 are factored.
    KINDS: tuple[list[list[Kernel]], ...] = ([[], [3], [3, 3]], [[], [(1, 7), (7, 1)]], [[], [(1, 5), (5, 1)]])

    def __init__(
        self, width: int = 32, blocks: int = 2, se: bool = True, se_ratio: int = 16, activation: str = "leaky_relu"
    ) -> None:
        super().__init__()
        activations: dict[str, Callable[..., nn.Module]] = {
            "leaky_relu": partial(nn.LeakyReLU, 0.1),
            "relu": partial(nn.ReLU),
        }
        if activation not in activations:
            raise InputError(f"activation must be 'leaky_relu' or 'relu', not {activation!r}.")
        self.activation = partial(activations[activation], inplace=True)
        channels = 3 * width
        stem = nn.Sequential(
            self._conv(3, width, 3, stride=2),
            self._conv(width, width, 3),
            nn.MaxPool2d(3, 2, 1),
            self._conv(width, 2 * width, 1),
            self._conv(2 * width, channels, 3, stride=2),
        )
        self.stages = nn.ModuleList([stem])
        for place, kind in enumerate(self.KINDS):
            stage = nn.Sequential()
            if place:
                stage.append(self._reduction(channels))
                channels *= 2
            for block in range(blocks):
                stage.append(self._inception(channels, kind, se_ratio if se and block == blocks - 1 else None))
            self.stages.append(stage)
        self.head_inputs, self.feature_count = channels, 2 * channels
        self.to(memory_format=torch.channels_last)

    def _conv(self, inputs: int, outputs: int, kernel: Kernel, stride: int = 1) -> nn.Sequential:
        rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
        conv = nn.Conv2d(inputs, outputs, kernel, stride, (rows // 2, columns // 2), bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), self.activation())

    def _inception(self, channels: int, kind: list[list[Kernel]], se_ratio: int | None) -> Residual:
        inner = channels // 4
        branches = Branches(
            nn.Sequential(self._conv(channels, inner, 1), *(self._conv(inner, inner, k) for k in kernels))
            for kernels in kind
        )
        merge = nn.Conv2d(inner * len(kind), channels, 1, bias=False)
        branch = nn.Sequential(branches, merge, nn.BatchNorm2d(channels))
        if se_ratio:
            branch.append(SqueezeExcite(channels, se_ratio))
        return Residual(branch, self.activation())

    def _reduction(self, channels: int) -> Branches:
        half, inner = channels // 2, channels // 3
        deep = [self._conv(channels, inner, 1), self._conv(inner, inner, 3), self._conv(inner, channels - half, 3, 2)]
        return Branches([nn.MaxPool2d(3, 2, 1), self._conv(channels, half, 3, 2), nn.Sequential(*deep)])

    def maps(self, images: Tensor) -> list[Tensor]:
        """Returns each stage's output."""
        maps = [images]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def pool(self, maps: list[Tensor]) -> Tensor:
        """Returns the last stage's means, which the class is read from, and then the earlier stages' texture.

        The last stage has learnt to see one of its classes in anything, so only the texture shows what is foreign.
        """
        means = maps[-1].float().mean((2, 3))
        _, log_spreads = texture_statistics([earlier.detach() for earlier in maps[:-1]])
        return torch.cat([means, log_spreads], 1)

    def evidence(self, maps: list[Tensor], features: Tensor, slopes: Tensor) -> Tensor:
        """Maps, as N x 1 x h x w, where the last stage departs from its mean in favour of a logit with `slopes`."""
        last = maps[-1].float()
        return ((last - features[:, : last.shape[1], None, None]) * slopes[..., None, None]).sum(1, keepdim=True)
