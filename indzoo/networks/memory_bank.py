"""A memory of good patches, which gives each place of a new picture its distance to the nearest of them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_PLACE_DIMENSIONS, _PLACE_WEIGHT = 16, 2.0
_SKETCH_DIMENSIONS, _PICKS_AT_A_TIME = 48, 64
_LEFT_OUT = 1e6  # a squared distance


class MemoryBank(nn.Module):
    """Remembers a coreset of the good pictures' patches, whitened, each with a code for its place.

    A place's code is what good parts usually show there. So a patch is compared with those of places like its own,
    and a missing hole is far from memory although plain metal is not. Where good parts differ too much for places to
    mean anything, as on strip, all codes are zero.

    Args:
        capacity: the most patches that it keeps.
        shrinkage: each direction is divided by its spread, after adding this share of the mean variance. With little,
            rare directions count most, and with much, the common ones.
        decorrelate: False takes the features themselves for the directions, which needs far fewer patches.
    """

    mean: Tensor
    whitening: Tensor
    places: Tensor
    patches: Tensor
    sources: Tensor
    """The number of the source that each patch came from."""

    def __init__(self, capacity: int, shrinkage: float, decorrelate: bool = True) -> None:
        super().__init__()
        self.capacity, self.shrinkage, self.decorrelate = capacity, shrinkage, decorrelate
        for name in ("mean", "whitening", "places", "patches"):
            self.register_buffer(name, torch.empty(0))
        self.register_buffer("sources", torch.empty(0, dtype=torch.long))
        self.register_load_state_dict_pre_hook(_take_stored_shapes)

    @torch.inference_mode(False)  # buffers that are made in that mode can't be loaded into
    def fit(self, maps: Tensor, is_clean: Tensor, sources: Tensor) -> None:
        """Remembers the patches of N x C x h x w `maps` where N x h x w `is_clean`. `sources` has N numbers."""
        device = self.patches.device
        features, is_clean = maps.flatten(2).mT.cpu(), is_clean.flatten(1)
        clean = features[is_clean]
        self.mean = clean.mean(0)
        self.whitening = _whitening(clean - self.mean, self.shrinkage, self.decorrelate)
        features = self._normalize(features)
        self.places = _place_codes(features * is_clean[..., None])
        patches = self._with_places(features)[is_clean]
        kept = _coreset(patches, self.capacity)
        self.patches = patches[kept]
        self.sources = sources[:, None].expand_as(is_clean)[is_clean][kept]
        self.to(device)

    def _normalize(self, features: Tensor) -> Tensor:
        """Returns ... x C features as the memory compares them."""
        return (features - self.mean) @ self.whitening

    def forward(self, maps: Tensor, without_source: int | None = None, anywhere: bool = False) -> Tensor:
        """Returns N x 1 x h x w distances, to the patches of like places or from `anywhere`.

        A remembered picture is scored as a new one `without_source` of its own.
        """
        queries = self._normalize(maps.flatten(2).mT)
        queries = queries if anywhere else self._with_places(queries)
        patches = self.patches[:, : queries.shape[2]]
        norms = patches.square().sum(1)
        if without_source is not None:
            norms = norms + _LEFT_OUT * (self.sources == without_source)
        nearest = F.linear(-2 * queries, patches, norms).amin(2)
        return (nearest + queries.square().sum(2)).clamp_min(1e-8).sqrt().reshape(-1, 1, *maps.shape[2:])

    def _with_places(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.places.expand(features.shape[0], -1, -1)], 2)


def _whitening(centred: Tensor, shrinkage: float, decorrelate: bool) -> Tensor:
    """Returns the matrix that evens out the rows' spread, and gives them a length of about 1."""
    if decorrelate:
        variances, directions = torch.linalg.eigh(centred.T @ centred / len(centred))
    else:
        variances, directions = centred.square().mean(0), torch.eye(centred.shape[1])
    damped = variances + shrinkage * variances.mean() + 1e-8
    return directions / (damped * (variances / damped).sum().clamp_min(1)).sqrt()


def _place_codes(features: Tensor) -> Tensor:
    """Returns each place's mean feature, as far as the earlier and the later of N x places x C pictures agree on it."""
    earlier, later = (half.mean(0) for half in features.chunk(2))
    shared = earlier.T @ later / len(earlier)
    variances, directions = torch.linalg.eigh((shared + shared.T) / 2)
    codes = (earlier + later) / 2 @ directions[:, -_PLACE_DIMENSIONS:]
    signal_share = variances[-_PLACE_DIMENSIONS:] / codes.square().mean(0).clamp_min(1e-12)
    return _PLACE_WEIGHT * codes * signal_share.clamp(0, 1)


def _coreset(patches: Tensor, count: int) -> Tensor:
    """Returns the numbers of `count` patches that cover all: those far from the chosen ones are likely to be next."""
    if len(patches) <= count:
        return torch.arange(len(patches))
    generator = torch.Generator().manual_seed(0)
    sketch = patches @ torch.randn(patches.shape[1], _SKETCH_DIMENSIONS, generator=generator)
    norms = sketch.square().sum(1)
    gaps = torch.full_like(norms, torch.inf)
    picks = [torch.randperm(len(patches), generator=generator)[:_PICKS_AT_A_TIME]]
    for _ in range(count // _PICKS_AT_A_TIME - 1):
        latest = picks[-1]
        gaps = gaps.minimum(F.linear(sketch, -2 * sketch[latest], norms[latest]).amin(1) + norms)
        picks.append(torch.multinomial(gaps.clamp_min(1e-9).square(), _PICKS_AT_A_TIME, generator=generator))
    return torch.cat(picks)


def _take_stored_shapes(bank: nn.Module, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    """Resizes the buffers before loading, as their shapes depend on the data that the stored bank was fitted on."""
    for name, buffer in list(bank.named_buffers()):
        if prefix + name in state_dict:
            setattr(bank, name, buffer.new_empty(state_dict[prefix + name].shape))
