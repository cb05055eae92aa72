"""From a scan as it comes to a verdict. The tyres are drawn from formulas here, so their truth is exact."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from drawn_tyre import PLIES, tyre
from zoo import shipped, trainer

import indzoo
from indzoo.camera import Frame
from indzoo.cli import run
from indzoo.defects import KINDS, Defect, boxes_overlap
from indzoo.images import to_bytes
from indzoo.pipelines.belt.cords import ply_of
from indzoo.pipelines.belt.inspection import inspect_layers
from indzoo.pipelines.belt.irregular import irregularity
from indzoo.pipelines.belt.orientation import ScanOrientation, find_orientation
from indzoo.pipelines.belt.rescore import rescore_rotated
from indzoo.pipelines.belt.spectra import count_cords
from indzoo.simulate.belt import draw_tyres


def inspect(scan, **options):
    return shipped("belt-cyclegan").predict(scan, **options)


def test_a_sound_tyre_is_ok_and_measures_as_it_was_drawn():
    result = inspect(tyre(), mm_per_pixel=0.5)
    assert (result.verdict, result.reason, result.defects, result.unit) == ("ok", None, [], "mm")
    for name, (pitch, degrees, first, last) in PLIES.items():
        layer = result.geometry[name]
        assert layer.pitch == pytest.approx(pitch / 2, rel=0.01)
        assert layer.angle == pytest.approx(abs(degrees), abs=0.5)
        assert np.abs([layer.left * 2 - first, layer.right * 2 - last]).max() < 2
        assert layer.cut_off == (name == "carcass")
    row = result.to_dict()
    assert (row["step_left"], row["step_right"]) == pytest.approx((6, 4), abs=1)
    assert row["carcass_width"] is None


def test_a_swaying_belt_fails_its_limits():
    result = inspect(tyre(512, sway=5), limits={"belt_rising_centre_wander": [None, 4]})
    assert result.geometry["belt_rising"].centre_wander == pytest.approx(10, abs=2)
    assert result.verdict == "defect"
    assert "belt_rising_centre_wander is" in result.reason
    assert result.geometry["belt_falling"].centre_wander < 2
    assert result.plot_geometry().pixels().std() > 0


def test_limits_from_a_file():
    Path("a.yaml").write_text("unit: px\ncarcass_pitch: [6.9, 7.1]\nstep_left: [10, null]")
    assert inspect(tyre(), limits="a.yaml").verdict == "ok"
    assert inspect(tyre(), limits={"carcass_width": [1, 2]}).verdict == "review"  # its edges are out of view
    for limits, cause in (
        ({"carcas_pitch": [1, 2]}, "Did you mean carcass_pitch"),
        ({"step_left": 3}, "lowest, highest"),
        ({"step_left": [3, 2]}, "lowest, highest"),
        ({"unit": "mm"}, "mm_per_pixel"),
        ("none.yaml", "can't be read"),
    ):
        with pytest.raises(indzoo.InputError, match=cause):
            inspect(tyre(), limits=limits)


FORMS = {
    "negative": lambda picture: 255 - picture,
    "on its side": np.rot90,
    "on its other side": lambda picture: np.rot90(picture, -1),
    "x2": lambda picture: cv2.resize(picture, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)[:-1],
    "all at once": lambda picture: np.rot90(255 - cv2.resize(picture, None, fx=3, fy=3)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_scan_as_it_comes_gives_the_same_in_its_own_coordinates(form):
    upright, change = inspect(tyre(gap=True)), FORMS[form]
    scan = np.pad(change(tyre(gap=True)), ((8, 0), (16, 0)))
    result = inspect(scan, roi=(16, 8, scan.shape[1], scan.shape[0]))
    [defect], [expected] = result.defects, upright.defects
    boxed = np.zeros(upright.frame.size, np.uint8)
    boxed[upright.frame.part_of(expected.box)] = 255
    x, y, width, height = cv2.boundingRect(np.uint8(np.abs(change(boxed) - change(boxed * 0).astype(int)) > 127))
    zoom = max(result.frame.size) / 448
    assert defect.layer == "carcass"
    assert defect.box == pytest.approx((x + 16, y + 8, x + width + 16, y + height + 8), abs=9 * zoom)
    assert defect.length == pytest.approx(448 * zoom, rel=0.05)
    for name, layer in result.layers.items():
        same = np.corrcoef(layer.ravel(), change(to_bytes(upright.layers[name])).ravel())[0, 1]
        assert abs(same) > 0.95
        assert layer.mean() == pytest.approx(upright.layers[name].mean(), abs=0.03)
        assert result.geometry[name].pitch == pytest.approx(PLIES[name][0] * zoom, rel=0.01)


def test_the_orientation_of_simulated_belts_is_found():
    negatives = sideways = 0
    for seed in range(8):
        scan = draw_tyres(seed, 1, 256, belt_only=True).scans[0, 0].numpy()
        positive, negative, turned = (find_orientation(Frame(form, 1)) for form in (scan, 1 - scan, np.rot90(scan)))
        assert not positive.negative
        assert not positive.sideways
        assert not turned.negative
        assert negative.negative or not negative.is_clear
        negatives, sideways = negatives + negative.negative, sideways + turned.sideways
    assert negatives >= 7
    assert sideways >= 7  # the others have dense or steep belts over a faint carcass


@pytest.mark.parametrize(
    "orientation", [ScanOrientation(sideways=True), ScanOrientation(sideways=True, shrink=3), ScanOrientation(shrink=2)]
)
def test_a_box_goes_there_and_back(orientation):
    frame, box = Frame(np.zeros((60, 90), np.uint8), origin=(6, 12)), (18, 24, 42, 30)
    frame.pixels[frame.part_of(box)] = 255
    x0, y0, x1, y1 = there = orientation.upright_box(frame, box)
    assert cv2.boundingRect(orientation.upright(frame).pixels) == (x0, y0, x1 - x0, y1 - y0)
    assert orientation.box_in(frame, there) == box


def dead(part, level=0):
    scan = tyre()
    scan[part] = level
    return scan


UNINSPECTABLE = {
    "black": (lambda: np.zeros((200, 200)), "No tyre cords"),
    "noise": (lambda: np.random.default_rng(0).random((200, 200)), "No tyre cords"),
    "photograph": (lambda: skimage.data.camera()[::2, ::2], "No tyre cords"),
    "tiny": (lambda: tyre()[:20], "too small"),
    "halved": (lambda: cv2.resize(tyre(), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), "full size"),
    "dead rows": (lambda: dead(np.s_[100:170]), "no cords in a stretch"),
    "noisy rows": (lambda: dead(np.s_[100:170], np.random.default_rng(0).integers(20, 40, (70, 448))), "in a stretch"),
    "stuck rows": (lambda: dead(np.s_[200:], tyre()[200]), "no cords in a stretch"),
    "dead columns": (lambda: dead(np.s_[:, 200:260], 30), "No whole belt"),
    "sidewall alone": (lambda: tyre()[:, :110], "No whole belt"),
}


@pytest.mark.parametrize("kind", UNINSPECTABLE)
def test_what_cannot_be_inspected_goes_to_review_with_the_reason(kind):
    make, reason = UNINSPECTABLE[kind]
    result = inspect(make())
    assert result.verdict == "review"
    assert reason in result.reason
    assert shipped("belt-cyclegan-paper").predict(make()).verdict != "ok"


def test_a_finding_just_under_the_limit_goes_to_review():
    [defect] = inspect(tyre(gap=True)).defects
    result = inspect(tyre(gap=True), threshold=min(1.0, defect.score + 0.01))
    assert (result.verdict, result.defects) == ("review", [])
    assert boxes_overlap(result.doubts[0].box, defect.box)


def test_cords_that_differ_from_their_columns_are_irregular():
    y, x = np.indices((512, 200), np.float32)
    curved = y + 20 * np.sin(x / 40)  # the same in every row, and so regular
    crowded = curved + 2 * np.tanh((y - 300) / 10) * np.exp(-(((x - 100) / 30) ** 2))
    maps = []
    for rows in (curved, crowded):
        layer = (1 - 0.75 * (np.abs(rows / 7 - np.round(rows / 7)) < 0.2 * np.gradient(rows, axis=0))).astype(
            np.float32
        )
        maps.append(irregularity(layer, ply_of(layer), 7))
    row, column = np.unravel_index(maps[1].argmax(), maps[1].shape)
    assert maps[0].max() < 0.2
    assert maps[1].max() == 1
    assert abs(4 * row - 300) < 20
    assert abs(4 * column - 100) < 40


def test_a_gap_across_panels_is_one_defect_with_a_row_and_a_crop():
    scan = tyre(gap=True)
    shadow = np.full((288, 120), 22, np.uint8)
    cv2.imwrite("a.png", np.hstack([scan[:, :110], shadow, scan]))
    run(["predict", "belt-cyclegan", "a.png", "--out", "out", "--mm-per-pixel", "2", "--device", "cpu"])
    with Path("out/findings.csv").open(encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    assert (row["source"], row["verdict"], row["layer"], row["unit"]) == ("a.png", "defect", "carcass", "mm")
    assert int(row["x0"]) < 10
    assert int(row["x1"]) > 668
    assert float(row["length"]) == pytest.approx(2 * 558, rel=0.05)
    assert indzoo.read_image("out/a_finding1.png").shape[1] == 678


def mark(label, box=((200, 88), (260, 116))):
    Path("a.json").write_text(json.dumps({"shapes": [{"label": label, "shape_type": "rectangle", "points": box}]}))


@pytest.mark.parametrize(("label", "gap"), [("False alarm", True), ("carcass", False)])
def test_boxes_teach_the_detector_on_a_scan_as_it_came(label, gap, capsys):
    cv2.imwrite("a.png", np.rot90(255 - tyre(gap=gap)))
    mark(label, ((88, 448 - 260), (116, 448 - 200)))
    model, scan = (
        indzoo.load("belt-cyclegan", tile=64, learning_rate=3e-4),
        torch.from_numpy(tyre(gap=gap))[None, None] / 255,
    )

    def in_the_box():
        with torch.no_grad():
            return model.detector(model(scan))[0, 0, 22:29, 50:65].max()

    before = in_the_box()
    trainer(max_steps=12).fit(model, indzoo.BeltDataModule(".", batch_size=2))
    assert (in_the_box() - before) * (-1 if gap else 1) > 1
    assert ("1 false alarm" if gap else "1 marked defect") in capsys.readouterr().out


def test_a_box_of_unclear_meaning_is_named():
    cv2.imwrite("a.png", tyre())
    mark("false_alram")
    with pytest.raises(indzoo.InputError, match=r"a\.json.*Did you mean false_alarm"):
        indzoo.BeltDataModule(".").setup("fit")


def test_a_trainer_predicts_a_tyre_with_defects():
    [[result]] = trainer().predict(indzoo.load("belt-cyclegan"), torch.utils.data.DataLoader([tyre(gap=True)[None]]))
    assert result.verdict == "defect"
    assert result.defects[0].layer == "carcass"


def test_a_gap_and_a_speck_are_named_and_weights_without_a_namer_name_nothing():
    scan = tyre(gap=True)
    cv2.ellipse(scan, (60, 210), (9, 5), 30, 0, 360, 25, -1)
    result = inspect(scan)
    assert sorted(row["kind"] for row in result.findings() if row["verdict"] == "defect") == ["foreign_matter", "gap"]
    assert result.view().label == result.defects[0].kind
    unnamed = indzoo.load("belt-cyclegan")
    unnamed.namer = None
    assert [(defect.box, defect.kind) for defect in unnamed.predict(scan).defects] == [
        (defect.box, None) for defect in result.defects
    ]


def test_cords_wound_straight_round_leave_the_carcass_alone():
    scan, columns = tyre() / 255, np.arange(448)
    strip = (0.5 + 0.5 * np.cos(2 * np.pi * columns / 4.4)) * ((columns > 140) & (columns < 190))
    plain, wound = (
        inspect(to_bytes(form)).layers["carcass"] for form in (scan, 0.08 + (scan - 0.08) * (1 - 0.6 * strip))
    )
    assert (wound - plain)[:, 140:190].std() < 0.15 * plain[:, 140:190].std()


def test_a_speck_in_a_bare_sidewall_does_not_make_it_a_negative():
    scan = np.tile(tyre(208)[:, :100], (1, 2))
    cv2.circle(scan, (100, 100), 9, 20, -1)
    assert not find_orientation(Frame(scan)).negative
    assert [defect.kind for defect in inspect(scan).defects] == ["foreign_matter"]


@pytest.mark.parametrize("part", [np.s_[:, 200:220], np.s_[60:170, 250:290]])
def test_a_dead_patch_at_the_belts_own_grey_is_never_ok(part):
    result = inspect(dead(part, tyre()[part].mean()))
    assert result.verdict != "ok"
    assert "Part of the belt" in result.reason or "No whole belt" in result.reason


@pytest.mark.parametrize("seed", range(6))
def test_curved_and_crowding_cords_are_counted(seed):
    """The truth is the mean slope of the phase that they are drawn from."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((128, 300))
    lean, pitch = rng.uniform(0.1, 1.6), rng.uniform(3.5, 12)
    phase = (x * np.cos(lean) + y * np.sin(lean) + rng.uniform(2, 8) * np.tanh((x - 230) / 30)) / pitch
    layer = 1 - 0.75 * (0.5 + 0.5 * np.cos(2 * np.pi * phase)) ** 2
    down, across = (slope.mean() for slope in np.gradient(phase))
    found = count_cords(layer.astype(np.float32), (1.1 * down, 0.9 * across))
    assert found[0] == pytest.approx(1 / np.hypot(down, across), rel=0.01)
    assert found[1] == pytest.approx(np.degrees(np.arctan2(down, across)), abs=0.5)


