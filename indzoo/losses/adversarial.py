"""CycleGAN's two losses."""

from torch import Tensor, nn


class LSGANLoss(nn.Module):
    """Least-squares GAN loss: the mean square distance of a discriminator's scores from 1 (real) or 0 (generated)."""

    def forward(self, scores: Tensor, real: bool) -> Tensor:
        return (scores.float() - float(real)).square().mean()

    def discriminator(self, on_real: Tensor, on_generated: Tensor) -> Tensor:
        """Returns the discriminator's own loss, halved as in CycleGAN."""
        return (self(on_real, True) + self(on_generated, False)) / 2


class CycleLoss(nn.Module):
    """The mean square ("l2") or mean absolute ("l1") difference of an image from its round trip, times `weight`."""

    def __init__(self, norm: str = "l2", weight: float = 15.0) -> None:
        super().__init__()
        if norm not in ("l1", "l2"):
            raise ValueError(f"norm must be 'l1' or 'l2', not {norm!r}.")
        self.norm, self.weight = norm, weight

    def forward(self, returned: Tensor, original: Tensor) -> Tensor:
        if returned.shape != original.shape:
            raise ValueError(f"The round trip gave {[*returned.shape]} for an original of {[*original.shape]}.")
        difference = returned.float() - original.float()
        return self.weight * (difference.square() if self.norm == "l2" else difference.abs()).mean()
