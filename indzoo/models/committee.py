"""Several heads on a finder's frozen trunk, each of which learns without one fold of the images.

So every training image can be scored by a head that never saw it, and limits are set without holding any of a user's
few images back. New images get the mean of all heads.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import cast

import torch
from torch import Tensor, nn

from indzoo.lesson import UNKNOWN
from indzoo.losses.finding import Aims, finding_loss, naming_loss
from indzoo.networks.probe import Probe, patches
from indzoo.networks.segmenter import Decoder, Maps

_DOUBT = 4  # where many flaws could not be placed, many of the other guesses are wrong too


class Committee(nn.Module):
    """Its two maps mark the `kinds` of real flaw, and any flaw at all. Made-up flaws are one kind more."""

    located: Tensor
    """The share of the real flaws whose place it was taught. With few, the first map leans on the second."""

    def __init__(self, teacher: Decoder, kinds: int, folds: int) -> None:
        super().__init__()
        heads = [Decoder(maps=2, kinds=kinds + 1) for _ in range(folds)]
        for head in heads:
            head.start_from(teacher)
        self.heads, self.probes = nn.ModuleList(heads), nn.ModuleList(Probe(kinds) for _ in heads)
        self.kinds = kinds
        self.register_buffer("located", torch.tensor(0.0))

    def forward(self, features: list[Tensor], fold: int | None = None) -> Maps:
        """Of all heads, or of the one that is blind to `fold`."""
        folds = range(len(self.heads)) if fold is None else [fold]
        each = [self.heads[own](features) for own in folds]
        flaw, kinds = (reduce(torch.add, maps) / len(maps) for maps in zip(*each, strict=True))
        known, anything = flaw[:, :1], flaw[:, 1:]
        if not self.kinds:
            return Maps(torch.cat([anything, anything], 1), kinds)
        # A harmless stain is a flaw too, but it looks more like a made-up one than like the known ones.
        real = kinds[:, :-1].logsumexp(1, keepdim=True) - kinds.logsumexp(1, keepdim=True)
        known = known + _resized(real, known)
        places = patches(features)
        likeness = torch.stack([self.probes[own](places) for own in folds]).mean(0)
        known = anything + self.located**_DOUBT * (known - anything) + _resized(likeness, known)
        return Maps(torch.cat([known, anything], 1), kinds)

    def fit_probes(self, pictures: Iterable[list[Tensor]], kinds: list[int], folds: list[int], strength: float) -> None:
        """For flaws that nobody marked: from whole pictures' features, and the kind of each; 0 is good."""
        places = [patches(features)[0].flatten(1).T.cpu() for features in pictures]
        for fold, probe in enumerate(self.probes):
            allowed = [number for number, own in enumerate(folds) if own != fold]
            cast(Probe, probe).fit([places[own] for own in allowed], [kinds[own] for own in allowed], strength)

    def loss(
        self, features: list[Tensor], targets: Tensor, folds: Tensor, naming: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """`naming` is a classifier's loss, such as cross-entropy."""
        of_any = Aims.of(targets)
        of_known = Aims.of(targets.masked_fill(targets > self.kinds, UNKNOWN)) if self.kinds else None
        total = targets.new_zeros((), dtype=torch.float32)
        for fold, head in enumerate(self.heads):
            allowed = (folds != fold).nonzero()[:, 0]
            counts = len(allowed) > 0
            if not counts:  # the head still runs, as several processes each need a gradient of every weight
                allowed = allowed.new_zeros(1)
            flaw, kinds = head([maps[allowed] for maps in features])
            known, anything = flaw.transpose(0, 1).contiguous()
            aims = of_any.of_crops(allowed)
            loss = finding_loss(anything, aims) + naming_loss(kinds, aims, naming)
            if of_known:
                loss = loss + finding_loss(known, of_known.of_crops(allowed))
            total = total + loss * counts
        return total / len(self.heads)


def _resized(coarse: Tensor, like: Tensor) -> Tensor:
    return nn.functional.interpolate(coarse, like.shape[2:], mode="bilinear")