@pytest.mark.parametrize(("seen_again", "score"), [(0.9, 0.85), (0.0, 0.4)])
def test_the_second_look_is_turned_half_round_and_has_half_the_say(seen_again, score):
    def network(images, stage):
        kinds = np.zeros((1, 3, len(KINDS), 48, 48), np.float32)
        kinds[0, 1, KINDS.index("bent")] = seen_again * images[0, 0, ::4, ::4]
        kinds[0, 0] = 1  # another layer's
        assert images[0, 0, -50, -30] == 1
        return {"kinds": kinds.reshape(1, -1, 48, 48)}

    scan, box = Frame(np.zeros((300, 400), np.uint8)), (20, 40, 44, 64)
    scan.pixels[scan.part_of(box)] = 255
    [found] = rescore_rotated(network, scan, [Defect("belt_rising", box, 0.8, spot=(30, 50))])
    assert found.score == pytest.approx(score)
    assert found.kind == "bent" or not seen_again


def test_a_wavy_carcass_beside_lettering_is_not_taken_for_a_negative_belt():
    y, x = np.indices((384, 512))
    scan = to_bytes(0.6 - 0.35 * (0.5 + 0.5 * np.cos(2 * np.pi * (y + 7 * np.sin(x / 20)) / 8)) ** 3)
    scan[:, 400:] = 230
    for row in range(20, 384, 24):
        cv2.putText(scan, "0123456", (402, row), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 0, 2)
    orientation = find_orientation(Frame(scan))
    assert orientation.carcass_pitch == pytest.approx(8, rel=0.1)
    assert not orientation.negative


