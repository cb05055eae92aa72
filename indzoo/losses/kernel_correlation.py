"""CGRRSS: a penalty on conv kernels that resemble each other."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.networks.precision import full_precision


class KernelCorrelation(nn.Module):
    """The sum, over layers, of alpha * the Frobenius norm of the kernels' Pearson matrix + beta * the weights' norm.

    The matrix's diagonal is left out: it is always 1, and would only damp the gradient. A constant kernel
    correlates with nothing.
    """

    def __init__(self, alpha: float = 1e-6, beta: float = 1e-6) -> None:
        super().__init__()
        self.alpha, self.beta = alpha, beta

    def forward(self, layers: Iterable[nn.Module]) -> Tensor:
        """Returns the penalty for these conv layers, of any dimension."""
        terms = [self.alpha * self.correlations(layer).norm() + self.beta * _kernels(layer).norm() for layer in layers]
        if not terms:
            raise ValueError("KernelCorrelation needs at least one conv layer.")
        return torch.stack(terms).sum()

    @staticmethod
    def correlations(layer: nn.Module) -> Tensor:
        """Returns the Pearson correlation of each kernel with each other one, with a zero diagonal."""
        kernels = _kernels(layer)
        with full_precision(kernels):
            varies = (kernels != kernels[:, :1]).any(1, keepdim=True)
            unit = F.normalize(kernels - kernels.mean(1, keepdim=True)) * varies
            return (unit @ unit.T) * (1 - torch.eye(len(unit), device=unit.device))


def _kernels(layer: nn.Module) -> Tensor:
    """Returns the weights with one row for each output channel."""
    weight = torch.as_tensor(layer.weight).float()
    if getattr(layer, "transposed", False):  # these store their input channels first
        weight = weight.unflatten(0, (getattr(layer, "groups", 1), -1)).transpose(1, 2).flatten(0, 1)
    return weight.flatten(1)
