import numpy as np
import pytest
import torch
from scipy.ndimage import distance_transform_edt
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from indzoo import ToolSR, metrics
from indzoo.defects import Defect


@pytest.mark.parametrize("autocast", [False, True])
def test_psnr_and_ssim_are_scikit_images_under_the_literatures_protocol(autocast):
    target = torch.rand(2, 3, 40, 50)
    output = (target + torch.randn_like(target) * torch.tensor([0.02, 0.2]).view(2, 1, 1, 1)).clamp(0, 1)
    pairs = [
        [rgb2ycbcr(x.numpy(), channel_axis=0)[0].round()[3:-3, 3:-3] for x in p]
        for p in zip(target, output, strict=True)
    ]
    gaussian = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    with torch.autocast("cpu", enabled=autocast):
        psnr, ssim = (metric(3, studio_range=True)(output, target) for metric in (metrics.PSNR, metrics.SSIM))
    assert psnr == pytest.approx(np.mean([peak_signal_noise_ratio(*pair, data_range=255) for pair in pairs]), abs=1e-2)
    assert ssim == pytest.approx(np.mean([structural_similarity(*pair, **gaussian) for pair in pairs]), abs=1e-4)
    assert metrics.PSNR()(target, target).isfinite()


def test_lpips_takes_timms_vgg_when_first_used_and_stays_out_of_checkpoints(monkeypatch):
    import timm

    from indzoo.metrics.image import _lpips_network

    vgg, asked = timm.create_model("vgg16", num_classes=0, mlp_ratio=0.01), []
    monkeypatch.setattr(timm, "create_model", lambda name, **_: asked.append(name) or vgg)
    model, image = ToolSR(lpips=True).train(), torch.rand(1, 1, 32, 32)
    assert not asked
    lpips = model.test_metrics["lpips"]
    assert lpips(image, image) == 0 < lpips(image * 0.5, image) == lpips(image * 0.5, image)
    assert asked == ["vgg16.tv_in1k"]
    assert torch.equal(_lpips_network(image.device).net.slice5[-2].weight, vgg.features[28].weight)
    assert model.state_dict().keys() == ToolSR().state_dict().keys()
    _lpips_network.cache_clear()


@pytest.mark.parametrize("tolerance", [0, 2])
def test_edge_scores_match_a_search_over_thresholds(tolerance):
    rng = np.random.default_rng(tolerance)
    truth = rng.random((40, 40)) < 0.03
    strength = (rng.random((40, 40)) ** 8 * 0.7 + 0.3 * truth * rng.random((40, 40))).round(1) + 0.01
    best = 0
    for level in np.unique(strength)[1:]:
        precision = (distance_transform_edt(~truth)[strength >= level] <= tolerance).mean()
        recall = (distance_transform_edt(strength < level)[truth] <= tolerance).mean()
        best = max(best, 2 * precision * recall / (precision + recall + 1e-12))
    scores = metrics.EdgeScores(tolerance)(*(torch.from_numpy(x)[None, None] for x in (strength, truth)))
    assert scores["f1"] == pytest.approx(best, abs=1e-6)


def test_class_scores_by_hand():
    scores = metrics.ClassScores(["a", "b", "absent"])
    scores.update(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 0, 0, 1]))
    figures = {name: float(value) for name, value in scores.figures().items()}
    assert [figures[key] for key in ("accuracy", "recall/a", "precision/b")] == pytest.approx([3 / 4, 2 / 3, 1 / 2])
    assert figures["macro_f1"] == pytest.approx((4 / 5 + 2 / 3) / 2)


def test_region_layer_and_defect_scores_by_hand():
    masks = torch.zeros(3, 100, 100)
    masks[0, :20, :20] = masks[1, 50:70, 50:70] = 1
    assert metrics.IoU()(masks[None, :1].roll(10, 3) > 0, masks[None, :1] > 0) == pytest.approx(1 / 3)
    assert metrics.WidthError()(torch.tensor([90.0, 0]), torch.tensor([100.0, 50])) == pytest.approx(0.55)
    a, b = torch.rand(2, 1, 1, 9, 9)
    assert metrics.Correlation()(a, b) == pytest.approx(np.corrcoef(a.ravel(), b.ravel())[0, 1], abs=1e-5)
    scores = metrics.DefectScores()
    scores.update([Defect("carcass", (5, 5, 9, 9), 1), Defect("belt_falling", (50, 50, 70, 70), 1)], masks)
    assert [float(value) for value in scores.compute().values()] == pytest.approx([0.5, 100])
