"""An export in 8 bits is checked against the original, and is written only if it answers alike."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from drawn_tyre import tyre
from skimage.metrics import peak_signal_noise_ratio as psnr
from torch import nn
from zoo import example, shipped

import indzoo
from indzoo.cli import run
from indzoo.export.calibration import Calibration
from indzoo.export.drift import Drift
from indzoo.export.gptq import STEPS, round_filters
from indzoo.export.graph_rewrites import rewrite_for_int8
from indzoo.simulate.tool import draw_tool


def save_images(images, folder="usual"):
    Path(folder).mkdir()
    for number, image in enumerate(images):
        cv2.imwrite(f"{folder}/{number}.png", image)
    return folder


def drift_of(original, copy):
    drift = Drift()
    drift.add(original, copy)
    return drift.moved


def test_sharpening_in_8_bits_costs_little_on_a_picture_that_it_was_not_calibrated_on(capsys):
    sharps = [np.atleast_3d(draw_tool(np.random.default_rng(seed)))[:300, :300, 0] for seed in range(5)]
    lows = [cv2.resize(sharp, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA) for sharp in sharps]
    handlers = list(logging.getLogger().handlers)
    Path(save_images(lows[1:]), "cut.png").write_bytes(Path("usual/0.png").read_bytes()[:300])
    run(["export", "tool-sr", "a.onnx", "--int8", "usual", "--roi", "0,0,100,100", "--bit-depth", "12"])
    assert re.search(r"(?s)Left out: .*cut\.png.*Results move too far on none of 4 images", capsys.readouterr().out)
    assert indzoo.load("a.onnx").camera == {"roi": [0, 0, 100, 100], "bit_depth": 12}
    assert logging.getLogger().handlers == handlers
    assert logging.getLogger().isEnabledFor(logging.WARNING)

    original, copy = (
        psnr(sharps[0], model.predict(lows[0]).image) for model in (shipped("tool-sr"), indzoo.load("a.onnx"))
    )
    assert copy > original - 0.1
    [blank] = onnxruntime.InferenceSession("a.onnx").run(["enlarged"], {"images": np.zeros((1, 1, 40, 40), np.float32)})
    assert blank.max() < 0.02
    stored = onnx.load("a.onnx").graph.initializer
    kernels = [onnx.numpy_helper.to_array(weights) for weights in stored if weights.data_type == onnx.TensorProto.INT8]
    assert sum(kernel.ndim == 4 for kernel in kernels) == 7
    assert max(np.abs(kernel).max() for kernel in kernels) <= 64  # or two products overflow 16 bits without VNNI


def test_a_tyre_model_that_was_calibrated_on_sound_scans_still_finds_a_gap():
    shipped("belt-cyclegan").export_onnx("a.onnx", int8=save_images([tyre()]))
    original, copy = (model.predict(tyre(gap=True)) for model in (shipped("belt-cyclegan"), indzoo.load("a.onnx")))
    assert copy.verdict == "defect"
    assert drift_of(original, copy) == []
    assert [defect.kind for defect in copy.defects] == ["gap"]
    graph = onnx.load("a.onnx").graph
    dequantised = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    assert all(node.input[1] in dequantised for node in graph.node if node.op_type.startswith("Conv"))


def test_a_model_that_8_bits_would_change_is_refused_and_the_old_file_stays():
    model = indzoo.load("tool-sr")
    with torch.no_grad():  # the same function, but one channel now takes all 256 levels
        for weights in model.network.convs[2].parameters():
            weights[:4] *= 1000
        model.network.convs[3].weight[:, :4] /= 1000
    Path("a.onnx").write_text("earlier")
    noise = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    with pytest.raises(indzoo.InputError, match=r"(?s)without int8.*0\.png: the picture"):
        model.export_onnx("a.onnx", int8=save_images([noise]))
    assert Path("a.onnx").read_text() == "earlier"


@pytest.mark.parametrize("name", ["tool-sr", "pool-hed", "belt-cyclegan"])
def test_images_that_tell_nothing_are_refused(name):
    rng = np.random.default_rng(0)
    images = [
        rng.integers(3 if name == "tool-sr" else 256, size=(96, 96), dtype=np.uint8),
        np.zeros((96, 96), np.uint8),
    ]
    with pytest.raises(indzoo.InputError, match="only 0 of the 2 images"):
        Calibration(shipped(name), save_images(images)).batches(shipped(name))


def test_a_folder_without_images_is_named():
    with pytest.raises(indzoo.InputError, match="empty"):
        shipped("tool-sr").export_onnx("a.onnx", int8=save_images([], "empty"))


@pytest.mark.parametrize("seed", range(3))
def test_rounding_stays_on_the_steps_and_errs_less_than_the_nearest_step(seed):
    rng = np.random.default_rng(seed)
    filters, patches = rng.normal(size=(8, 40)).astype(np.float32), rng.normal(size=(2000, 40)).cumsum(1)
    step = np.abs(filters).max(1, keepdims=True) / STEPS
    ours, nearest = round_filters(filters, patches[:1000].T @ patches[:1000]), np.rint(filters / step) * step
    np.testing.assert_allclose(ours / step, np.rint(ours / step), atol=1e-4)
    np.testing.assert_allclose(np.abs(ours).max(1), np.abs(filters).max(1))
    assert (patches[1000:] @ (ours - filters).T).std() < 0.6 * (patches[1000:] @ (nearest - filters).T).std()


def test_each_kind_of_change_is_noticed():
    pool = shipped("pool-hed").predict(example("pool-hed"))
    larger = shipped("pool-hed").predict(cv2.resize(example("pool-hed"), None, fx=1.1, fy=1.1))
    assert drift_of(pool, pool) == []
    assert "width goes from" in drift_of(pool, larger)[0]
    assert "verdict goes from measured to review" in drift_of(pool, shipped("pool-hed").predict(np.zeros((64, 64))))[0]

    flawed = shipped("belt-cyclegan").predict(tyre(gap=True))
    [gap] = flawed.defects
    shorter = replace(gap, box=(*gap.box[:2], gap.box[2] // 3, gap.box[3]))
    assert "is lost, or has another size" in drift_of(flawed, replace(flawed, defects=[shorter]))[0]
    assert "is new" in drift_of(flawed, replace(flawed, defects=[gap, replace(gap, box=(0, 200, 20, 220))]))[0]


@pytest.mark.parametrize("seed", range(3))
def test_rewritten_layers_give_what_pytorchs_own_do(seed):
    torch.manual_seed(seed)
    layers = nn.Sequential(nn.Conv2d(3, 20, 12, 4, 4), nn.ConvTranspose2d(20, 24, 2, 2), nn.Conv2d(24, 5, 3, padding=1))
    images = torch.rand(2, 3, *(4 * torch.randint(1, 9, (2,))).tolist())
    expected = layers.to(memory_format=torch.channels_last)(images)
    rewrite_for_int8(layers)
    assert not any(isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) for layer in layers)
    torch.testing.assert_close(layers(images), expected)


def test_a_roi_that_fits_no_image_is_named():
    model = indzoo.load("tool-sr")
    model.camera["roi"] = (0, 0, 500, 500)
    with pytest.raises(indzoo.InputError, match=r"(?s)can't be read.*is not a box"):
        Calibration(model, save_images([tyre()])).batches(model)
