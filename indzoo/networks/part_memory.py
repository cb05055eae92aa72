"""What a line's good parts look like to a general backbone: close up, by area, and as whole frames."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.errors import InputError
from indzoo.networks.memory_bank import MemoryBank
from indzoo.networks.pixels import resize
from indzoo.networks.precision import full_precision
from indzoo.networks.pretrained import packaged_tensors, takes_any_size, timm_model

DEFAULT_BACKBONE = "convnext_atto.d2_in1k"
CELL = 16  # pixels of a picture for each cell of the finest map
_PATCHES, _AREAS, _FRAMES = 3072, 1536, 1024  # how many of each it remembers
_BLACK = 0.05  # added before a logarithm, so that noise in the dark counts for little


class PatchBackbone(nn.Module):
    """A frozen timm model's middle features, for each CELL of pictures of one `size`.

    Args:
        name: any timm model, or None for the one in the package.
        size: the pictures' height and width, multiples of CELL.
        pretrained: whether to fetch its weights. Saved weights bring their own.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, name: str | None, size: tuple[int, int], pretrained: bool) -> None:
        super().__init__()
        self.grid = size[0] // CELL, size[1] // CELL
        self.body, self.input_size = _middle_layers(name or DEFAULT_BACKBONE, self.grid, pretrained and bool(name))
        if pretrained and not name:
            self.body.load_state_dict(packaged_tensors("memory-backbone"))
        config = self.body.pretrained_cfg
        self.register_buffer("mean", torch.tensor(config["mean"]).view(-1, 1, 1), persistent=False)
        self.register_buffer("spread", torch.tensor(config["std"]).view(-1, 1, 1), persistent=False)
        self.requires_grad_(False).to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Tensor:
        inputs = (resize(pictures, self.input_size) - self.mean) / self.spread
        layers = self.body(inputs.contiguous(memory_format=torch.channels_last))
        if getattr(self.body, "output_fmt", None) == "NHWC":
            layers = [layer.permute(0, 3, 1, 2) for layer in layers]
        return torch.cat([F.adaptive_avg_pool2d(layer.float(), self.grid) for layer in layers], 1)


def _middle_layers(name: str, grid: tuple[int, int], pretrained: bool) -> tuple[Any, tuple[int, int]]:
    """Returns the model cut to its maps of stride 8 and 16, and the input size that gives `grid` cells.

    Later layers know objects rather than surfaces. A vision transformer has one stride, and is read at two depths.
    """
    probe: Any = timm_model(name, False)
    layers = getattr(probe, "feature_info", None)
    if not layers:
        raise InputError(f"{name} gives no feature maps. Choose a backbone that timm can run with features_only.")
    strides = [layer["reduction"] for layer in layers]
    if len(set(strides)) == 1:
        stride, chosen = strides[0], [len(strides) // 2 - 1, len(strides) * 3 // 4 - 1]
    else:
        last_of_stride = {stride: place for place, stride in enumerate(strides)}
        stride, chosen = CELL, [place for stride, place in last_of_stride.items() if CELL // 2 <= stride <= CELL]
    size = grid[0] * stride, grid[1] * stride
    options = {} if takes_any_size(name) else {"img_size": size}
    return timm_model(name, pretrained, features_only=True, out_indices=chosen, **options), size


def memory_size(picture_size: Iterable[float], side: float) -> tuple[int, int]:
    """Returns a size of the pictures' shape, with about `side` squared pixels, in whole pairs of cells."""
    height, width = picture_size
    scale = side / math.sqrt(height * width) / (2 * CELL)
    return 2 * CELL * max(1, round(height * scale)), 2 * CELL * max(1, round(width * scale))


class PartMemory(nn.Module):
    """Gives a picture's distance from every good part, at three scales.

    `patch` and `area` are maps, of single cells and of three by three. `layout` is one number for the frame's
    thumbnail, which holds the light and colour that a backbone learns to ignore. The frame's mean features are left
    out: they drift with every new batch of good parts.
    """

    def __init__(self, backbone: PatchBackbone) -> None:
        super().__init__()
        self.backbone = backbone
        # A flaw shows in directions that good parts hardly use, and a wrong shape in those that they use most.
        self.patch, self.area = MemoryBank(_PATCHES, shrinkage=0.01), MemoryBank(_AREAS, shrinkage=0.5)
        self.layout = MemoryBank(_FRAMES, shrinkage=0.1, decorrelate=False)

    @property
    def is_empty(self) -> bool:
        return not len(self.patch.patches)

    def describe(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features and the thumbnails of NCHW pictures at the standard exposure."""
        height, width = self.backbone.grid
        pictures = resize(pictures, (height * CELL, width * CELL))
        thumbnails = F.avg_pool2d(pictures.float().clamp_min(0), 2 * CELL).add(_BLACK).log().expand(-1, 3, -1, -1)
        return self.backbone(pictures), thumbnails.flatten(1)[:, :, None, None]

    def fit(self, features: Tensor, thumbnails: Tensor, is_clean: Tensor, sources: Tensor) -> None:
        """Remembers what `describe` gave for two or more pictures, in the N x h x w cells that are clean."""
        self.patch.fit(features, is_clean, sources)
        areas = _areas(features)
        clean_share = _areas(is_clean[:, None].float())[:, 0]
        self.area.fit(areas, clean_share == clean_share.max(), sources)
        self.layout.fit(thumbnails, torch.ones(len(features), 1, 1, dtype=torch.bool), sources)

    def distances(self, features: Tensor, thumbnails: Tensor, without_source: int | None = None) -> dict[str, Tensor]:
        with full_precision(features):
            return {
                "patch": self.patch(features, without_source),
                "area": self.area(_areas(features), without_source),
                "layout": self.layout(thumbnails, without_source),
            }

    def forward(self, pictures: Tensor) -> dict[str, Tensor]:
        """Returns the `distances`, and `anywhere`: that of each area if its place didn't matter."""
        features, thumbnails = self.describe(pictures)
        with full_precision(features):
            return self.distances(features, thumbnails) | {"anywhere": self.area(_areas(features), anywhere=True)}


def _areas(maps: Tensor) -> Tensor:
    return F.avg_pool2d(maps, 3, 2, 1, count_include_pad=False)
