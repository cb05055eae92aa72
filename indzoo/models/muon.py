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
    """N x rows x columns, with every singular value brought near 1."""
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
                alike = defaultdict(list)
                for weight in (weight for weight in group["params"] if weight.grad is not None):
                    if weight.ndim == 4 and min(weight.shape[:2]) >= _LEAST_CHANNELS:
                        alike[weight.shape].append(weight)
                    else:
                        self._adam(weight, group["lr"], *group["betas"])
                for weights in alike.values():
                    self._muon(weights, group["lr"], group["betas"][0])
        return loss

    def _mean(self, weight: Tensor, name: str, value: Any, keep: float) -> Tensor:
        return self.state[weight].setdefault(name, torch.zeros_like(weight)).lerp_(value, 1 - keep)

    def _adam(self, weight: Any, rate: float, keep: float, keep_square: float) -> None:
        steps = self.state[weight]["step"] = self.state[weight].get("step", 0) + 1
        mean = self._mean(weight, "momentum", weight.grad, keep) / (1 - keep**steps)
        square = self._mean(weight, "square", weight.grad.square(), keep_square) / (1 - keep_square**steps)
        weight.addcdiv_(mean, square.sqrt() + 1e-8, value=-rate)

    def _muon(self, weights: list[Any], rate: float, keep: float) -> None:
        ahead = [own.grad.lerp(self._mean(own, "momentum", own.grad, keep), keep).flatten(1) for own in weights]
        for weight, update in zip(weights, orthogonalised(torch.stack(ahead)), strict=True):
            weight.add_(update.reshape(weight.shape), alpha=-rate * 0.2 * max(update.shape) ** 0.5)
