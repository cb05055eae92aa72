"""Finding, following and measuring a pool, and summing up a weld."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from zoo import shipped

import indzoo
from indzoo.camera import Frame, JobOptions
from indzoo.cli import run
from indzoo.geometry import fill, mask_iou, measure_outline, outline_iou, trace_region
from indzoo.images import to_bytes
from indzoo.pipelines.pool import DistancePoolPipeline
from indzoo.pipelines.pool.windows import is_cut_by_window
from indzoo.results.pool import Pool
from indzoo.simulate.pool import draw_pools
from indzoo.simulate.welds import SceneCache, draw_scene, film

TURN = np.linspace(0, 2 * np.pi, 400, endpoint=False)
CORNERS = [(60, 40), (250, 55), (300, 190), (10, 170)]


def ellipse(centre, axes):
    return (np.stack([np.cos(TURN), np.sin(TURN)], 1) * axes + centre).astype(np.float32)


def pool_of(contour, index=0, time=None, **options):
    frame = Frame(np.zeros((200, 320), np.uint8), index=index, time=time)
    contour = None if contour is None else contour.clip(-0.5, (319.5, 199.5)).astype(np.float32)
    reason = "No pool was found." if contour is None else None
    return Pool(frame, 1.0, contour, reason, np.zeros((8, 8), np.float32), frame.whole, JobOptions(**options))


def arc_weld():
    return to_bytes(draw_pools(7, 1, empty=0)[0][0, 0].numpy())


def glow(centre, size=(160, 200), axes=(16, 10)):
    """Returns a pool that is saturated in the middle, and half of white on the ellipse with these axes."""
    y, x = np.indices(size)
    reach = np.hypot((x - centre[0]) / axes[0], (y - centre[1]) / axes[1])
    return to_bytes((2 * 0.25 ** (reach**3)).clip(0.02, 1))


def test_overlap_is_that_of_two_circles_by_formula():
    lens = 2 * np.arccos(0.5) - np.sqrt(3) / 2
    assert outline_iou(ellipse((0, 0), 50), ellipse((50, 0), 50)) == pytest.approx(lens / (2 * np.pi - lens), abs=0.01)


@pytest.mark.parametrize("corners", [CORNERS, CORNERS[::-1]])
def test_a_slanted_view_gives_true_millimetres(corners):
    to_picture = cv2.getPerspectiveTransform(np.float32([(0, 0), (30, 0), (30, 20), (0, 20)]), np.float32(corners))
    seen = cv2.perspectiveTransform(ellipse((14, 11), (8, 3))[None], to_picture)[0]
    pool = pool_of(seen, rectangle=corners, rectangle_mm=(30, 20))
    assert (pool.length, pool.width, pool.area, *pool.centroid) == pytest.approx((16, 6, np.pi * 24, 14, 11), rel=1e-3)
    run_x, run_y = seen[0] - seen[200]  # the long axis, as the picture shows it
    assert np.sin(np.radians(pool.direction) + np.arctan2(run_y, run_x)) == pytest.approx(0, abs=0.01)
    told = pool_of(seen, rectangle=corners, rectangle_mm=(30, 20), direction=pool.direction)
    assert (told.width, told.unit) == (pytest.approx(6, rel=1e-3), "mm")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rectangle": CORNERS}, "rectangle_mm must be"),
        ({"rectangle": CORNERS[:3], "rectangle_mm": (3, 2)}, "four corners"),
        ({"rectangle": [CORNERS[n] for n in (0, 1, 3, 2)], "rectangle_mm": (3, 2)}, "going round"),
        ({"rectangle": CORNERS, "rectangle_mm": (3, 2), "mm_per_pixel": 0.1}, "not both"),
        ({"width_limits": (5, 4)}, "lowest, highest"),
        ({"length_limits": 5}, "lowest, highest"),
    ],
)
def test_bad_set_ups_are_refused(options, cause):
    with pytest.raises(indzoo.InputError, match=cause):
        JobOptions(**options)


@pytest.mark.parametrize(
    ("centre", "cut"), [((160, 100), ()), ((20, 100), ("length", "area")), ((160, 190), ("width", "area"))]
)
def test_a_size_that_the_edge_cuts_is_marked(centre, cut):
    pool = pool_of(ellipse(centre, (90, 30)), direction=0)
    assert (pool.cut_sizes, pool.cut_off) == (cut, bool(cut))
    assert [name for name in ("width", "length") if f"{name} >" in pool.caption()] == list(cut[:1])
    assert (pool.overlay()[30:] == (255, 150, 0)).all(-1).any() == bool(cut)


def test_a_welds_summary():
    widths = [40, 42, 60, 62, 44, None, 20, 41]
    contours = [width and ellipse((160, 100), (90, width / 2)) for width in widths] + [ellipse((20, 100), (90, 20))]
    weld = indzoo.Weld((pool_of(c, n, n / 10, direction=0) for n, c in enumerate(contours)), width_limits=(30, 50))
    measured = [*filter(None, widths), 40]
    figures = (weld.width.mean, weld.width.spread, weld.width.minimum, weld.width.maximum)
    assert figures == pytest.approx((np.mean(measured), np.std(measured), 20, 62), rel=1e-4)
    spans = [(span.start, span.end, span.state) for span in weld.width.spans]
    assert spans == [(0.2, 0.3, "too large"), (0.5, 0.5, "not measured"), (0.6, 0.6, "too small")]
    assert (weld.length.frames, weld.length.mean) == (7, pytest.approx(180))  # the cut one is left out
    assert weld.plot().axes
    assert indzoo.Weld().width.mean is None
    with pytest.raises(indzoo.InputError, match="another weld"):
        weld.add(pool_of(None))


def test_the_command_line_sums_up_a_series_in_true_millimetres():
    Path("weld").mkdir()
    for number, half_width in enumerate([10, 10, 14, 10]):
        cv2.imwrite(f"weld/{number}.png", glow((100, 80), axes=(22, half_width)))
    set_up = "--fps 10 --rectangle 0,0,100,0,100,100,0,100 --rectangle-mm 10,10 --width-limits ,2.4"
    run(f"predict pool-hed weld --out out {set_up}".split())
    with Path("out/weld_summary.csv").open(encoding="utf-8-sig") as file:
        whole, span = (row for row in csv.DictReader(file) if row["size"] == "width")
    assert float(whole["mean"]) == pytest.approx(2.2, rel=0.08)
    assert whole["unit"] == "mm"
    assert (span["state"], span["start_s"], span["end_s"]) == ("too large", "0.2", "0.2")
    assert Path("out/weld_over_time.png").stat().st_size


def test_a_saved_rectangle_is_the_default_until_a_scale_is_given():
    model = indzoo.load("pool-hed")
    model.camera |= {"rectangle": [0, 0, 100, 0, 100, 100, 0, 100], "rectangle_mm": (5, 5)}
    model.save("saved.safetensors")
    loaded, pixels = indzoo.load("saved.safetensors"), shipped("pool-hed").predict(arc_weld()).width
    assert loaded.predict(arc_weld()).width == pytest.approx(pixels / 20, rel=0.01)
    assert loaded.predict(arc_weld(), mm_per_pixel=2).width == pytest.approx(pixels * 2, rel=0.01)


def test_a_small_pool_measures_as_it_does_close_up():
    alone = shipped("pool-hed").predict(arc_weld())
    margin = round(alone.length / 0.05 - 384) // 2
    far = shipped("pool-hed").predict(np.pad(arc_weld(), ((margin // 2, margin), (margin, margin))))
    assert (far.width, far.length) == pytest.approx((alone.width, alone.length), rel=0.03)


def test_a_clip_is_followed_alike_at_any_batch_size():
    places = [(60, 80), (61, 80), (62, 81), (150, 40), None, (150, 41)]
    clip = [glow(place) if place else np.full((160, 200), 5, np.uint8) for place in places]
    runs = [list(shipped("pool-hed").stream(clip, batch_size=size, fps=10)) for size in (1, 4)]
    assert [pool.to_dict() for pool in runs[0]] == [pool.to_dict() for pool in runs[1]]
    for pool, place in zip(runs[0], places, strict=True):
        assert pool.centroid == (pytest.approx(place, abs=1.5) if place else None)
        assert pool.width == (pytest.approx(20, rel=0.1) if place else None)


def sure_maps(distance):
    coarse = {"coarse_edges": distance * 0, "coarse_region": np.float32(distance > 0)[..., ::2, ::2]}
    return {"distance": distance, "confidence": np.ones(len(distance))} | coarse


def bright_region(images, stage):
    """A stand-in network, for which whatever is bright is pool."""
    bright_region.views += len(images)
    return sure_maps(images[..., 2::4, 2::4] - 0.5)


bright_region.views = 0


def test_a_followed_pool_takes_one_look_a_frame_within_its_stream():
    frames = [Frame(glow((60, 80)), index=n, time=n / 10) for n in range(6)]
    pipeline, options = DistancePoolPipeline(128), JobOptions()
    run_stream = pipeline.new_tracker().run
    list(run_stream(bright_region, frames[:1], options))
    bright_region.views = 0
    assert all(pool.found for pool in run_stream(bright_region, frames[1:5], options))
    assert bright_region.views == 4
    list(pipeline.new_tracker().run(bright_region, frames[5:], options))
    assert bright_region.views > 5  # another stream searches anew


def test_an_outline_that_depends_on_the_zoom_is_withheld():
    def middle_of_any_window(images, stage):
        y, x = np.indices((32, 32))
        distance = np.broadcast_to(np.float32(6 - np.hypot(x - 15.5, y - 15.5)), (len(images), 1, 32, 32))
        return sure_maps(distance)

    frame = Frame(np.zeros((900, 900), np.uint8))
    [pool] = DistancePoolPipeline(128).run(middle_of_any_window, [frame], JobOptions())
    assert not pool.found
    assert pool.width is None
    assert "label a few frames" in pool.reason


@pytest.mark.parametrize(("teeth", "found"), [(0, True), (0.25, False)])
def test_a_ragged_outline_is_withheld(teeth, found):
    star = ellipse((0, 0), 60) * (1 + teeth * np.sin(9 * TURN))[:, None] + 100
    [pool] = DistancePoolPipeline(256).run(bright_region, [Frame(fill(star, (200, 200)) * np.uint8(255))], JobOptions())
    assert pool.found == found


def test_shipped_weights_are_mostly_right_or_silent_on_many_processes():
    rng, ious = np.random.default_rng(0), []
    for _ in range(30):
        image, distance = film(rng, draw_scene(rng, empty=0), 256)
        pool = shipped("pool-hed").predict(to_bytes(image))
        if pool.found:
            ious.append(mask_iou(pool.mask, distance > 0))
    assert len(ious) >= 20
    assert np.mean(np.less(ious, 0.7)) <= 0.05


@pytest.mark.parametrize("name", ["pool-hed", "pool-hed-paper"])
def test_cold_beads_and_idle_torches_hold_no_pool(name):
    frames = draw_pools(3, 8, 256, empty=1)[0]
    assert sum(shipped(name).predict(frame).found for frame in frames) <= 1


def test_simulated_frames_repeat_and_carry_true_distances():
    for number in range(12):
        first, second = (SceneCache(0).frame(np.random.default_rng(number), number, 128) for _ in range(2))
        np.testing.assert_array_equal(first, second)
        image, distance = first
        assert image.dtype == distance.dtype == np.float32
        assert 0 <= image.min() <= image.max() <= 1
        contour = trace_region(distance)
        if contour is not None and measure_outline(contour).width > 20:
            rows, columns = np.nonzero(~fill(contour, (128, 128)) & (distance > -6) & (distance < 0))
            true = [
                cv2.pointPolygonTest(contour, (float(x), float(y)), True) for x, y in zip(columns, rows, strict=True)
            ]
            assert np.median(np.abs(distance[rows, columns] - true)) < 0.3


def test_an_outline_may_end_at_the_frames_edge_but_not_at_that_of_a_closer_look():
    frame, outline = Frame(np.zeros((100, 200), np.uint8)), np.array([[60, -0.5], [149.5, 20], [60, 50]])
    assert is_cut_by_window(outline, np.s_[0:80, 40:150], frame)
    assert not is_cut_by_window(outline, np.s_[0:80, 40:170], frame)
