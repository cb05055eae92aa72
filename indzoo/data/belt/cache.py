"""Simulated tyres for training. Drawing is slow, so they come in lots, and each in four flips."""

import numpy as np
import torch
from torch import Tensor

from indzoo.simulate.belt import draw_tyres

_LOT = 12
_USES = ("flawed", "scan", "layer")


class TyreCache:
    """Keeps the latest lot for each use. A tyre depends on nothing but its settings and `take`'s arguments."""

    def __init__(self) -> None:
        self.hardest = 0.35
        """The share of the flawed tyres that have the densest belts."""
        self.lots: dict[str, tuple[object, list[Tensor]]] = {}

    def take(
        self, numbers: list[int], use: str, seed: int, batch_size: int, tile: int, ranks: int, device: torch.device
    ) -> list[Tensor]:
        """The scans, layers, defects and kinds of the samples with these places in the run."""
        lot_size, samples = max(_LOT, -(-batch_size // 4)), []
        for number in numbers:
            place, rank = divmod(number, ranks)
            lot, within = divmod(place, 4 * lot_size)
            own_seed = int(np.random.default_rng([seed, 2, _USES.index(use), rank, lot]).integers(2**62))
            key = (own_seed, lot_size, tile, device)
            if use not in self.lots or self.lots[use][0] != key:
                flawed, hardest = (0.4, self.hardest) if use == "flawed" else (0, 0)
                tyres = draw_tyres(own_seed, lot_size, tile, flawed, use != "flawed", device, hardest)
                self.lots[use] = key, [_in_four_flips(planes) for planes in (*tyres[:3], tyres.kinds)]
            samples.append([planes[within] for planes in self.lots[use][1]])
        return [torch.stack(planes) for planes in zip(*samples, strict=True)]


def _in_four_flips(planes: Tensor) -> Tensor:
    mirrored = torch.cat([planes[:, :1], planes[:, 1:].flip(1)], 1).flip(3)  # one flip alone swaps the belts
    return torch.cat([planes, mirrored.flip(2, 3), mirrored, planes.flip(2, 3)])
