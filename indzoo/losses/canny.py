"""ToolSR's loss: pixel L1 plus the difference between Canny edge maps, with a gradient."""

import torch
from torch import Tensor, nn

from indzoo.networks.pixels import luma
from indzoo.networks.precision import full_precision


class CannyEdgeL1(nn.Module):
    """(1 - edge_weight) * L1 + edge_weight * L1 between soft Canny maps, for NCHW images in [0, 1].

    Canny's thinning and thresholds are steps with no gradient. The soft map keeps its blur, its Sobel magnitude and
    its two thresholds, but rises smoothly through them and is not thinned: a thin edge that is one pixel off would
    cost twice as much as none at all, which teaches a network to blur.

    `low` and `high` are OpenCV's thresholds divided by 255.
    """

    def __init__(self, edge_weight: float = 0.3, low: float = 0.3, high: float = 0.9, sigma: float = 1.0) -> None:
        super().__init__()
        if not 0 <= edge_weight <= 1:
            raise ValueError(f"edge_weight must lie between 0 and 1, not {edge_weight}.")
        if not 0 < low < high < 1:
            raise ValueError(f"Thresholds need 0 < low < high < 1 (OpenCV's divided by 255), not {low} and {high}.")
        self.edge_weight, self.low, self.high, self.sigma = edge_weight, low, high, sigma

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        if output.shape != target.shape:
            raise ValueError(f"The output is {[*output.shape]} but the target is {[*target.shape]}.")
        pixel = (output.float() - target.float()).abs().mean()
        if self.edge_weight == 0:
            return pixel
        return (1 - self.edge_weight) * pixel + self.edge_weight * self.edge_term(output, target)

    def edge_term(self, output: Tensor, target: Tensor) -> Tensor:
        return (self.soft_edges(output) - self.soft_edges(target)).abs().mean()

    def soft_edges(self, images: Tensor) -> Tensor:
        """Returns a map that is near 0 below `low`, a half midway between the thresholds, and near 1 above `high`."""
        from kornia.filters import filter2d, gaussian_blur2d, get_sobel_kernel2d  # only here: `predict` needs none

        with full_precision(images):
            # Many channels are filtered far faster than many images of one; but Inductor mistakes their layout.
            axis = 0 if torch.compiler.is_compiling() else 1
            planes = luma(images).transpose(0, axis)
            blurred = gaussian_blur2d(planes, 5, (self.sigma, self.sigma))
            across, down = (filter2d(blurred, sobel[None], "replicate") for sobel in get_sobel_kernel2d())
            # Without the small constant, the root's gradient is infinite on flat ground.
            magnitude = (across.square() + down.square() + 1e-6).sqrt().transpose(0, axis)
            return torch.sigmoid((magnitude - (self.low + self.high) / 2) * (4 / (self.high - self.low)))

    def edges(self, images: Tensor) -> Tensor:
        """Returns the thin 0/1 Canny map with the same settings, for choosing thresholds. It has no gradient."""
        from kornia.filters import canny

        with full_precision(images):
            return canny(luma(images), self.low, self.high, 5, (self.sigma, self.sigma))[1]
