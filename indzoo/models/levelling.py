"""Bringing pictures to one exposure inside a network, for its exported graph and for plain DataLoaders."""

from torch import Tensor

from indzoo.pipelines.segmentation import LEVEL, MOST_GAIN


def normalize_exposure_batch(pictures: Tensor, brightest: float = 1.0) -> Tensor:
    """Returns each picture of NCHW as `pipelines.segmentation.normalize_exposure` would."""
    light = pictures.square().sum((1, 2, 3), keepdim=True) / pictures.sum((1, 2, 3), keepdim=True).clamp_min(1e-6)
    return (pictures * LEVEL / light.clamp_min(LEVEL / MOST_GAIN)).clamp(0.0, brightest)
