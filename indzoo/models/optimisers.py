"""The optimisers and schedules that the models share."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def adam(model: LightningModule, betas: tuple[float, float] = (0.9, 0.999), weight_decay: float = 0.0) -> Optimizer:
    """Returns AdamW at the model's `learning_rate`."""
    fused = not model.trainer.gradient_clip_val  # Lightning can't clip gradients for the faster, fused form
    rate: Any = model.hparams["learning_rate"]
    return torch.optim.AdamW(model.parameters(), rate, betas, weight_decay=weight_decay, fused=fused)


def cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


def with_schedule(
    model: LightningModule, optimizer: Optimizer, curve: Callable[[float], float] = cosine, warm_up: float = 0.0
) -> OptimizerLRSchedulerConfig:
    """Scales the rate by `curve(share of the Trainer's run done)`, after rising for the share `warm_up` of it."""
    steps = model.trainer.estimated_stepping_batches

    def factor(step: int) -> float:
        if not 0 < steps < math.inf:  # a run without a known end
            return 1.0
        return min(1.0, (step + 1) / (warm_up * steps + 1)) * curve(min(1.0, step / steps))

    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": LambdaLR(optimizer, factor), "interval": "step"}}
