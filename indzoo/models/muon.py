"""Muon (K. Jordan et al., 2024) in float32, for short fits on a CPU.

timm's works in bfloat16, which most plant computers emulate: its step then takes as long as the backward pass.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
_LEAST_CHANNELS = 16


def orthogonalised(matrices: Tensor) -> Tensor:
    """Returns N x rows x columns matrices with every singular value brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


class Muon(torch.optim.Optimizer):
    """Inner conv weights follow their orthogonalised momentum, scaled like Adam's steps. The rest follow Adam."""

    def __init__(self, weights: Iterable[Any], rate: float) -> None:
        super().__init__(weights, {"lr": rate, "betas": (0.9, 0.99)})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                by_shape = defaultdict(list)
                for weight in (weight for weight in group["params"] if weight.grad is not None):
                    if weight.ndim == 4 and min(weight.shape[:2]) >= _LEAST_CHANNELS:
                        by_shape[weight.shape].append(weight)
                    else:
                        self._adam_step(weight, group["lr"], *group["betas"])
                for weights in by_shape.values():
                    self._muon_step(weights, group["lr"], group["betas"][0])
        return loss

    def _running_mean(self, weight: Tensor, name: str, value: Any, keep: float) -> Tensor:
        return self.state[weight].setdefault(name, torch.zeros_like(weight)).lerp_(value, 1 - keep)

    def _adam_step(self, weight: Any, rate: float, keep: float, keep_square: float) -> None:
        steps = self.state[weight]["step"] = self.state[weight].get("step", 0) + 1
        mean = self._running_mean(weight, "momentum", weight.grad, keep) / (1 - keep**steps)
        square = self._running_mean(weight, "square", weight.grad.square(), keep_square) / (1 - keep_square**steps)
        weight.addcdiv_(mean, square.sqrt() + 1e-8, value=-rate)

    def _muon_step(self, weights: list[Any], rate: float, keep: float) -> None:
        ahead = []
        for weight in weights:
            momentum = self._running_mean(weight, "momentum", weight.grad, keep)
            ahead.append(weight.grad.lerp(momentum, keep).flatten(1))  # Nesterov's look ahead
        for weight, update in zip(weights, orthogonalised(torch.stack(ahead)), strict=True):
            weight.add_(update.reshape(weight.shape), alpha=-rate * 0.2 * max(update.shape) ** 0.5)
