"""ToolWear on a simulated rig: its figures, its labels, and the way from a folder to a line computer."""

import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from corrections_file import corrections
from zoo import plain_loader, shipped, small_data, trainer, wear_weights

import indzoo
from indzoo.camera import Frame, JobOptions
from indzoo.images import write_image
from indzoo.pipelines.wear.pipeline import NO_TOOL, UNCLEAR, WearPipeline
from indzoo.simulate.tool import draw_glints
from indzoo.simulate.wear import SimulatedRig
from indzoo.weights.catalogue import SHIPPED

RIG = SimulatedRig(seed=2, size=256)  # the demo's
QUICK = "--max-steps 2 --crop 32 --enable-progress-bar false --accelerator cpu"


def mill(wear, seed=50, tool=True):
    return RIG.draw(np.random.default_rng(seed), wear, tool)


def labelled(file, **shapes):
    """Writes a picture with a LabelMe file."""
    write_image(Path(file), np.random.default_rng(list(file.encode())).integers(0, 255, (60, 80), np.uint8))
    polygons = [{"label": name, "points": points, "shape_type": "polygon"} for name, points in shapes.items()]
    document = {"imagePath": Path(file).name, "imageHeight": 60, "imageWidth": 80, "shapes": polygons}
    Path(file).with_suffix(".json").write_text(json.dumps(document))


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def areas(*roots, **options):
    data = indzoo.WearDataModule(list(roots), **options)
    data.setup("fit")
    return {example.image.path.stem: example.mask().sum() for example in data.splits["train"]}


LAND, TOOL = [[10, 20], [70, 20], [70, 30], [10, 30]], [[5, 20], [75, 20], [75, 55], [5, 55]]


def test_other_mills_of_the_rig_are_measured():
    model = shipped(wear_weights())
    for seed, wear in enumerate([0.4, 0.7, 1.0], 50):
        truth = mill(wear, seed)
        result = model.predict(truth.picture)
        assert (result.vb_max, result.vb_mean) == pytest.approx((truth.vb_max, truth.vb_mean), abs=2.5)
        assert (result.mask & truth.mask).sum() > 0.8 * (result.mask | truth.mask).sum()
    assert not model.predict(mill(0).picture).mask.any()


@pytest.mark.parametrize(
    ("land", "edge", "vb_max", "reason"),
    [(9, 9, 20, None), (-9, 9, 0, None), (0, 9, None, UNCLEAR), (9, -9, None, NO_TOOL)],
)
def test_zero_wear_is_claimed_only_of_an_edge_that_is_seen_and_clear(land, edge, vb_max, reason):
    def network(images, stage):
        wear = np.full((1, 1, 128, 128), -9, np.float32)
        wear[..., 50:60, 20:110] = land
        return {"flaw": wear, "kinds": np.full((1, 1, 32, 32), edge, np.float32), "look": np.zeros((1, 1, 16, 16))}

    [result] = WearPipeline({"needed_edge": 1000}).run(network, [Frame(mill(0).picture)], JobOptions())
    assert (result.vb_max, result.reason) == (pytest.approx(vb_max, abs=0.1), reason)


