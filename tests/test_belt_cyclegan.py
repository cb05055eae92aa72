"""BeltCycleGAN: its gradients, its layers and its training data."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch.nn import functional as F
from zoo import SMALL_MODELS, shipped, small_data, trainer

import indzoo
from indzoo.data.belt.scans import find_regions
from indzoo.images import to_bytes
from indzoo.metrics import Correlation
from indzoo.networks.cyclegan import ImageHistory, PatchGAN
from indzoo.networks.layer_net import log_contrast, recombine
from indzoo.simulate.belt import draw_tyres


def tyre(height=300, gap=None):
    """Returns a scan from formulas, not from the simulator: sidewall, belt from x = 160 to 360, and sidewall."""
    y, x = np.indices((height, 520))
    belt = (x >= 160) & (x < 360)
    phases = {"carcass": y / 7, "belt_rising": (x + 0.4 * y) / 6, "belt_falling": (x - 0.5 * y) / 6.5}
    layers = {}
    for name, phase in phases.items():
        cords = (0.5 + 0.5 * np.cos(2 * np.pi * phase)) ** 1.5 * (belt | (name == "carcass"))
        layers[name] = 1 - 0.6 * cords * ~((name == gap) & (np.abs(phase - phase[150, 260].round() - 0.5) < 1))
    noise = np.random.default_rng(0).normal(0, 0.005, belt.shape)
    return to_bytes(0.08 + 0.55 * np.prod(list(layers.values()), 0) + noise), layers


def test_one_optimiser_gets_the_gradients_that_two_would():
    model = indzoo.BeltCycleGAN(width=4, blocks=1, tile=32, history=0, identity_share=0)
    scan, layer = torch.rand(2, 1, 1, 32, 32)
    terms = model.losses({"scan": scan, "layer": layer, "simulated": scan, "defects": torch.zeros(1, 3, 32, 32)})
    sum(terms.values()).backward()

    (g, f), (d_layer, d_scan) = model.generators.values(), model.discriminators.values()

    def distance_from(scores, goal):
        return F.mse_loss(scores, torch.full_like(scores, goal))

    cycle = F.mse_loss(2 * f(g(scan)) - 1, 2 * scan - 1) + F.mse_loss(2 * g(f(layer)) - 1, 2 * layer - 1)
    generators = distance_from(d_layer(g(scan)), 1) + distance_from(d_scan(f(layer)), 1) + 15 * cycle
    judged = [(d_layer, layer, g(scan)), (d_scan, scan, f(layer))]
    discriminators = sum(distance_from(d(real), 1) + distance_from(d(made.detach()), 0) for d, real, made in judged) / 2
    for loss, networks in ((generators, model.generators), (discriminators, model.discriminators)):
        expected = torch.autograd.grad(loss, list(networks.parameters()))
        torch.testing.assert_close([p.grad for p in networks.parameters()], list(expected), atol=1e-3, rtol=1e-3)


def test_max_steps_means_batches_and_the_rate_decays_linearly():
    model, rates = SMALL_MODELS["belt-cyclegan-paper"](), []
    watch = LambdaCallback(on_train_batch_start=lambda run, *_: rates.append(run.optimizers[0].param_groups[0]["lr"]))
    trainer(max_steps=10, max_epochs=-1, callbacks=[watch], limit_val_batches=0).fit(model, small_data(model))
    assert np.divide(rates, 2e-3) == pytest.approx([1] * 6 + [0.8, 0.6, 0.4, 0.2])


def test_patchgan_has_the_originals_shape_and_history_replays_half():
    assert PatchGAN(width=4)(torch.rand(1, 1, 256, 256)).shape == (1, 1, 30, 30)
    history = ImageHistory(50)
    shown = np.array([history.exchange(torch.full((1, 1, 1, 1), step), step).item() for step in range(450)])
    assert (shown[:50] == np.arange(50)).all()
    assert 0.4 < (shown[50:] < np.arange(50, 450)).mean() < 0.6


def test_layers_are_separated_and_absent_where_they_should_be():
    scan, truth = tyre()
    result = shipped("belt-cyclegan").predict(scan)
    assert result.defects == []
    for name, layer in result.layers.items():
        assert layer.dtype == np.float32
        assert 0 <= layer.min() <= layer.max() <= 1
        assert np.corrcoef(layer[:, 170:350].ravel(), truth[name][:, 170:350].ravel())[0, 1] > 0.93
        assert name == "carcass" or layer[:, :140].std() < 0.02


@pytest.mark.parametrize("layer", ["carcass", "belt_rising", "belt_falling"])
def test_a_gap_is_kept_and_boxed_in_its_own_layer(layer):
    (scan, truth), whole = tyre(gap=layer), tyre()[1]
    result = shipped("belt-cyclegan").predict(np.pad(scan, 20), roi=(20, 20, 540, 320))
    assert {defect.layer for defect in result.defects} == {layer}
    x0, y0, x1, y1 = result.defects[0].box
    assert x0 < 280 < x1
    assert y0 < 175 < y1
    assert result.layers[layer][truth[layer] - whole[layer] > 0.4].mean() > 0.85


def test_a_long_scan_shows_no_seams():
    model, scan = indzoo.load("belt-cyclegan"), tyre(1500)[0]
    model.mixed_precision = False
    with torch.no_grad():
        whole = model(torch.from_numpy(scan)[None, None] / 255)[0]
    np.testing.assert_allclose(np.stack(list(model.predict(scan).layers.values())), whole, atol=1 / 255)


def test_the_way_back_needs_every_true_layer():
    tyres = draw_tyres(0, 8, 96, belt_only=True)

    def likeness(layers):
        return Correlation()(recombine(layers, tyres.scans) / 8 + 0.5, log_contrast(tyres.scans) / 8 + 0.5)

    assert likeness(tyres.layers) > 0.9
    assert likeness(tyres.layers.roll(1, 0)) < 0.4
    assert likeness(tyres.layers[:, 1:]) < likeness(tyres.layers) - 0.05


def test_regions_are_found():
    belt, sidewall = find_regions(tyre()[0] / 255)
    assert np.allclose(belt, [(160, 360)], atol=12)
    assert np.allclose(sidewall, [(0, 160), (360, 520)], atol=12)


@pytest.mark.parametrize("layer", [None, "carcass", "belt_rising"])
@pytest.mark.parametrize("in_tiles", [False, True])
def test_fit_on_whole_scans_or_cyclegans_folders(layer, in_tiles):
    scan = tyre()[0]
    files = {"trainA/a.png": scan[:64, 200:264], "trainB/b.png": scan[:64, :64], "testA/c.png": scan[-64:, 200:264]}
    for name, pixels in (files if in_tiles else {"train/a.png": scan, "test/b.png": scan[::-1]}).items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"data/{name}", pixels)
    model = indzoo.BeltCycleGAN(layer, 4, 1, 32) if layer else SMALL_MODELS["belt-cyclegan"]()
    before = model.discriminators["layer"].layers[0].weight.clone()
    data = indzoo.BeltDataModule("data")
    run = indzoo.fit(model, data, "a.safetensors", max_steps=2, accelerator="cpu")
    assert not torch.equal(before, model.discriminators["layer"].layers[0].weight)
    assert list(run.test(model, data, verbose=False)[0]) == ["test_input_ssim"]
    assert len(indzoo.load("a.safetensors").predict(scan).layers) == (1 if layer else 3)


@pytest.mark.parametrize("roots", [["scans", "tiles"], ["tiles", "scans"]])
def test_tiles_of_one_layer_are_never_taken_for_scans_in_either_order(roots):
    scan = tyre()[0]
    files = {"scans/a.png": scan, "tiles/trainA/a.png": scan[:64, 200:264], "tiles/trainB/b.png": scan[:64, :64] * 0}
    for name, pixels in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(name, pixels)
    data = indzoo.BeltDataModule(roots, batch_size=40)

    def first_batch(model):
        data.meet(model, "fit")
        return next(iter(data.train_dataloader()))

    assert first_batch(SMALL_MODELS["belt-cyclegan"]())["scan"].min() > 0  # none is the black tile of trainB
    assert first_batch(indzoo.BeltCycleGAN("belt_rising", 4, 1, 32))["layer"].max() == 0  # none is a scan's carcass


@pytest.mark.parametrize("name", ["belt-cyclegan", "belt-cyclegan-paper"])
def test_scans_with_no_truth_have_a_val_loss(name):
    scans = torch.utils.data.DataLoader(draw_tyres(0, 2, 50).scans)
    [scores] = trainer().validate(SMALL_MODELS[name](), scans, verbose=False)
    assert scores["val_loss"] > 0
