"""Several decoders on one frozen backbone, each of which learns without one fold of the images.

So every training image can be scored by a decoder that never saw it, and the pass limit is set without holding any of
a user's few images back. New images get the mean of all decoders.
"""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.networks.segmenter import Decoder, Maps


class FoldEnsemble(nn.ModuleList):
    """Decoders whose first map marks any flaw. If there are `classes` of real defect, a second marks only those.

    Its class logits have one more channel than `classes`, for made-up flaws.
    """

    def __init__(self, classes: int, folds: int) -> None:
        super().__init__(Decoder(maps=2 if classes else 1, kinds=classes + 1) for _ in range(folds))

    def start_from(self, pretrained: Decoder) -> None:
        for decoder in self:
            cast(Decoder, decoder).start_from(pretrained)

    def forward(self, features: list[Tensor]) -> Maps:
        """Returns the mean maps of all decoders."""
        outputs = [decoder(features) for decoder in self]
        return _discount_made_up(Maps(*(torch.stack(maps).mean(0) for maps in zip(*outputs, strict=True))))

    def each_and_mean(self, features: list[Tensor]) -> Maps:
        """Returns a batch of one picture's maps: those of each decoder, and last their mean."""
        outputs = [decoder(features) for decoder in self]
        each = [torch.cat(maps) for maps in zip(*outputs, strict=True)]
        return _discount_made_up(Maps(*(torch.cat([maps, maps.mean(0, keepdim=True)]) for maps in each)))


def _discount_made_up(maps: Maps) -> Maps:
    """Lowers the map of known defects where a flaw looks made up, as a harmless stain does."""
    masks, classes = maps
    if masks.shape[1] == 1:
        return maps
    is_real = classes[:, :-1].logsumexp(1, keepdim=True) - classes.logsumexp(1, keepdim=True)
    known = masks[:, 1:] + F.interpolate(is_real, masks.shape[2:], mode="bilinear")
    return Maps(torch.cat([masks[:, :1], known], 1), classes)
