"""Fitting a classifier's ClassSpace and temperature, on images that it did not learn from."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, DistributedSampler

from indzoo.errors import InputError
from indzoo.networks.class_space import GaussianClassModel

_FOLDS = 5
_MOST_LOADED = 10_000  # images of a plain DataLoader, which may have no end


class Survey(NamedTuple):
    """The features of several views of the training images. All views of an image share a fold."""

    features: Tensor
    labels: Tensor
    folds: Tensor
    unaugmented: Tensor


class HeldOut(NamedTuple):
    logits: Tensor
    labels: Tensor
    distances: Tensor


def with_features(
    features: Callable[[Tensor], Tensor], batches: Iterable[Sequence[Tensor]], count: int, device: torch.device
) -> list[Tensor]:
    """Batches of `count` images in all, joined, with features in place of the images."""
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


def survey_of_loader(
    features: Callable[[Tensor], Tensor], loader: Any, classes: Sequence[str], device: torch.device
) -> Survey:
    """From a plain DataLoader's (images, labels). Every rank sees them all."""
    if isinstance(loader.sampler, DistributedSampler):
        loader = DataLoader(loader.dataset, loader.batch_size, collate_fn=loader.collate_fn)
    found, named = [], []
    for images, labels in loader:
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
    return Survey(torch.cat(found), places.new_tensor(named), places % _FOLDS, places >= 0)


def fit_space(space: GaussianClassModel, survey: Survey) -> HeldOut:
    """Also scores each image in a space fitted without its fold, so that five images a class calibrate themselves."""
    images, of_a_class = int(survey.unaugmented.sum()), survey.labels < len(space.means) - 2
    space.fit(survey.features, survey.labels, images)
    trial, parts = deepcopy(space), []
    for fold in survey.folds.unique():
        kept = survey.folds != fold
        scored = ~kept & survey.unaugmented & of_a_class & torch.isin(survey.labels, survey.labels[kept])
        if scored.any():
            trial.fit(survey.features[kept], survey.labels[kept], images)
            parts.append(_scored(trial, survey, scored))
    if not parts:  # one image a class: its augmented views are all there is
        return _scored(space, survey, of_a_class)
    return HeldOut(*map(torch.cat, zip(*parts, strict=True)))


def _scored(space: GaussianClassModel, survey: Survey, chosen: Tensor) -> HeldOut:
    whitened = space(survey.features[chosen])
    return HeldOut(F.linear(whitened, *space.discriminant()), survey.labels[chosen], space.place(whitened).distances)


def best_temperature(logits: Tensor, labels: Tensor) -> Tensor:
    """The divisor of the logits with the least cross-entropy.

    n right answers out of n don't prove certainty, so the targets keep Platt's doubt of 1 / (n + 2).
    """
    candidates = torch.logspace(-1.5, 3.5, 200, device=logits.device)
    losses = [F.cross_entropy(logits / t, labels, label_smoothing=1 / (len(labels) + 2)) for t in candidates]
    return candidates[torch.stack(losses).argmin()]
