"""A plain DataLoader's pool labels, as the signed distances that the models learn from."""

import cv2
import numpy as np
import torch
from torch import Tensor

from indzoo.geometry import signed_distance


@torch.compiler.disable
def as_distance(targets: Tensor, size: tuple[int, int] | None = None) -> Tensor:
    """N x 1 x H x W, resized to `size` if given. Distances are negative somewhere, and masks nowhere."""
    targets = targets[:, None] if targets.ndim == 3 else targets
    are_masks = not targets.is_floating_point() or bool(targets.min() >= 0)
    if not are_masks and size in (None, targets.shape[-2:]):
        return targets.float()
    inside = targets > 0.5 if are_masks and targets.is_floating_point() else targets > 0
    covers = inside[:, 0].float().cpu().numpy()
    if size:
        covers = np.stack([cv2.resize(cover, size[::-1], interpolation=cv2.INTER_AREA) for cover in covers])
    return torch.from_numpy(np.stack([signed_distance(cover) for cover in covers]))[:, None].to(targets.device)
