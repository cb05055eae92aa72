"""Losses that work in anyone's model. They compute in float32, also under autocast."""

from indzoo.losses.adversarial import CycleLoss, LSGANLoss
from indzoo.losses.balanced_edge import BalancedEdgeLoss
from indzoo.losses.belt import defect_kind_loss, defect_map_loss, defect_score_loss, layer_loss, marked_box_loss
from indzoo.losses.canny import CannyEdgeL1
from indzoo.losses.kernel_correlation import KernelCorrelation
from indzoo.losses.outline import outline_loss
from indzoo.losses.patch_rms import patch_rms_loss
from indzoo.losses.segmentation import DefectSegmentationLoss
from indzoo.losses.wear import cutting_edge_loss, land_loss

__all__ = [
    "BalancedEdgeLoss",
    "CannyEdgeL1",
    "CycleLoss",
    "DefectSegmentationLoss",
    "KernelCorrelation",
    "LSGANLoss",
    "cutting_edge_loss",
    "defect_kind_loss",
    "defect_map_loss",
    "defect_score_loss",
    "land_loss",
    "layer_loss",
    "marked_box_loss",
    "outline_loss",
    "patch_rms_loss",
]
