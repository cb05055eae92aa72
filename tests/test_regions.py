"""The parts of finding defects that need no training: regions, sizes, limits, figures and the check of a frame."""

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from scipy.stats import mannwhitneyu

from indzoo.camera import Frame
from indzoo.metrics.verdicts import auroc, count_matches
from indzoo.models.muon import orthogonalised
from indzoo.networks.segmenter import pretrained_segmenter
from indzoo.pipelines.quality import check_quality, exposure_of, ranges_of
from indzoo.pipelines.segmentation import segment_tiled, shrink_frame
from indzoo.pipelines.sheet.regions import find_pieces, measure_mask, outline_piece, with_faint_ridges
from indzoo.simulate.flaws import add_flaw
from indzoo.simulate.surfaces import draw_surface


@pytest.mark.parametrize("angle", [0, 30, 45, 90])
def test_a_bar_has_its_size_at_any_angle(angle):
    y, x = np.mgrid[-100:100, -100:100] + 0.5
    turned = (x + 1j * y) * np.exp(1j * np.radians(angle))
    sizes = measure_mask((abs(turned.real) < 60) & (abs(turned.imag) < 6), mm_per_pixel=0.5)
    assert sizes.area == pytest.approx(60 * 6, rel=0.03)
    assert (sizes.length, sizes.width) == pytest.approx((60, 6), abs=0.6)


def test_pieces_part_by_distance_and_kind_and_a_broken_scratch_is_one():
    flaw, kinds = np.full((80, 120), -9, np.float32), np.zeros((3, 20, 30), np.float32)
    kinds[0] = 9
    flaw[4:6, 4:40] = flaw[4:6, 52:100] = 9  # a scratch with a gap
    flaw[40:52, 8:60] = 9  # a band, whose right end is of another kind
    kinds[:2, 10:13, 10:15] = np.array([0, 9])[:, None, None]
    flaw[70:74, 100:104] = 0.5  # too faint
    pieces = find_pieces(flaw, flaw, kinds, level=0, least=1)
    found = {outline_piece(piece, flaw, 0, (160, 240))[0]: piece.kinds.argmax() for piece in pieces}
    assert found == {(8, 8, 200, 12): 0, (16, 80, 80, 104): 0, (80, 80, 120, 104): 1}


def test_auroc_and_matching():
    good, defective = np.random.default_rng(0).integers(9, size=(2, 50)) + np.array([[0], [2]])
    assert auroc(good, defective) == pytest.approx(mannwhitneyu(defective, good).statistic / 2500)
    assert count_matches([(0, 0, 10, 10), (1, 0, 11, 10), (50, 50, 52, 52)], [(0, 0, 10, 10), (50, 50, 60, 60)]) == 1


@pytest.mark.parametrize("surface", ["brick", "grass", "gravel"])
def test_light_and_focus_are_judged_by_the_training_frames(surface):
    def seen(pixels):
        return exposure_of(shrink_frame(Frame(np.uint8(pixels.clip(0, 255))), 1, False))

    *known, new = np.split(getattr(skimage.data, surface)().astype(np.float32), 4)
    usual, noise = ranges_of(map(seen, known)), np.random.default_rng(0).normal(0, 1.5, new.shape)
    assert [check_quality(seen(new * gain), usual) for gain in (0.8, 1, 1.2)] == [None] * 3
    spoilt = {"dark": new / 4, "bright": new * 3, "blank": 0 * new + 120, "focus": cv2.GaussianBlur(new, (0, 0), 3)}
    for word, pixels in spoilt.items():
        assert word in check_quality(seen(pixels + noise), usual)


def test_made_up_flaws_show_and_lie_in_their_masks():
    rng, drawn = np.random.default_rng(0), 0
    for _ in range(60):
        surface = draw_surface(rng, 96)
        flawed, mask, _ = add_flaw(rng, surface)
        change = np.abs(flawed - surface).max(2)
        drawn += mask.any()
        assert change[mask].mean() > 3 * change[~mask].mean() if mask.any() else not change.any()
    assert drawn > 50


def test_tiles_join_without_seams():
    segmenter, picture = (
        pretrained_segmenter(),
        np.tile(skimage.data.brick()[:64, :, None], (1, 5, 1)) / np.float32(255),
    )

    def run(images):
        features = segmenter.trunk(torch.from_numpy(images))
        maps = segmenter.head(features)
        return {"flaw": maps.flaw.numpy(), "kinds": maps.kinds.numpy(), "look": features[-1].numpy()}

    whole = run(picture.transpose(2, 0, 1)[None])
    np.testing.assert_allclose(segment_tiled(run, picture).flaw, whole["flaw"][0], atol=0.01)


@pytest.mark.parametrize("shape", [(2, 16, 40), (2, 40, 16)])
def test_muon_steps_along_the_nearest_orthogonal_matrix(shape):
    matrices = torch.randn(shape)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.cosine_similarity(orthogonalised(matrices).flatten(1), (left @ right).flatten(1)).min() > 0.97


def test_an_outline_follows_a_fading_ridge_and_gets_no_wider_where_it_is_plain():
    rows, columns = np.indices((21, 80))
    crest = np.interp(columns, [0, 79], [6, -2]).astype(np.float32)
    flaw = crest - 4 * np.abs(rows - 10).astype(np.float32)
    followed = with_faint_ridges(flaw) > 0
    assert followed[10].all() and not (flaw > 0)[10, -10:].any()
    assert np.array_equal(followed[:, :40], flaw[:, :40] > 0)
    assert not (with_faint_ridges(np.full((9, 9), -4, np.float32)) > 0).any()


@pytest.mark.parametrize("noise", [1, 2, 4])
def test_a_blank_frame_with_sensor_noise_is_blank_among_smooth_parts(noise):
    rng = np.random.default_rng(noise)
    y, x = np.indices((200, 200))

    def seen(levels):
        return exposure_of(np.float32(levels + rng.normal(0, noise, levels.shape))[..., None] / 255)

    parts = [np.where(np.hypot(y - 100, x - 100) < radius, 170.0, 40.0) for radius in (60, 65, 70)]
    usual = ranges_of(map(seen, parts))
    assert check_quality(seen(parts[1]), usual) is None
    assert check_quality(seen(np.full((200, 200), 140.0)), usual) == "the frame is blank"
