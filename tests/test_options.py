"""Every option of `predict` is obeyed or refused, and a roi or a scale holds for one frame size."""

import json
import pickle
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from stored_rows import format_2_folder

import indzoo
from indzoo.camera import Frame, JobOptions
from indzoo.pipelines.base import from_settings
from indzoo.pipelines.belt import BeltThresholds, TiledBeltPipeline
from indzoo.pipelines.frame_size import SizeRange
from indzoo.pipelines.pool import DistancePoolPipeline, PoolThresholds
from indzoo.pipelines.tiling import center_crop, window_at
from indzoo.pipelines.wear import WearPipeline, WearThresholds
from indzoo.results.report import write_report
from indzoo.weights.checksum import BLANK, add_checksum

INPUTS = {"pool": "pools", "wear": "tools", "tyre": "tyres", "line-masks": "parts"}


def exported(name):
    return indzoo.load(format_2_folder() / f"{name}.onnx")


def picture(name, number=0):
    return cv2.imread(str(format_2_folder() / INPUTS[name] / f"{number}.png"), cv2.IMREAD_GRAYSCALE)


def resized(image, factor):
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def glowing_pool():
    """Returns a frame of 200x160 pixels, with a pool 20 pixels wide and 32 long."""
    y, x = np.indices((160, 200))
    reach = np.hypot((x - 100) / 16, (y - 80) / 10)
    return np.uint8(255 * (2 * 0.25 ** (reach**3)).clip(0.02, 1))


@pytest.fixture
def pool_model():
    model = indzoo.load("pool-hed")
    model.camera |= {"mm_per_pixel": 0.1, "trained_sizes": [[160, 200], [160, 200]]}
    return model


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("pool", {"wear_limit": 3}, "wear_limit belongs to another job"),
        ("pool", {"limits": {"carcass_pitch": [1, 2]}}, "no measure 'carcass_pitch'"),
        ("pool", {"limits": "none.yaml"}, "can't be read"),
        ("pool", {"limits": {"width": [1, 2]}, "width_limits": (1, 3)}, "limited twice"),
        ("pool", {"trained_sizes": [[1, 1], [9, 9]]}, "no argument"),
        ("wear", {"width_limits": (1, 2)}, "width_limits belongs to another job"),
        ("wear", {"rectangle": [0, 0, 9, 0, 9, 9, 0, 9], "rectangle_mm": (1, 1)}, "rectangle belongs"),
        ("tyre", {"direction": 0}, "direction belongs to another job"),
        ("line-masks", {"length_limits": (1, 2)}, "length_limits belongs to another job"),
    ],
)
def test_an_option_that_would_not_be_used_is_refused(name, options, cause):
    with pytest.raises(indzoo.InputError, match=cause):
        exported(name).stream([picture(name)], **options)


def test_a_saved_option_of_another_job_does_not_stop_a_file():
    model = exported("line-masks")
    expected = model.predict(picture("line-masks")).to_dict()
    model.camera["direction"] = 0
    assert model.predict(picture("line-masks")).to_dict() == expected


@pytest.mark.parametrize(("limits", "verdict"), [([1, 3], "ok"), ([None, 1], "defect"), ([3, None], "defect")])
def test_limits_by_name_serve_a_pool(pool_model, limits, verdict):
    Path("limits.yaml").write_text(f"unit: mm\nwidth: {json.dumps(limits)}")
    pool = pool_model.predict(glowing_pool(), limits="limits.yaml")
    assert pool.view().verdict == verdict
    assert indzoo.Weld([pool]).width.limits == tuple(limits)


@pytest.mark.parametrize(
    "pipeline",
    [
        DistancePoolPipeline(192, thresholds=PoolThresholds(wide_iou=(0.1, 0.2))),
        TiledBeltPipeline(["carcass"], 64, thresholds=BeltThresholds(defect_score=0.5)),
        WearPipeline({}, thresholds=WearThresholds(most_doubt=0.1)),
    ],
)
def test_thresholds_come_back_from_json_and_older_files_get_the_defaults(pipeline):
    settings = json.loads(json.dumps(asdict(pipeline)))
    assert from_settings(type(pipeline), settings) == pipeline
    del settings["thresholds"]
    assert from_settings(type(pipeline), settings).thresholds == type(pipeline.thresholds)()


def test_a_pipelines_thresholds_decide():
    model, frames = indzoo.load("belt-cyclegan"), [Frame(picture("tyre"))]
    coarse_only = replace(model.pipeline(), thresholds=BeltThresholds(finest_carcass=100))
    [result] = coarse_only.run(model.run_network, frames, JobOptions())
    assert "too close together" in result.reason
    assert "too close together" not in str(model.predict(frames[0]).reason)


def test_an_exported_line_obeys_its_pass_limit():
    line, good = exported("line-masks"), picture("line-masks")
    stored_limit, result = line.pass_limit, line.predict(good)
    assert result.verdict == "ok"
    line.pass_limit = result.score / 2
    assert line.predict(good).verdict != "ok"
    assert pickle.loads(pickle.dumps(line)).pass_limit == result.score / 2
    line.pass_limit = None
    assert line.pass_limit == stored_limit


@pytest.mark.parametrize(
    ("name", "setting", "value", "cause"),
    [
        ("line-masks", "pass_limit", 40, "between 0 and 1"),
        ("pool", "pass_limit", 0.3, "learnt a line"),
        ("pool", "threshold", 0.3, "no setting 'threshold'"),
    ],
)
def test_an_exported_file_refuses_what_it_cannot_obey(name, setting, value, cause):
    with pytest.raises(indzoo.InputError, match=cause):
        setattr(exported(name), setting, value)


