"""The parts of a line that need no fit: its memory, alignment, loss, crops, scale and limit."""

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.nn import functional as F

from indzoo.losses import DefectSegmentationLoss
from indzoo.models.sheet_defect_net.pass_limit import choose_limit, exceeded_by, fit_scale, what_to_expect
from indzoo.models.sheet_defect_net.segmenter import DefectSegmenter, LineState
from indzoo.networks.memory_bank import MemoryBank
from indzoo.pipelines.quality import exposure_of
from indzoo.pipelines.sheet.alignment import Pose, learn_alignment
from indzoo.segmentation.crops import CropSampler
from indzoo.segmentation.samples import SegSample


def fitted_bank(maps, capacity=10_000, decorrelate=True):
    bank = MemoryBank(capacity, 0.01, decorrelate)
    bank.fit(maps, torch.ones_like(maps[:, 0], dtype=torch.bool), torch.arange(len(maps)))
    return bank


def test_distances_are_those_of_scipy_with_a_source_left_out():
    frames = torch.randn(9, 5, 1, 1)
    bank = fitted_bank(frames, decorrelate=False)
    rows = frames.flatten(1).numpy()
    variances = rows.var(0) + 0.01 * rows.var(0).mean()
    expected = cdist(rows, rows, "seuclidean", V=variances) / np.sqrt((rows.var(0) / variances).sum())
    expected += np.diag([np.inf] * 9)
    found = [bank(frames[[number]], without_source=number).item() for number in range(9)]
    np.testing.assert_allclose(found, expected.min(1), atol=1e-3)
    assert bank(frames).max() < 0.01


def test_a_usual_patch_in_the_wrong_place_is_far_only_where_places_mean_something():
    def distance_when_mirrored(maps):
        bank = fitted_bank(maps[:40])
        return (bank(maps[40:].flip(3)).mean() / bank(maps[40:]).mean()).item()

    strip, layout = torch.randn(48, 6, 8, 8), torch.zeros(1, 6, 8, 8)
    layout[:, :3, :, :4] = 6
    assert distance_when_mirrored(strip) == pytest.approx(1, abs=0.05)
    assert distance_when_mirrored(strip + layout) > 2


def test_a_coreset_keeps_the_rare_patches():
    maps = torch.randn(20, 4, 16, 16) * 0.1
    maps[:4, :, 0, 0] = 5 * torch.eye(4)
    bank = fitted_bank(maps, capacity=256)
    assert len(bank.patches) == 256
    assert bank(maps[:4])[:, 0, 0, 0].max() < 0.05


def hook(pose):
    picture = np.zeros((192, 256), np.float32)
    cv2.polylines(picture, [np.array([[80, 70], [170, 70], [170, 125], [140, 125]])], False, 0.7, 14)
    return pose.apply(picture)[..., None]


def test_parts_are_aligned_within_the_range_of_good_ones():
    rng = np.random.default_rng(0)
    poses = [Pose(rng.uniform(-30, 30), *rng.uniform(-0.1, 0.1, 2)) for _ in range(30)]
    alignment = learn_alignment([hook(pose) for pose in poses[:20]])

    def aligned(pose):
        return alignment.pose_of(hook(pose)).undo(hook(pose)) > 0.35

    def overlap(pose):
        return (aligned(pose) & aligned(Pose())).sum() / (aligned(pose) | aligned(Pose())).sum()

    assert min(map(overlap, poses[20:])) > 0.8
    assert overlap(Pose(180)) < 0.6
    assert overlap(Pose(0, 0.25, 0)) < 0.6


def test_parts_that_lie_still_and_bare_surfaces_are_not_aligned():
    rng = np.random.default_rng(0)
    assert learn_alignment([hook(Pose()) + rng.normal(0, 0.02, (192, 256, 1)).astype("f") for _ in range(9)]) is None
    assert learn_alignment(list(rng.random((20, 96, 96, 1), np.float32))) is None


