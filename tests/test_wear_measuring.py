"""The width of a wear land and a tool's life, against shapes whose sizes are known."""

import math

import cv2
import numpy as np
import pytest

import indzoo
from indzoo.camera import Frame, JobOptions
from indzoo.pipelines.wear.land import width_of, width_of_mask
from indzoo.results.life import ToolLife
from indzoo.results.wear import Wear
from indzoo.simulate.wear import SimulatedRig


def land(widths, start=0.0, edge=0.0):
    """Returns an outline along x, with a pixel for each width, behind a cutting edge that lies at y = `edge`."""
    x = start + np.arange(len(widths))
    return np.vstack([np.column_stack([x, edge + 0 * x]), np.column_stack([x, widths])[::-1]])


def turned(points, degrees):
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points @ np.array([[cos, -sin], [sin, cos]]) + 500


def wear(outlines, reason=None, **camera):
    outlines = [np.float32(outline) for outline in outlines]
    return Wear(Frame(np.zeros((100, 300), np.uint8)), outlines, reason, 1.0, JobOptions(**camera), *width_of(outlines))


@pytest.mark.parametrize("degrees", [0, 17, 45, 90, 133, 250])
def test_width_is_square_to_the_edge_in_any_direction(degrees):
    along = np.arange(300)
    widths = 20 + 2 * np.sin(along / 9) + 25 * np.exp(-(((along - 220) / 8) ** 2))  # no circle fits into that notch
    for given in (None, degrees):
        found = width_of([turned(land(widths), degrees)], given)
        assert (found.most, found.mean) == pytest.approx((widths.max(), widths.mean()), abs=0.4)
        assert found.length == pytest.approx(300, abs=2)


def test_a_chip_counts_from_where_the_edge_was():
    along = np.arange(300)
    notch = np.exp(-(((along - 150) / 15) ** 2))
    widths = 20 + 2 * np.sin(along / 9) + 15 * notch
    assert width_of([turned(land(widths, edge=12 * notch), 30)]).most == pytest.approx(widths.max(), abs=0.5)


def test_a_stub_of_a_broken_land_is_measured_like_the_rest():
    found = width_of([turned(land(np.full(200, 10.0)), 20), turned(land(np.full(12, 30.0), start=215), 20)])
    assert (found.most, found.mean) == pytest.approx((30, (200 * 10 + 12 * 30) / 212), abs=0.4)


def test_a_land_round_a_nose_radius():
    angles = np.linspace(0, math.pi / 2, 400)
    arc, widths = np.column_stack([np.cos(angles), np.sin(angles)]), 15 + 1.5 * np.sin(angles * 30)
    found = width_of([np.vstack([arc * 200, (arc * (200 - widths[:, None]))[::-1]])])
    assert (found.most, found.mean) == pytest.approx((16.5, 15), abs=0.7)


@pytest.mark.parametrize("seed", range(8))
def test_a_simulated_mills_mask_has_its_true_width(seed):
    mill = SimulatedRig(seed).draw(np.random.default_rng(seed), 0.3 + seed / 10)
    found = width_of_mask(mill.mask)
    assert (found.most, found.mean) == pytest.approx((mill.vb_max, mill.vb_mean), abs=1)


@pytest.mark.parametrize("seed", range(12))
def test_any_mask_has_a_width_that_fits_into_it(seed):
    rng = np.random.default_rng(seed)
    field = cv2.GaussianBlur(rng.random(rng.integers(1, 60, 2)), (0, 0), rng.uniform(0.3, 5))
    found = width_of_mask(field >= np.quantile(field, rng.random()))
    assert 0 <= found.mean <= found.most + 1e-6 <= math.hypot(*field.shape) + 1


def test_sizes_and_verdicts_in_millimetres():
    outline = land(np.full(201, 60.0), start=50, edge=40)
    result = wear([outline], mm_per_pixel=0.01, wear_limit=0.3)
    assert (result.vb_max, result.vb_mean, result.area) == pytest.approx((0.2, 0.2, 0.4), rel=0.01)
    assert (result.unit, result.mask.sum(), result.view().verdict) == ("mm", 200 * 20, "ok")
    assert wear([outline], mm_per_pixel=0.02, wear_limit=0.3).view().verdict == "defect"
    assert wear([], wear_limit=5).view().verdict == "ok"
    assert wear([], "no tool").view().verdict == "review"


def test_a_tool_at_its_limit_is_worn_out_in_every_output():
    outline = land(np.full(201, 60.0), start=50, edge=40)
    result = wear([outline], wear_limit=wear([outline]).vb_max)
    assert result.over_limit
    assert result.view().verdict == "defect"
    assert ToolLife([wear([]), result], limit=result.limit).crossing == 1


def test_limits_by_name_serve_both_widths():
    outline = land(np.full(201, 60.0), start=50, edge=40)
    assert wear([outline], limits={"vb_max": [None, 15]}).over_limit
    assert wear([outline], limits={"vb_max": [None, 25]}).view().verdict == "ok"
    assert wear([outline], limits={"vb_max": [None, 25], "vb_mean": [None, 15]}).view().verdict == "defect"


def test_a_land_whose_width_leaves_the_picture_is_never_ok():
    lengthwise = wear([land([60] * 300, start=0, edge=40)], wear_limit=50)
    crosswise = wear([land([99] * 200, start=50, edge=80)], wear_limit=50)
    assert lengthwise.cut_off
    assert crosswise.cut_off
    assert (lengthwise.view().verdict, crosswise.view().verdict) == ("ok", "review")


def test_the_limit_is_crossed_between_the_pictures_that_have_a_figure():
    narrow, wide = (wear([land(np.full(200, 40.0 + width), 50, 40)]) for width in (10, 30))
    results = [wear([]), narrow, wear([], "no tool"), wide]
    life = ToolLife(results, limit=25)
    assert life.crossing == pytest.approx(2.5, abs=0.01)
    assert life.first_over.number == 3
    assert life.plot()._repr_png_()
    assert ToolLife(results, limit=40).crossing is None
    with pytest.raises(indzoo.InputError, match="in mm"):
        life.add(wear([], mm_per_pixel=0.1))
