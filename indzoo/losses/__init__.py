"""Losses that work in anyone's model. They compute in float32, also under autocast."""

from indzoo.losses.adversarial import CycleLoss, LSGANLoss
from indzoo.losses.balanced_edge import BalancedEdgeLoss
from indzoo.losses.canny import CannyEdgeL1
from indzoo.losses.kernel_correlation import KernelCorrelation

__all__ = ["BalancedEdgeLoss", "CannyEdgeL1", "CycleLoss", "KernelCorrelation", "LSGANLoss"]
