"""Training samples as a pure function of (seed, epoch, position).

Workers, ranks and epochs therefore never repeat each other, and a resumed run draws what an unbroken one would.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Samples(Dataset[Any]):
    """A data set that makes sample number n by calling `make(n)`."""

    def __init__(self, make: Callable[[int], Any], length: int) -> None:
        self.make, self.length = make, length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, number: int) -> Any:
        return self.make(number)

    def __iter__(self) -> Iterator[Any]:
        return map(self.make, range(self.length))


class RunningNumbers(DistributedSampler[int]):
    """Counts on from epoch to epoch, dealing the numbers out among ranks. Lightning leaves this kind as it is."""

    def __init__(self, samples: Samples, ranks: int = 1, rank: int = 0, epoch: int = 0) -> None:
        super().__init__(samples, ranks, rank, shuffle=False)
        self.set_epoch(epoch)

    def __iter__(self) -> Iterator[int]:
        start = self.epoch * self.total_size
        return iter(range(start + self.rank, start + self.total_size, self.num_replicas))


class LateStartingLoader(DataLoader[Any]):
    """Starts its workers when the first batch is asked for.

    In a run's first epoch, Lightning makes the iterator before the callbacks that change the data have run.
    """

    def __iter__(self) -> Any:
        yield from super().__iter__()


def shuffled_place(number: int, count: int, seed: int) -> int:
    """Returns which of `count` examples sample `number` is, when each pass takes them all once, in a new order."""
    finished_passes, place = divmod(number, count)
    return int(_order(seed, finished_passes, count)[place])


@lru_cache(2)
def _order(seed: int, finished_passes: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 4, finished_passes]).permutation(count)
