"""ToolSR: its networks, its shipped weights and its real pairs."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional as F
from zoo import shipped, trainer

import indzoo
from indzoo.camera import Frame
from indzoo.camera.noise import noise_of
from indzoo.data.tool.registration import register
from indzoo.data.tool.transforms import DEGRADATIONS
from indzoo.images import to_bytes
from indzoo.networks.pixels import enlarge
from indzoo.networks.super_resolution import SubPixelDeconv
from indzoo.simulate.tool import draw_glints, draw_tool

both = pytest.mark.parametrize("name", ["tool-sr", "tool-sr-paper"])
scales = pytest.mark.parametrize("scale", [2, 3, 4])


def tool(seed=1, size=288):
    return draw_tool(np.random.default_rng(seed), size)


def test_the_papers_network_has_its_98k_parameters():
    assert round(sum(parameter.numel() for parameter in indzoo.ToolSR().parameters()), -3) == 98_000


@scales
def test_the_small_conv_is_the_transposed_conv(scale):
    deconv, x = SubPixelDeconv(5, scale), torch.randn(2, 5, 6, 7)
    plain = F.conv_transpose2d(x, deconv.weight, deconv.bias, scale, deconv.padding, deconv.output_padding)
    torch.testing.assert_close(F.pixel_shuffle(deconv(x), scale), plain)


@scales
def test_enlarge_is_opencvs_bicubic(scale):
    image = torch.rand(1, 1, 9, 11)
    theirs = cv2.resize(image[0, 0].numpy(), None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    np.testing.assert_allclose(enlarge(image, scale)[0, 0], theirs, atol=1e-5)


@both
def test_tiles_equal_the_whole_image(name):
    model, image = indzoo.load(name), tool(size=150)
    model.cpu_tile = 1000
    whole = model.predict(image).image
    model.cpu_tile = 37
    assert np.abs(model.predict(image).image.astype(int) - whole).max() <= 1


@both
@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_shipped_weights_beat_bicubic(name, degradation):
    sharp = tool(99)
    low = to_bytes(DEGRADATIONS[degradation](sharp / np.float32(255), 3, np.random.default_rng(0)))
    bicubic = cv2.resize(low, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    assert cv2.PSNR(shipped(name).predict(low).image, sharp) > cv2.PSNR(bicubic, sharp) + 0.5


@both
def test_nothing_is_invented_and_edges_stay_put(name):
    for level in (10, 128, 240):
        flat = shipped(name).predict(np.full((40, 40), level, np.uint8)).image[15:-15, 15:-15]
        assert np.abs(flat.astype(int) - level).max() <= 1
    step = np.tile(np.uint8([40] * 20 + [90] + [200] * 19), (40, 1))
    row = (shipped(name).predict(step).image[60] - 40.0) / 160
    assert row[45:75].sum() == pytest.approx(3 * (4 + 50 / 160), abs=0.3)


def test_colour_goes_through_y_and_keeps_depth_and_alpha():
    rgba = np.dstack([tool(seed, 48) // 4 + 90 for seed in range(4)]).astype(np.uint16) * 257
    result = shipped("tool-sr").predict(rgba).image
    assert (result.dtype, result.shape) == (np.uint16, (144, 144, 4))
    change = result - cv2.resize(rgba.astype(np.float32), None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    assert np.ptp(change[..., :3], axis=2).max() < 2
    assert np.abs(change[..., 3]).max() < 2
    assert np.abs(change).max() > 2
    bgr = shipped("tool-sr").predict(rgba[..., 2::-1], bgr=True)
    np.testing.assert_array_equal(bgr.image[..., ::-1], result[..., :3])
    np.testing.assert_array_equal(indzoo.read_image(bgr.save("out")[0]), result[..., :3])


def test_real_pairs_stay_aligned_and_wrong_sizes_are_named():
    Path("low").mkdir()
    Path("high").mkdir()
    for seed in range(3):
        cv2.imwrite(f"low/{seed}_LR.png", tool(seed, 32))
        cv2.imwrite(f"high/{seed}.png", tool(seed, 32).repeat(2, 0).repeat(2, 1))
    data = indzoo.ToolDataModule(".", scale=2, patch=40)
    data.setup("fit")
    low, high = next(iter(data.train_dataloader()))
    assert torch.equal(low, high[..., ::2, ::2])
    assert torch.equal(low, high[..., 1::2, 1::2])
    with pytest.raises(indzoo.InputError, match=r"high.1\.png \(64x64\) is not 3 times .*low.1_LR\.png"):
        trainer().fit(indzoo.FastToolSR(), indzoo.ToolDataModule("."))


@pytest.mark.parametrize("scale", [2, 4])
def test_the_other_scales_beat_bicubic(scale):
    sharp = tool(99)
    low = to_bytes(DEGRADATIONS["bicubic"](sharp / np.float32(255), scale, np.random.default_rng(0)))
    bicubic = cv2.resize(low, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    assert cv2.PSNR(shipped(f"tool-sr-x{scale}").predict(low).image, sharp) > cv2.PSNR(bicubic, sharp) + 0.5


@pytest.mark.parametrize("noise", [1, 4, 12])
def test_the_noise_is_read_from_the_calm_part_of_a_picture(noise):
    rng, picture = np.random.default_rng(noise), np.full((384, 384), 0.4)
    picture[:, :192] = draw_glints(rng)[:, :192] / 255
    assert 0.6 * noise < 255 * noise_of(Frame(to_bytes(rng.normal(picture, noise / 255)))) < 1.2 * noise


@pytest.mark.parametrize("seed", range(4))
def test_a_pair_is_registered_whatever_its_shift_turn_scale_and_light(seed):
    rng = np.random.default_rng(seed)
    sharp = sum(cv2.GaussianBlur(rng.standard_normal((360, 420), np.float32), (0, 0), s) * s for s in (2, 8)) / 4 + 0.5
    low = cv2.resize(sharp, (140, 120), interpolation=cv2.INTER_AREA)
    matrix = cv2.getRotationMatrix2D((210, 180), rng.uniform(-2, 2), rng.uniform(0.94, 1.06))
    matrix[:, 2] += rng.uniform(-25, 25, 2)
    shot = cv2.warpAffine(sharp, matrix, (410, 355), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
    (rows, columns), placed = register(low, shot * np.float32(rng.uniform(0.7, 0.9)), 3)
    truth = sharp[rows.start * 3 : rows.stop * 3, columns.start * 3 : columns.stop * 3]
    assert truth.size > 0.6 * sharp.size
    assert np.sqrt(np.square(placed - truth).mean()) < 1.5 / 255


def test_a_pair_of_two_views_is_named():
    Path("low").mkdir()
    Path("high").mkdir()
    for name, other in {"right": 0, "wrong": 1}.items():
        sharp = [draw_glints(np.random.default_rng(seed), 192) for seed in (0, other)]
        cv2.imwrite(f"high/{name}.png", sharp[0])
        cv2.imwrite(f"low/{name}.png", cv2.resize(sharp[1], (64, 64), interpolation=cv2.INTER_AREA))
    with pytest.raises(indzoo.InputError, match=r"wrong\.png .* same view as .*wrong\.png") as raised:
        indzoo.ToolDataModule(".").setup("fit")
    assert "right.png" not in str(raised.value)
