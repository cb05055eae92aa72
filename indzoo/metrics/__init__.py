"""torchmetrics classes with their protocols fixed."""

from indzoo.metrics.classes import ClassScores
from indzoo.metrics.image import LPIPS, PSNR, SSIM
from indzoo.metrics.layers import Correlation, DefectScores
from indzoo.metrics.outline import EdgeScores, IoU, WidthError

__all__ = ["LPIPS", "PSNR", "SSIM", "ClassScores", "Correlation", "DefectScores", "EdgeScores", "IoU", "WidthError"]
