"""torchmetrics classes with their protocols fixed."""

from indzoo.metrics.image import LPIPS, PSNR, SSIM

__all__ = ["LPIPS", "PSNR", "SSIM"]
