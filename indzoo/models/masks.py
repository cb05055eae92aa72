"""A plain DataLoader's masks, in the one form that the losses take."""

from torch import Tensor

from indzoo.errors import InputError


def as_planes(masks: Tensor, channels: int = 1) -> Tensor:
    """Returns float32 N x channels x H x W, from any dtype. One channel may also come as N x H x W."""
    planes = masks[:, None] if masks.ndim == 3 else masks
    if planes.ndim != 4 or planes.shape[1] != channels:
        raise InputError(f"A batch's masks must be N x {channels} x H x W, not {list(masks.shape)}.")
    return planes.float()


def as_cover(masks: Tensor, channels: int = 1) -> Tensor:
    """Returns the share of each pixel that is marked. Any value from 1 up, such as 255, marks all of it."""
    return as_planes(masks, channels).clamp(0, 1)
