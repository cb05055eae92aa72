"""Fitting a classifier's class model and temperature, on images that it did not learn from."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from indzoo.errors import InputError
from indzoo.models.sheet_defect_net.plain_loader import without_ranks
from indzoo.networks.class_space import GaussianClassModel

_FOLDS = 5
_MOST_LOADED = 10_000  # images of a plain DataLoader, which may have no end


class FeatureBank(NamedTuple):
    """The features of several views of the training images. All views of an image share a fold."""

    features: Tensor
    labels: Tensor
    folds: Tensor
    unaugmented: Tensor


class HeldOut(NamedTuple):
    logits: Tensor
    labels: Tensor
    distances: Tensor


def extract_features(
    features: Callable[[Tensor], Tensor], batches: Iterable[Sequence[Tensor]], count: int, device: torch.device
) -> list[Tensor]:
    """Returns batches of `count` images in all, joined, with features in place of the images."""
    # Filled in place: small tensors that were kept between the large ones would fragment gigabytes of memory.
    columns: list[Tensor] = []
    start = 0
    for images, *rest in batches:
        parts = [features(images.to(device)), *rest]
        columns = columns or [part.new_empty((count, *part.shape[1:]), device=device) for part in parts]
        for column, part in zip(columns, parts, strict=True):
            column[start : start + len(images)] = part
        start += len(images)
    return columns


def features_of_loader(
    features: Callable[[Tensor], Tensor], loader: Any, classes: Sequence[str], device: torch.device
) -> FeatureBank:
    """Returns the features of a plain DataLoader's (images, labels). Every rank sees them all."""
    found, named = [], []
    for images, labels in without_ranks(loader):
        found.append(features(images.to(device)))
        named += labels.tolist()
        if len(named) >= _MOST_LOADED:
            break
    if set(named) != set(range(len(classes))):
        raise InputError(
            f"The loader's labels are {sorted(set(named))}, but the model has the {len(classes)} classes {classes}. "
            "Name yours, in the labels' order: `classes=[...]`."
        )
    places = torch.arange(len(named), device=device)
    return FeatureBank(torch.cat(found), places.new_tensor(named), places % _FOLDS, places >= 0)


def fit_space(space: GaussianClassModel, bank: FeatureBank) -> HeldOut:
    """Fits `space`, and scores each image without its fold, so that five images a class calibrate themselves."""
    images, of_a_class = int(bank.unaugmented.sum()), bank.labels < len(space.means) - 2
    space.fit(bank.features, bank.labels, images)
    trial, parts = deepcopy(space), []
    for fold in bank.folds.unique():
        kept = bank.folds != fold
        scored = ~kept & bank.unaugmented & of_a_class & torch.isin(bank.labels, bank.labels[kept])
        if scored.any():
            trial.fit(bank.features[kept], bank.labels[kept], images)
            parts.append(_score(trial, bank, scored))
    if not parts:  # one image a class: its augmented views are all there is
        return _score(space, bank, of_a_class)
    return HeldOut(*map(torch.cat, zip(*parts, strict=True)))


def _score(space: GaussianClassModel, bank: FeatureBank, chosen: Tensor) -> HeldOut:
    whitened = space(bank.features[chosen])
    return HeldOut(F.linear(whitened, *space.discriminant()), bank.labels[chosen], space.place(whitened).distances)


def best_temperature(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns the divisor of the logits with the least cross-entropy.

    n right answers out of n don't prove certainty, so the targets keep Platt's doubt of 1 / (n + 2).
    """
    candidates = torch.logspace(-1.5, 3.5, 200, device=logits.device)
    losses = [F.cross_entropy(logits / t, labels, label_smoothing=1 / (len(labels) + 2)) for t in candidates]
    return candidates[torch.stack(losses).argmin()]
