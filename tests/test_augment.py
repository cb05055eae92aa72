"""The shared photometric augmentation changes what its settings name, and nothing else."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from indzoo.augment import ColorJitter, color_jitter

IMAGE = np.random.default_rng(0).uniform(0.1, 0.9, (24, 32, 3)).astype(np.float32)


def jitter(image, seed=0, **settings):
    return color_jitter(np.random.default_rng(seed), image, ColorJitter(**settings))


@pytest.mark.parametrize("image", [IMAGE, IMAGE[..., :1], IMAGE[..., 0]], ids=["colour", "one channel", "grey"])
def test_any_image_keeps_its_shape_and_range(image):
    ranges = dict.fromkeys(["blur", "gamma", "contrast", "gain", "shading", "tint", "saturation", "noise"], (0.5, 2))
    changed = jitter(image, **ranges)
    assert changed.shape == image.shape
    assert changed.dtype == np.float32
    np.testing.assert_array_equal(changed, changed.clip(0, 1))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, IMAGE),
        ({"gamma": (2, 2), "gamma_pivot": 0.5, "max_value": 2}, 2 * IMAGE**2),
        ({"contrast": (0.5, 0.5)}, (IMAGE + IMAGE.mean()) / 2),
        ({"gain": (2, 2), "offset": (-0.3, -0.3)}, (2 * IMAGE - 0.3).clip(0, 1)),
        ({"saturation": (0, 0)}, IMAGE.mean(2, keepdims=True).repeat(3, 2)),
        ({"blur": (1, 1)}, gaussian_filter(IMAGE, 1, mode="mirror", radius=2, axes=(0, 1))),
    ],
)
def test_each_change_follows_its_formula(settings, expected):
    np.testing.assert_allclose(jitter(IMAGE, **settings), expected, atol=1e-5)


def test_a_change_is_made_as_often_as_its_chance():
    results = [jitter(IMAGE, seed, noise=(0.01, 0.02), noise_chance=0.3) for seed in range(500)]
    assert np.mean([not np.array_equal(result, IMAGE) for result in results]) == pytest.approx(0.3, abs=0.06)
