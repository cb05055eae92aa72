"""A Gaussian model of feature vectors: which class is nearest, and how strange a vector is to all of them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.networks.precision import full_precision


class NoveltyScores(NamedTuple):
    distances: Tensor
    """N x 2: the angle (as a chord) to the nearest class, and the distance to it.

    The angle tells a new defect from a pronounced known one. The distance catches what is no sheet at all.
    """
    strangeness: Tensor
    """The score is above 1 for plain sheet, for clutter, and further out than nearly all held-out images."""
    plain: Tensor
    clutter: Tensor


class GaussianClassModel(nn.Module):
    """Whitens features by the spread within classes, and knows where each class lies.

    Beside the `classes` it has two more places: for plain sheet, which is the nearest thing to a faint defect, and for
    clutter, which stands for pictures of other things.
    """

    centre: Tensor
    whitening: Tensor
    means: Tensor
    limits: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("whitening", torch.eye(features))
        self.register_buffer("means", torch.zeros(classes + 2, features))
        self.register_buffer("limits", torch.ones(2))

    def fit(self, features: Tensor, labels: Tensor, images: int) -> None:
        """Fits the model. The two labels after the classes mark plain sheet and clutter. Few `images` shrink more."""
        features, labels = features.cpu().double(), labels.cpu()  # not every device has float64
        members = F.one_hot(labels, len(self.means)).double()
        counts = members.sum(0)
        means = members.T @ features / counts.clamp_min(1)[:, None]
        centre = means[:-2][counts[:-2] > 0].mean(0)
        sheet = labels < len(means) - 1  # clutter's wide spread would dull the very directions that reveal it
        spread = features[sheet].std(0) + 1e-3
        residuals = (features - means[labels])[sheet] / spread
        covariance = residuals.T @ residuals / len(residuals)
        covariance.diagonal().add_((0.1 + 50 / images) * covariance.diagonal().mean() + 1e-6)
        root = torch.linalg.cholesky(covariance)
        whitening = torch.linalg.solve_triangular(root, torch.diag(1 / spread), upper=False).T
        self.centre.copy_(centre.float())
        self.whitening.copy_(whitening.float())
        self.means.copy_(((means - centre) @ whitening * (counts > 0)[:, None]).float())

    def forward(self, features: Tensor) -> Tensor:
        with full_precision(features):
            return (features.float() - self.centre.float()) @ self.whitening.float()

    def discriminant(self) -> tuple[Tensor, Tensor]:
        """Returns the weight and bias of the linear layer that picks the nearest class."""
        return self.means[:-2], -self.means[:-2].square().sum(1) / 2

    def place(self, whitened: Tensor) -> NoveltyScores:
        with full_precision(whitened):
            means = self.means.float()
            chords = (2 - 2 * F.normalize(whitened) @ F.normalize(means).T).clamp_min(1e-6).sqrt()
            gaps = torch.linalg.vector_norm(whitened[:, None] - means, dim=2)
        chord, plain_chord, clutter_chord = chords[:, :-2].amin(1), chords[:, -2], chords[:, -1]
        gap, plain_gap = gaps[:, :-2].amin(1), gaps[:, -2]
        distances = torch.stack([chord, gap], 1)
        knows_plain = (means[-2] != 0).any()
        plain = (plain_gap < gap.minimum(self.limits[1])) & knows_plain
        clutter = clutter_chord < chord.minimum(plain_chord)
        strangeness = (distances / self.limits).amax(1).maximum(chord / clutter_chord).maximum(plain * 1.001)
        return NoveltyScores(distances, strangeness, plain, clutter)

    def set_limits(self, distances: Tensor, flagged: float = 0.025) -> None:
        """Sets the limits so that the share `flagged` of the held-out images with these `distances` is unfamiliar."""
        angle, distance = distances.quantile(1 - flagged, dim=0, interpolation="higher")
        self.limits.copy_(torch.stack([angle, 1.5 * distance]).clamp_min(1e-3))
