"""The loss of the fast ToolSR."""

from torch import Tensor


def patch_rms_loss(output: Tensor, target: Tensor) -> Tensor:
    """Returns the mean of each NCHW patch's root-mean-square error, so that busy patches don't drown out smooth ones.

    Where the target is white, a brighter output costs nothing: it will be clipped, as the target was.
    """
    error = output.float() - target.float()
    error = error.where(target < 1, error.clamp(max=0))
    return (error.square().mean((1, 2, 3)) + 1e-10).sqrt().mean()
