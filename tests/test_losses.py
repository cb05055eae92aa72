"""The public losses, against OpenCV, NumPy and their formulas."""

import math

import cv2
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from indzoo import losses
from indzoo.losses import BalancedEdgeLoss, CannyEdgeL1, CycleLoss, KernelCorrelation, LSGANLoss
from indzoo.networks.pixels import enlarge, shrink
from indzoo.networks.pool_net import PoolMaps
from indzoo.simulate.tool import draw_tool


@pytest.fixture(params=range(3))
def sharp(request):
    return torch.from_numpy(draw_tool(np.random.default_rng(request.param), 192))[None, None] / 255


def test_canny_edges_agree_with_opencv(sharp):
    loss = CannyEdgeL1()
    blurred = cv2.GaussianBlur(sharp[0, 0].numpy() * 255, (5, 5), 1).round().astype(np.uint8)
    theirs = cv2.Canny(blurred, loss.low * 255, loss.high * 255, L2gradient=True) > 0
    ours, soft = loss.edges(sharp)[0, 0].numpy() > 0, loss.soft_edges(sharp)[0, 0].numpy()
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.9
    # The map that carries the gradient is high on OpenCV's edges, and low away from them.
    assert soft[theirs].mean() > 0.6
    assert soft[cv2.dilate(theirs.astype(np.uint8), np.ones((7, 7))) == 0].mean() < 0.1


def test_the_edge_term_changes_the_gradient(sharp):
    output = enlarge(shrink(sharp, 3), 3).requires_grad_()
    plain, edged = (torch.autograd.grad(CannyEdgeL1(weight)(output, sharp), output)[0] for weight in (0, 0.3))
    assert F.cosine_similarity(plain.flatten(), edged.flatten(), 0) < 0.97


def test_the_edge_term_ranks_sharp_above_blurred_above_blank(sharp):
    candidates = [sharp, enlarge(shrink(sharp, 2), 2), enlarge(shrink(sharp, 4), 4), torch.full_like(sharp, 0.5)]
    assert (np.diff([CannyEdgeL1().edge_term(candidate, sharp) for candidate in candidates]) > 0).all()


def test_canny_loss_is_finite_on_black_and_ignores_autocast(sharp):
    black = torch.zeros_like(sharp, requires_grad=True)
    with torch.autocast("cpu"):
        loss = CannyEdgeL1()(black, sharp)
    assert loss == CannyEdgeL1()(black, sharp)
    assert torch.autograd.grad(loss, black)[0].isfinite().all()
    with pytest.raises(ValueError, match="divided by 255"):
        CannyEdgeL1(low=100, high=200)


@pytest.mark.parametrize("layer", [nn.Conv1d(3, 5, 4), nn.Conv2d(4, 6, 3), nn.ConvTranspose2d(3, 7, 2)])
def test_kernel_correlation_is_numpys(layer):
    weight = layer.weight.detach().numpy()
    kernels = (weight.swapaxes(0, 1) if layer.transposed else weight).reshape(layer.out_channels, -1)
    expected = 2 * np.linalg.norm(np.corrcoef(kernels) - np.eye(len(kernels))) + 3 * np.linalg.norm(kernels)
    assert KernelCorrelation(2, 3)([layer, layer]).item() == pytest.approx(2 * expected, rel=1e-5)


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_kernels_correlate_with_nothing(value):
    layer = nn.Conv2d(3, 4, 3)
    nn.init.constant_(layer.weight, value)
    loss = KernelCorrelation(1, 0)([layer])
    assert loss == 0
    assert torch.autograd.grad(loss, layer.weight)[0].isfinite().all()


def test_optimising_lowers_the_correlation():
    layer = nn.Conv2d(4, 8, 3)
    layer.weight.data += 2 * layer.weight.data[0]
    optimizer = torch.optim.Adam(layer.parameters(), 0.02)
    before = KernelCorrelation.correlations(layer).abs().mean()
    for _ in range(100):
        optimizer.zero_grad()
        KernelCorrelation(1, 0)([layer]).backward()
        optimizer.step()
    assert KernelCorrelation.correlations(layer).abs().mean() < 0.1 * before


