"""torchmetrics classes with their protocols fixed."""

from indzoo.metrics.classes import ClassScores
from indzoo.metrics.image import LPIPS, PSNR, SSIM
from indzoo.metrics.outline import EdgeScores, IoU, WidthError

__all__ = ["LPIPS", "PSNR", "SSIM", "ClassScores", "EdgeScores", "IoU", "WidthError"]