def test_the_mender_brings_the_carcass_under_dense_belts_closer_to_the_truth():
    tyres, model = draw_tyres(0, 8, 160, flawed=0, hardest=1), indzoo.load("belt-cyclegan")
    with torch.no_grad():
        mended = model(tyres.scans)
        model.generators["layer"].mender = None
        plain = model(tyres.scans)
    assert (mended - tyres.layers)[:, 0].std() < 0.85 * (plain - tyres.layers)[:, 0].std()
    assert torch.equal(mended[:, 1:], plain[:, 1:])


def test_cords_of_another_pitch_beside_them_are_not_counted():
    y, x = np.indices((128, 400))
    layer = 0.6 + 0.35 * np.cos(2 * np.pi * y / np.where(x < 300, 7, 3.5))
    assert count_cords(layer.astype(np.float32), (1 / 7.3, 0))[0] == pytest.approx(7, rel=0.01)


def test_each_piece_gets_its_own_second_look_and_none_is_cleared_by_it():
    scan = tyre()
    layers, maps = inspect(scan).layers, np.zeros((3, 72, 112), np.float32)
    for columns, score in ((np.s_[0:25], 0.95), (np.s_[40:65], 0.93), (np.s_[80:105], 0.5)):
        maps[0, 30:33, columns] = score

    def look_again(pieces):
        return [replace(piece, score=0.5) if piece.box[0] == 0 else piece for piece in pieces]

    found = inspect_layers(Frame(scan), layers, maps, find_orientation(Frame(scan)), rescore=look_again)
    assert [defect.box[::2] for defect in found.defects] == [(160, 260)]
    assert [defect.box[::2] for defect in found.doubts] == [(0, 100)]
