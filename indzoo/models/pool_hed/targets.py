"""A plain DataLoader's pool labels, as the signed distances that the models learn from."""

import cv2
import numpy as np
import torch
from torch import Tensor

from indzoo.geometry import signed_distance
from indzoo.models.masks import as_planes


@torch.compiler.disable
def as_distance(targets: Tensor, size: tuple[int, int] | None = None) -> Tensor:
    """Returns signed distances, N x 1 x H x W, from masks or distances. They are resized to `size` if it is given."""
    planes = as_planes(targets)
    are_distances = targets.is_floating_point() and bool(planes.min() < 0)  # masks are nowhere negative
    if are_distances and size in (None, planes.shape[-2:]):
        return planes
    inside = planes > (0 if are_distances else 0.5)
    covers = list(inside[:, 0].float().cpu().numpy())
    if size:
        covers = [cv2.resize(cover, size[::-1], interpolation=cv2.INTER_AREA) for cover in covers]
    distances = np.stack([signed_distance(cover) for cover in covers])
    return torch.from_numpy(distances)[:, None].to(targets.device)
