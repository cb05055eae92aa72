"""Several heads on a finder's frozen trunk, each of which learns without one fold of the images.

So every training image can be scored by a head that never saw it, and limits are set without holding any of a user's
few images back. New images get the mean of all heads.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from indzoo.losses.finding import UNKNOWN, finding_loss, naming_loss
from indzoo.networks.finder import Head, Maps


class Committee(nn.ModuleList):
    """Its two maps mark the `kinds` of real flaw, and any flaw at all. Made-up flaws are one kind more."""

    def __init__(self, teacher: Head, kinds: int, folds: int) -> None:
        heads = [Head(maps=2, kinds=kinds + 1) for _ in range(folds)]
        for head in heads:
            head.start_from(teacher)
        super().__init__(heads)
        self.kinds = kinds

    def forward(self, features: list[Tensor], fold: int | None = None) -> Maps:
        """Of all heads, or of the one that is blind to `fold`."""
        each = [head(features) for number, head in enumerate(self) if fold in (None, number)]
        flaw, kinds = (torch.stack(maps).mean(0) for maps in zip(*each, strict=True))
        known, anything = flaw[:, :1], flaw[:, 1:]
        if not self.kinds:
            return Maps(torch.cat([anything, anything], 1), kinds)
        # A harmless stain is a flaw too, but it looks more like a made-up one than like the known ones.
        real = kinds[:, :-1].logsumexp(1, keepdim=True) - kinds.logsumexp(1, keepdim=True)
        known = known + nn.functional.interpolate(real, known.shape[2:], mode="bilinear")
        return Maps(torch.cat([known, anything], 1), kinds)

    def loss(
        self, features: list[Tensor], targets: Tensor, folds: Tensor, naming: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """`naming` is a classifier's loss, such as cross-entropy."""
        total = targets.new_zeros((), dtype=torch.float32)
        for fold, head in enumerate(self):
            allowed = folds != fold
            counts = bool(allowed.any())
            if not counts:  # the head still runs, as several processes each need a gradient of every weight
                allowed = ~allowed
            own = targets[allowed]
            flaw, kinds = head([maps[allowed] for maps in features])
            loss = finding_loss(flaw[:, 1], own) + naming_loss(kinds, own, naming)
            if self.kinds:
                loss = loss + finding_loss(flaw[:, 0], own.masked_fill(own > self.kinds, UNKNOWN))
            total = total + loss * counts
        return total / len(self)
