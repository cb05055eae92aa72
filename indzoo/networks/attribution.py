"""Where in an image a classifier's evidence lies."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from indzoo.pixels import resize


def evidence_map(
    maps: list[Tensor], logits_of: Callable[[list[Tensor]], Tensor], label: int, size: tuple[int, int]
) -> np.ndarray:
    """Where one image's feature maps depart from their mean in favour of `label`: gradient times activation."""
    with torch.enable_grad():
        leaves = [layer.detach().float().requires_grad_() for layer in maps]
        logits = logits_of(leaves)[0]
        slopes = torch.autograd.grad(logits[label] - logits.mean(), leaves, materialize_grads=True)
    evidence = np.zeros(size, np.float32)
    for layer, slope in zip(map(Tensor.detach, leaves), slopes, strict=True):
        share = (slope * (layer - layer.mean((2, 3), keepdim=True))).sum(1, keepdim=True) * layer[0, 0].numel()
        evidence += resize(share, size)[0, 0].cpu().numpy()
    return evidence