def test_balanced_edge_loss_is_heds():
    logits, edges = torch.randn(1, 1, 20, 30), (torch.rand(1, 1, 20, 30) < 0.05).float()
    beta = 1 - edges.mean()
    weights = beta * edges + (1 - beta) * (1 - edges)
    heds = F.binary_cross_entropy_with_logits(logits, edges, weights) / (2 * beta * (1 - beta))
    torch.testing.assert_close(BalancedEdgeLoss()(logits, edges), heds)
    assert 0 < BalancedEdgeLoss()(logits, edges * 0) < 1


def test_the_gan_loss_is_the_mean_square_distance_from_the_answer():
    scores = torch.tensor([0.0, 0.5])
    assert LSGANLoss()(scores, True) == 0.625
    assert LSGANLoss()(scores, False) == 0.125
    assert LSGANLoss().discriminator(scores, scores) == 0.375


def test_the_cycle_loss_is_a_weighted_mean_error():
    errors = torch.tensor([0.0, 0.5])
    assert CycleLoss()(errors, errors * 0) == 15 * 0.125
    assert CycleLoss("l1", 10)(errors, errors * 0) == 2.5


def test_patch_rms_takes_the_root_of_each_patch_and_forgives_overshooting_white():
    target = torch.tensor([0.5, 0.5, 1.0]).view(3, 1, 1, 1).expand(3, 1, 4, 4)
    errors = torch.tensor([0.1, -0.2, 0.3]).view(3, 1, 1, 1)
    assert losses.patch_rms_loss(target + errors, target).item() == pytest.approx((0.1 + 0.2 + 0) / 3, abs=1e-4)


def test_the_land_loss_is_cross_entropy_and_dice():
    cover = torch.zeros(1, 1, 10, 10)
    cover[..., :2, :] = 1
    dice = 2 * 10 / (50 + 20 + 1)  # every pixel is half marked
    assert losses.land_loss(cover * 0, cover).item() == pytest.approx(4 * math.log(2) + 1 - dice)
    assert losses.land_loss(cover * 0, cover * 0).item() == pytest.approx(4 * math.log(2))


@pytest.mark.parametrize(("label", "weight"), [(1, 3), (0, 1), (-1, 0)])
def test_the_cutting_edge_weighs_most_and_unknown_places_nothing(label, weight):
    loss = losses.cutting_edge_loss(torch.zeros(1, 1, 2, 2), torch.full((1, 1, 16, 16), label))
    assert loss.item() == pytest.approx(weight * math.log(2))


def test_a_defect_weighs_five_times_in_the_layer_loss():
    layers = torch.zeros(1, 3, 8, 8)
    assert losses.layer_loss(layers + 1, layers, layers).item() == pytest.approx(0.975)
    assert losses.layer_loss(layers + 1, layers, layers + 1).item() == pytest.approx(5 * 0.975)


def calls_of_the_default_losses(dtype):
    """Returns each loss with its arguments: the same values for any `dtype` of the network's outputs."""
    torch.manual_seed(0)

    def output(*shape):
        return torch.randn(2, *shape).bfloat16().to(dtype)

    mask, masks = torch.rand(2, 1, 32, 32) > 0.7, torch.rand(2, 3, 32, 32) > 0.99
    pool = PoolMaps(output(1, 8, 8), output(1, 8, 8), output(), [output(1, 4, 4)])
    return {
        "patch_rms_loss": (output(1, 32, 32), torch.rand(2, 1, 32, 32)),
        "outline_loss": (pool, torch.randn(2, 1, 32, 32)),
        "land_loss": (output(1, 32, 32), mask),
        "cutting_edge_loss": (output(1, 4, 4), mask),
        "layer_loss": (output(3, 32, 32), torch.rand(2, 3, 32, 32), masks),
        "defect_map_loss": (output(3, 8, 8), masks),
        "defect_score_loss": (output(3, 8, 8), masks),
        "defect_kind_loss": (output(3, 5, 8, 8), torch.randint(5, masks.shape), ~masks),
        "marked_box_loss": (output(3, 8, 8), masks, ~masks),
    }


@pytest.mark.parametrize("name", calls_of_the_default_losses(torch.float32))
def test_a_default_loss_computes_in_float32_under_autocast(name):
    expected = getattr(losses, name)(*calls_of_the_default_losses(torch.float32)[name])
    with torch.autocast("cpu"):
        loss = getattr(losses, name)(*calls_of_the_default_losses(torch.bfloat16)[name])
    assert loss.dtype == torch.float32
    assert loss == expected
