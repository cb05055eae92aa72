import cv2
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from indzoo.losses import BalancedEdgeLoss, CannyEdgeL1, CycleLoss, KernelCorrelation, LSGANLoss
from indzoo.networks.pixels import enlarge, shrink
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


def test_gan_and_cycle_losses():
    scores = torch.tensor([0.0, 0.5])
    assert (LSGANLoss()(scores, True), LSGANLoss()(scores, False)) == (0.625, 0.125)
    assert LSGANLoss().discriminator(scores, scores) == 0.375
    assert (CycleLoss()(scores, scores * 0), CycleLoss("l1", 10)(scores, scores * 0)) == (15 * 0.125, 2.5)