def test_the_segmentation_loss_holds_cross_entropy_and_ignores_unknown_pixels():
    logits, target = torch.randn(2, 4, 16, 16, requires_grad=True), torch.zeros(2, 16, 16, dtype=torch.long)
    pixels_only = DefectSegmentationLoss(pixel_weight=1, peak_weight=0)
    torch.testing.assert_close(pixels_only(logits, target), F.cross_entropy(logits, target))
    target[0, 2:6, 2:9], target[1, 8:] = 2, -100
    DefectSegmentationLoss()(logits, target).backward()
    assert not logits.grad[1, :, 8:].any()
    assert (logits.grad[0, 2, 2:6, 2:9] < 0).all()
    perfect = 40 * F.one_hot(target.clamp_min(0), 4).permute(0, 3, 1, 2).float()
    assert DefectSegmentationLoss()(perfect, target) < 0.02


def test_crops_keep_their_targets_and_a_decoder_never_learns_its_fold():
    picture, target = np.full((160, 160, 1), 0.5, np.float32), np.zeros((160, 160), np.int8)
    picture[30:50, 90:130], target[30:50, 90:130] = 0.05, 1
    sample = SegSample(picture, target, exposure_of(picture), fold=1)
    batch = crops, targets, _ = CropSampler([sample], classes=1).batch(np.random.default_rng(0))
    assert crops[:, 0][targets == 1].mean() < 0.2
    assert crops[:, 0][targets == 0].mean() > 0.4
    segmenter = DefectSegmenter(LineState.for_photos((160, 160), 1, 64), 1, None, pretrained=False)
    segmenter.training_loss(batch, F.cross_entropy, None).backward()
    learns = [any(weight.grad.any() for weight in decoder.parameters()) for decoder in segmenter.decoders]
    assert learns == [True, False, True]


@pytest.mark.parametrize("count", [8, 20, 100])
def test_the_limit_of_good_parts_alone_stops_about_the_share_that_it_promises(count):
    rng = np.random.default_rng(0)
    stopped = [np.mean(rng.gumbel(size=500) > exceeded_by(rng.gumbel(size=count), 0.05)) for _ in range(300)]
    assert np.mean(stopped) == pytest.approx(0.05, abs=0.025)


def test_no_one_image_drags_the_limit_under_the_good_parts():
    rng = np.random.default_rng(0)
    good, plain = rng.normal(0.3, 0.05, 60), rng.normal(0.8, 0.05, 9).tolist()
    limit = choose_limit(good, [*plain, 0.1])
    assert np.mean(good > limit) <= 0.12
    said = what_to_expect(limit, dict(enumerate(good)), {"faint.png": 0.1} | dict(zip("abcdefghi", plain, strict=True)))
    assert "mislabelled" in said
    assert "faint.png" in said


def test_where_parts_overlap_the_limit_stays_on_the_safe_side_and_says_so():
    rng = np.random.default_rng(0)
    good, defective = rng.normal(0.3, 0.05, 60), rng.normal(0.38, 0.05, 30)
    limit = choose_limit(good, defective)
    assert np.mean(defective <= limit) < 0.2 < np.mean(good > limit)
    assert "overlap" in what_to_expect(limit, dict(enumerate(good)), dict(enumerate(defective)))


def test_one_plain_sign_stops_a_part_however_usual_the_others_are():
    rng = np.random.default_rng(0)
    names = ["flaw", "defect", "patch", "area", "layout"]
    good = [dict(zip(names, rng.normal(10, 1, 5), strict=True)) for _ in range(60)]
    scale = fit_scale(good, [part | {"defect": 30} for part in good[:10]])
    limit = choose_limit([scale.score(scale.deviations(part)) for part in good], [])
    for name in names:
        assert scale.score(scale.deviations(dict.fromkeys(names, 8) | {name: 30})) > limit, name
