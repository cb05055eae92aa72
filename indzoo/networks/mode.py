"""Evaluation mode for a while, safely for threads that share a network."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from torch import nn

_lock = Lock()
_in_use: dict[nn.Module, tuple[int, list[nn.Module]]] = {}  # how many users, and the modules that were training


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Keeps the network in evaluation mode until the last thread has left.

    If the first to leave restored the mode, the others' images would change the batch norms.
    """
    with _lock:
        users, training = _in_use.get(network, (0, []))
        if network.training:
            training = [module for module in network.modules() if module.training]
            network.eval()
        _in_use[network] = users + 1, training
    try:
        yield
    finally:
        with _lock:
            users, training = _in_use.pop(network)
            if users > 1:
                _in_use[network] = users - 1, training
            else:
                for module in training:
                    module.training = True
