"""Where in an image a classifier's evidence lies."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from indzoo.networks.pixels import resize


def evidence_maps(
    maps: list[Tensor], logits_of: Callable[[list[Tensor]], Tensor], labels: list[int], size: tuple[int, int]
) -> np.ndarray:
    """Where each image's feature maps depart from their mean in favour of its label: gradient times activation."""
    with torch.inference_mode(False), torch.enable_grad():
        leaves = [layer.to(torch.float32, copy=True).requires_grad_() for layer in maps]
        logits = logits_of(leaves)
        leads = logits[range(len(labels)), labels] - logits.mean(1)
        slopes = torch.autograd.grad(leads.sum(), leaves, materialize_grads=True)
    shares: dict[torch.Size, Tensor] = {}
    for layer, slope in zip(map(Tensor.detach, leaves), slopes, strict=True):
        share = (slope * (layer - layer.mean((2, 3), keepdim=True))).sum(1, keepdim=True) * layer[0, 0].numel()
        shares[share.shape] = share + shares.get(share.shape, 0)
    return torch.cat([resize(share, size) for share in shares.values()], 1).sum(1).cpu().numpy()