@pytest.mark.parametrize("newer", ["format", "opset", "operator"])
def test_a_file_that_is_too_new_for_the_runtime_is_not_called_damaged(newer):
    graph = onnx.load(format_2_folder() / "pool.onnx")
    if newer == "format":
        graph.ir_version = 99
    elif newer == "opset":
        graph.opset_import[0].version = 99
    else:
        graph.graph.node[0].op_type = "NotYetInvented"
    [checksum] = [entry for entry in graph.metadata_props if entry.key == "checksum"]
    checksum.value = json.dumps(BLANK)
    Path("new.onnx").write_bytes(add_checksum(graph.SerializeToString()))
    with pytest.raises(indzoo.InputError, match="too new for ONNX Runtime"):
        indzoo.load("new.onnx")


@pytest.mark.parametrize("name", ["pool", "wear", "tyre"])
@pytest.mark.parametrize("saved", ["mm_per_pixel", "roi"])
@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_frame_of_another_size_than_the_saved_set_up_has_no_sizes(name, saved, factor):
    model, image = exported(name), picture(name)
    height, width = image.shape
    value = {"mm_per_pixel": 0.1, "roi": (0, 0, width, height)}[saved]
    model.camera = {saved: value, "trained_sizes": [image.shape, image.shape]}
    other = resized(image, factor)
    result = model.predict(other)
    assert result.view().verdict == "review"
    assert set(result.sizes().values()) == {None}
    assert f"{other.shape[1]}x{other.shape[0]}" in result.reason
    assert f"{width}x{height}" in result.reason
    assert f"saved {saved}" in result.reason


@pytest.mark.parametrize("name", ["pool", "wear", "tyre"])
def test_a_refused_frame_is_reported_among_the_others(name):
    model, image = exported(name), picture(name)
    model.camera["trained_sizes"] = [image.shape, image.shape]
    results = list(model.stream([image, resized(image, 0.5), image], batch_size=3))
    assert ["another resolution" in str(result.reason) for result in results] == [False, True, False]
    assert results[1].to_dict().keys() == results[0].to_dict().keys()
    assert write_report(results, Path("out"), []) == 3


def test_a_job_whose_results_have_no_reason_reports_an_error():
    model, failures = indzoo.load("tool-sr"), []
    model.camera |= {"mm_per_pixel": 0.1, "trained_sizes": [[20, 30], [20, 30]]}
    images = [np.zeros(size, np.uint8) for size in [(20, 30), (10, 15), (20, 30)]]
    assert [result.index for result in model.stream(images, on_error=failures.append)] == [0, 2]
    [failure] = failures
    assert "15x10" in str(failure)
    assert "30x20" in str(failure)


def test_a_given_scale_is_obeyed_but_does_not_excuse_a_saved_roi(pool_model):
    larger = resized(glowing_pool(), 2)
    assert pool_model.predict(glowing_pool()).width == pytest.approx(2, rel=0.1)
    assert pool_model.predict(larger, mm_per_pixel=0.05).width == pytest.approx(2, rel=0.1)
    pool_model.camera["roi"] = (0, 0, 200, 160)
    assert "saved roi" in pool_model.predict(larger, mm_per_pixel=0.05).reason


def test_a_saved_rectangle_belongs_to_its_frame_size(pool_model):
    del pool_model.camera["mm_per_pixel"]
    assert pool_model.predict(resized(glowing_pool(), 2)).found
    pool_model.camera |= {"rectangle": [0, 0, 100, 0, 100, 100, 0, 100], "rectangle_mm": (5, 5)}
    assert "saved rectangle" in pool_model.predict(resized(glowing_pool(), 2)).reason


def test_a_given_scale_belongs_to_the_first_frame_of_a_video(pool_model):
    images = [resized(glowing_pool(), 2), glowing_pool()]
    first, second = pool_model.stream(iter(images), mm_per_pixel=0.05, fps=10)
    assert first.width == pytest.approx(2, rel=0.1)
    assert second.width is None
    assert "200x160" in second.reason
    assert "400x320" in second.reason
    assert all(pool.found for pool in pool_model.stream(images, mm_per_pixel=0.05))  # these are no video


@pytest.mark.parametrize(
    ("least", "most", "size", "allowed"),
    [
        ((480, 640), (480, 640), (480, 640), True),
        ((480, 640), (480, 640), (480, 641), False),
        ((200, 100), (400, 600), (500, 80), True),
        ((200, 100), (400, 600), (800, 300), False),
        ((200, 100), (400, 600), (100, 300), False),
        ((1000, 2048), (3000, 2048), (4000, 2048), True),
        ((1000, 2048), (3000, 2048), (2000, 2560), False),
    ],
)
def test_sizes_that_vary_allow_what_is_not_well_outside_them(least, most, size, allowed):
    assert SizeRange(least, most).allows(size) == allowed


def test_a_window_is_moved_and_cut_to_lie_within_its_image():
    assert window_at((50, 95), (20, 30), (100, 100)) == np.s_[40:60, 70:100]
    assert window_at((3, 10), (20, 300), (100, 100)) == np.s_[0:20, 0:100]
    assert center_crop((5, 300), (100, 100)) == np.s_[47:52, 0:100]
