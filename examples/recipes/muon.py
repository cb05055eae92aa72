"""Muon (K. Jordan et al., 2024): momentum whose update is made orthogonal. From scratch it beats Adam step for step."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from indzoo.models.base import Model


class Muon(torch.optim.AdamW):
    """Muon for the inner conv weights, scaled to Adam's step size so that one rate serves; AdamW for the rest."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        [group] = self.param_groups
        alike: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None and weight.ndim == 4 and min(weight.shape[:2]) >= 16:
                alike[weight.shape].append(weight)
        with torch.no_grad():
            for shape, weights in alike.items():
                gradient = torch.stack([weight.grad for weight in weights]).flatten(2)
                state = self.state[weights[0]]
                state["momentum"] = gradient.lerp(state.get("momentum", gradient), 0.95)
                update = _orthogonal(gradient.lerp(state["momentum"], 0.95)) * (0.2 * max(gradient.shape[1:]) ** 0.5)
                for weight, own in zip(weights, update.view(-1, *shape), strict=True):
                    weight.add_(own.add(weight, alpha=group["weight_decay"]), alpha=-group["lr"])
                    weight.grad = None  # so that AdamW passes it by
        super().step()
        return loss


def _orthogonal(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring every singular value near 1."""
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


def use_muon(model: Model[Any], weight_decay: float = 0.05) -> None:
    def configure() -> Any:
        optimizer = Muon(model.parameters(), model.hparams["learning_rate"], (0.9, 0.99), weight_decay=weight_decay)
        return model.cosine_schedule(optimizer, warm_up=0.03)

    model.configure_optimizers = configure
