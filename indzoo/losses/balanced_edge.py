"""HED's class-balanced cross-entropy."""

from torch import Tensor, nn
from torch.nn import functional as F


class BalancedEdgeLoss(nn.Module):
    """Cross-entropy in which an image's few edge pixels weigh as much as all its others.

    Takes NCHW logits and N x 1 x H x W targets in [0, 1]; every channel is held to the same target. This is HED's
    loss over 2 β (1 - β) H W, so that its size does not depend on the image's, and an image with no edges
    still teaches.
    """

    def forward(self, logits: Tensor, edges: Tensor) -> Tensor:
        logits, edges = logits.float(), edges.float()
        on_edge = (F.softplus(-logits) * edges).sum((2, 3)) / edges.sum((2, 3)).clamp_min(1)
        off_edge = (F.softplus(logits) * (1 - edges)).sum((2, 3)) / (1 - edges).sum((2, 3)).clamp_min(1)
        return (on_edge + off_edge).mean() / 2