def test_a_picture_with_no_tool_to_measure_has_no_figure():
    worn = mill(0.8).picture
    others = [
        mill(0, tool=False).picture,
        draw_glints(np.random.default_rng(0), 224),
        cv2.GaussianBlur(worn, (0, 0), 6),
    ]
    for picture in [*others, worn // 16, worn * 0 + 128, worn * 0 + 255]:
        result = shipped(wear_weights()).predict(picture, wear_limit=100)
        assert result.reason
        assert result.vb_max is None
        assert result.area is None
        assert result.view().verdict == "review"


def test_a_model_that_has_learnt_no_rig_says_so():
    with pytest.raises(indzoo.InputError, match="Fit it"):
        indzoo.ToolWear().predict(mill(1).picture)


def test_a_folder_gives_the_tools_life_and_so_does_the_exported_file(cli, monkeypatch):
    monkeypatch.setattr("indzoo.models.base.has_fast_bf16", lambda _: False)
    for number, wear in {1: 0.3, 2: 0.4, 10: 1}.items():
        write_image(Path(f"life/cut{number}.png"), mill(wear).picture)
    assert cli(f"export {wear_weights()} rig.onnx")[0] == 0
    for out, model in {"weights": wear_weights(), "line": "rig.onnx"}.items():
        assert cli(f"predict {model} life --out {out} --mm-per-pixel 0.02 --wear-limit 0.3")[0] == 0
        assert [row["over_limit"] for row in rows(f"{out}/results.csv")] == ["False", "False", "True"]
        assert Path(rows(f"{out}/life_summary.csv")[0]["first_over_limit"]).name == "cut10.png"
        assert '"limits":[null,0.3]' in Path(out, "report.html").read_text("utf-8")
    ours, theirs = ([float(row["vb_max"]) for row in rows(f"{out}/results.csv")] for out in ("line", "weights"))
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_fit_test_and_fit_again_with_corrections(cli):
    for seed, split in enumerate(["train", "train", "test"]):
        write_image(Path(f"rig/{split}/images/{seed}.png"), mill(0.8, seed).picture)
        write_image(Path(f"rig/{split}/masks/{seed}.png"), mill(0.8, seed).mask * np.uint8(255))
    assert cli(f"fit ToolWear --data rig --out a.safetensors --mm-per-pixel 0.02 {QUICK}")[0] == 0
    assert "vb_max_error_mm" in cli("test a.safetensors --data rig --out tested")[1]
    write_image(Path("week/a.png"), mill(0.5).picture)
    corrections("week.xml", {"week/a.png": '<polygon label="wear" points="40,40;150,40;150,52;40,52"/>'})
    assert "would forget" in cli(f"fit a.safetensors --data week.xml --out b.safetensors {QUICK}")[0]
    code, printed = cli(f"fit a.safetensors --data rig week.xml --out b.safetensors {QUICK}")
    assert code == 0
    assert "Learning from 1 corrected image" in printed
    assert "mean IoU" in printed


def test_loading_reads_no_other_weights(monkeypatch):
    path = wear_weights()
    monkeypatch.setitem(SHIPPED, "sheet-defect-net", Path("missing.safetensors"))
    assert indzoo.load(path).predict(mill(1).picture).vb_max > 0


def test_a_new_model_learns_a_rig_from_a_plain_loader():
    model, loader = indzoo.ToolWear(), plain_loader("tool-wear")
    trainer(num_sanity_val_steps=1).fit(model, loader, loader)
    assert not model.rig.colour
    assert model.predict(mill(1).picture).mask.shape == (256, 256)


def test_only_tool_sr_weights_sharpen():
    with pytest.raises(indzoo.InputError, match="holds a FastPoolHED"):
        indzoo.ToolWear(sharpen="pool-hed", pretrained=False).needs()


def test_a_sharpener_stays_as_it_is_and_goes_with_the_weights():
    shipped("tool-sr-x2").save("x2.safetensors")
    model = indzoo.ToolWear(sharpen="x2.safetensors")
    trainer().fit(model, small_data(model))
    model.save("a.safetensors")
    Path("x2.safetensors").unlink()
    picture, twin = mill(1).picture[:50, :70], indzoo.load("a.safetensors")
    assert np.array_equal(twin.sharpener.predict(picture).image, shipped("tool-sr-x2").predict(picture).image)
    assert twin.predict(picture).mask.shape == picture.shape


def test_other_outlines_are_not_wear_and_a_new_tool_needs_none():
    labelled("d/a.png", wear=LAND, tool=TOOL)
    labelled("d/b.png", tool=TOOL)
    write_image(Path("d/new/c.png"), mill(0).picture)
    assert areas("d") == {"a": 600, "b": 0, "c": 0}


def test_a_label_that_may_mean_wear_is_never_taken_for_a_new_tool():
    labelled("d/a.png", wear=LAND)
    labelled("d/b.png", flank=LAND)
    labelled("d/c.png", flank=LAND)
    with pytest.raises(indzoo.InputError, match=r"b\.json.*'flank'"):
        areas("d")
    assert set(areas("d", land=["wear", "flank"]).values()) == {600}
    write_image(Path("d/unlabelled.png"), mill(1).picture)
    with pytest.raises(indzoo.InputError, match=r"unlabelled\.png has no label"):
        areas("d", land=["wear", "flank"])


@pytest.mark.parametrize(("file", "land"), [("d/week.xml", None), ("week.xml", "磨痕")])
def test_corrections_go_with_labels_of_any_name(file, land):
    labelled("d/a.png", 磨痕=LAND)
    labelled("week/b.png")
    corrections(file, {"week/b.png": '<polygon label="wear" points="10,20;70,20;70,25;10,25"/>'})
    assert areas(*{"d", "d" if land is None else file}, land=land) == {"a": 600, "b": 300}


def test_a_picture_that_was_not_taken_as_the_labelled_ones_were_has_no_figure():
    model, worn = indzoo.load(wear_weights()), mill(0.8).picture
    broken_off = worn.copy()
    broken_off[170:] = 128
    assert "part of the picture" in model.predict(broken_off).reason
    assert "turned" in model.predict(worn[::-1, ::-1]).reason
    model.camera["mm_per_pixel"], larger = 0.01, cv2.resize(worn, None, fx=1.125, fy=1.125)
    assert "another resolution" in model.predict(larger).reason
    expected = pytest.approx(model.predict(worn).vb_max, rel=0.1)
    assert model.predict(larger, mm_per_pixel=0.01 / 1.125).vb_max == expected
