"""Simulated tyres for training. Drawing is slow, so they are drawn in blocks, and each serves in four flips."""

import math

import numpy as np
import torch
from torch import Tensor

from indzoo.simulate.belt import draw_tyres

_SMALLEST_BLOCK = 12
_USES = ("flawed", "scan", "layer")


class TyreCache:
    """Keeps the latest block for each use. A tyre depends on nothing but `hardest` and `take`'s arguments."""

    def __init__(self) -> None:
        self.hardest = 0.35
        """The share of the flawed tyres that have the densest belts."""
        self.blocks: dict[str, tuple[object, list[Tensor]]] = {}

    def take(
        self, numbers: list[int], use: str, seed: int, batch_size: int, tile: int, ranks: int, device: torch.device
    ) -> list[Tensor]:
        """Returns the scans, layers, defects and kinds of the samples with these places in the run."""
        block_size = max(_SMALLEST_BLOCK, math.ceil(batch_size / 4))
        samples = []
        for number in numbers:
            place, rank = divmod(number, ranks)
            block, within = divmod(place, 4 * block_size)
            block_seed = int(np.random.default_rng([seed, 2, _USES.index(use), rank, block]).integers(2**62))
            key = (block_seed, block_size, tile, device)
            if use not in self.blocks or self.blocks[use][0] != key:
                if use == "flawed":
                    tyres = draw_tyres(block_seed, block_size, tile, flawed=0.4, device=device, hardest=self.hardest)
                else:
                    tyres = draw_tyres(block_seed, block_size, tile, flawed=0, belt_only=True, device=device)
                drawn = (tyres.scans, tyres.layers, tyres.defects, tyres.kinds)
                self.blocks[use] = key, [_four_flips(planes) for planes in drawn]
            samples.append([planes[within] for planes in self.blocks[use][1]])
        return [torch.stack(planes) for planes in zip(*samples, strict=True)]


def _four_flips(planes: Tensor) -> Tensor:
    mirrored = torch.cat([planes[:, :1], planes[:, 1:].flip(1)], 1).flip(3)  # one flip alone swaps the belts
    return torch.cat([planes, mirrored.flip(2, 3), mirrored, planes.flip(2, 3)])
