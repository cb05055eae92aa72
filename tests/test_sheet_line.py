"""SheetDefectNet on a line. The line is a real texture, with pits and scratches drawn on it."""

import json
import pickle
import re
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from stored_rows import format_2_folder
from torch.utils.data import DataLoader, TensorDataset
from zoo import trainer

import indzoo
from indzoo.cli import run
from indzoo.images import write_image
from indzoo.pipelines.sheet import LinePipeline

SURFACE = 128 + (skimage.data.gravel() - 128.0) / 5
QUICK = {"accelerator": "cpu", "precision": "32-true", "enable_progress_bar": False}


def part(rng, *defects, size=(160, 288)):
    """The picture, and its defects as LabelMe's shapes. They lie side by side."""
    top, left = rng.integers(512 - size[0]), rng.integers(512 - size[1])
    picture, shapes = SURFACE[top : top + size[0], left : left + size[1]].astype(np.uint8), []
    for place, name in enumerate(defects):
        x, y = int(rng.integers(50, 90)) + 140 * place, int(rng.integers(40, 120))
        if name == "pit":
            cv2.circle(picture, (x, y), 8, 40, -1)
            shapes.append({"label": name, "shape_type": "circle", "points": [[x, y], [x + 8, y]]})
        elif name == "scratch":
            rise = int(rng.integers(-20, 20))
            ends = [[x - 30, y - rise], [x + 30, y + rise]]
            cv2.line(picture, *ends, 220, 2)
            shapes.append({"label": name, "shape_type": "line", "points": ends})
        else:
            picture[y - 20 : y + 20, x - 25 : x + 25] = rng.integers(20, 236, (40, 50))
    return picture, shapes


def write(folder, count, *defects, marks=None, seed=0):
    rng = np.random.default_rng([seed, *map(ord, str(Path(folder).name))])
    Path(folder).mkdir(parents=True)
    for number in range(count):
        picture, shapes = part(rng, *defects)
        cv2.imwrite(f"{folder}/{number}.png", picture)
        for shape in shapes if marks == "boxes" else ():
            x, y = shape["points"][0]
            shape.update(shape_type="rectangle", points=[[x - 9, y - 9], [x + 9, y + 9]])
        if marks:
            Path(f"{folder}/{number}.json").write_text(json.dumps({"imagePath": f"{number}.png", "shapes": shapes}))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Boxes, lines and a class folder, all in one."""
    root = tmp_path_factory.mktemp("line")
    for seed, split in enumerate(["train", "test"]):
        write(root / f"data/{split}/good", 20, seed=seed)
        write(root / f"data/{split}/scratch", 6, "scratch", marks="lines", seed=seed)
        write(root / f"data/{split}/pit", 6, "pit", marks="boxes", seed=seed)
    write(root / "data/train/pit/later", 2, "pit")
    indzoo.fit(indzoo.load("sheet-defect-net"), root / "data", root / "line.safetensors", max_steps=60, **QUICK)
    return root


@pytest.fixture
def line(folder):
    return indzoo.load(folder / "line.safetensors")


def test_each_defect_is_a_region_with_its_class_and_size(line):
    picture, (pit, scratch) = part(np.random.default_rng(5), "pit", "scratch")
    result = line.predict(np.pad(picture, 30), roi=(30, 30, 318, 190), mm_per_pixel=0.1)
    regions = {region.label: region for region in result.regions}
    assert (result.verdict, result.unit, len(result.regions)) == ("defect", "mm", 2) and result.score > line.pass_limit
    x, y = np.add(pit["points"][0], 30)
    assert regions["pit"].box == pytest.approx((x - 8, y - 8, x + 9, y + 9), abs=4)
    assert regions["pit"].area == pytest.approx(np.pi * 0.85**2, rel=0.4)
    assert regions["scratch"].length == pytest.approx(0.1 * np.hypot(*np.subtract(*scratch["points"])), abs=1)
    assert result.mask.sum() * 0.01 == pytest.approx(sum(region.area for region in result.regions))
    assert not result.heatmap[~result.mask].any() and b"torch" not in pickle.dumps(result)


def test_a_defect_of_no_known_class_does_not_pass(line):
    rng = np.random.default_rng(6)
    results = [line.predict(part(rng, "noise")[0]) for _ in range(5)]
    assert all(result.verdict != "ok" and result.regions for result in results)
    assert sum(result.regions[0].label == "unfamiliar" for result in results) >= 4


def test_what_cannot_be_inspected_is_never_ok(line):
    good = part(np.random.default_rng(7))[0]
    passed = line.predict(good)
    assert (passed.verdict, passed.reason, passed.regions) == ("ok", None, []) and not passed.heatmap.any()
    spoilt = [good * 0 + 128, good // 5, good | 250, cv2.GaussianBlur(good, (0, 0), 3), good[:1, :7]]
    for result in line.stream([*spoilt, skimage.data.brick(), skimage.data.camera(), skimage.data.text()]):
        assert result.verdict == "review" and "the frame is" in result.reason and result.score == 1


def test_test_scores_the_verdicts_of_predict_at_the_stored_limit(line, folder, capsys):
    scores = indzoo.test(line, folder / "data", **QUICK)
    assert scores["escapes"] == 0 and scores["false_rejects"] <= 0.2 and scores["region_f1"] > 0.9
    assert line.pictures.keys() == {"confusion", "limits"}
    limit = float(np.median([result.score for result in line.stream(folder / "data/test/good")]))
    run(["limit", str(folder / "line.safetensors"), "--pass-limit", str(limit), "--out", "strict.safetensors"])
    strict = indzoo.load("strict.safetensors")
    stopped = [result.source for result in strict.stream(folder / "data/test/good") if result.verdict != "ok"]
    capsys.readouterr()
    scores, said = indzoo.test(strict, folder / "data", **QUICK), capsys.readouterr().out
    assert len(stopped) == 10 and scores["false_rejects"] == scores["recall/good"] == 0.5
    assert said.count("False reject") == 10 and all(str(path) in said for path in stopped)
    with pytest.raises(indzoo.InputError, match="between 0 and 1"):
        strict.pass_limit = 40


def test_the_page_of_a_test_agrees_with_it_and_its_command_stores_a_limit(line, folder):
    line.save("my line.safetensors")
    scores = indzoo.test(indzoo.load("my line.safetensors"), folder / "data", "out", **QUICK)
    page = Path("out/report.html").read_text("utf-8")
    head, entries = map(json.loads, re.findall(r'(?s)"application/json" class="\w+">(.*?)</script>', page))
    good = [entry for entry in entries if entry["truth"]["good"]]
    rejected = [entry["truth"]["fault"] == "false reject" for entry in good]
    assert rejected == [entry["score"] > head["limit"] for entry in good] and len(good) == 20
    assert np.mean(rejected) == pytest.approx(scores["false_rejects"])
    run([*shlex.split(head["command"])[1:], "0.25"])
    assert indzoo.load("my line.safetensors").pass_limit == 0.25


def test_an_exported_line_gives_the_same(line):
    import onnxruntime

    line.export_onnx("a.onnx")
    exported, rng = indzoo.load("a.onnx"), np.random.default_rng(8)
    pictures = [part(rng)[0], part(rng, "pit", "scratch", size=(203, 411))[0], part(rng)[0] // 9]
    for ours, theirs in zip(exported.stream(pictures), line.stream(pictures), strict=True):
        assert ours.to_dict() == pytest.approx(theirs.to_dict(), abs=2e-3) and (ours.mask == theirs.mask).all()
    bare = onnxruntime.InferenceSession("a.onnx")
    for picture, classes in zip(pictures, [{"good"}, {"pit", "scratch"}], strict=False):
        names = ["probabilities", "strangeness", "plain", "clutter"]
        odds, *_ = bare.run(names, {"images": picture[None, None] / np.float32(255)})
        assert line.classes[odds.argmax()] in classes and odds.sum() == pytest.approx(1, abs=1e-4)


def test_good_parts_alone_and_then_crops_on_the_same_model(capsys):
    write("ok", 20)
    model, rng = indzoo.load("sheet-defect-net"), np.random.default_rng(9)
    indzoo.fit(model, "ok", "a.safetensors", max_steps=15, **QUICK)
    assert "escapes: unknown" in capsys.readouterr().out
    model = indzoo.load("a.safetensors")
    assert np.mean([model.predict(part(rng)[0]).verdict == "ok" for _ in range(20)]) >= 0.8
    result = model.predict(part(rng, "pit")[0])
    assert (result.verdict, [region.label for region in result.regions]) == ("review", ["unfamiliar"])
    write("new/test/pit", 3, "pit")
    assert indzoo.test(model, "new", **QUICK)["escapes"] == 0
    assert model(torch.rand(2, 1, 40, 50)).shape == (2, 1)
    trainer(max_steps=1).fit(model, indzoo.SheetDataModule.simulated(1, batch_size=4))
    assert model.pass_limit is None and model.normal_class is None


def test_unsorted_images_are_never_taken_for_good_parts():
    write("today", 3)
    write("data/parts", 3)
    for root in ("today", "data"):
        with pytest.raises(indzoo.InputError, match="good"):
            indzoo.fit(indzoo.load("sheet-defect-net"), root, "a.safetensors", **QUICK)


def test_good_sheet_cannot_be_named_after_the_fit():
    with pytest.raises(indzoo.InputError, match="Fit them again"):
        name = indzoo.load("sheet-defect-net").classes[0]
        indzoo.load("sheet-defect-net", normal_class=name).predict(SURFACE / 255)
    write("data/fine", 3)
    write("data/pit", 3, "pit")
    models = indzoo.load("sheet-defect-net", normal_class="fine"), indzoo.load("sheet-defect-net")
    for model, named in zip(models, (None, "fine"), strict=True):
        trainer(max_steps=1).fit(model, indzoo.SheetDataModule("data", normal_class=named))
    assert models[0].pipeline() == models[1].pipeline()


def test_the_papers_model_never_passes_a_blank_frame(monkeypatch):
    model = indzoo.SheetDefectNet(["good", "pit"], size=32, width=2, blocks=1)
    sure = {"probabilities": [[1.0, 0]], "strangeness": [0], "plain": [0], "clutter": [0], "evidence": [[[[1.0]]]]}
    monkeypatch.setattr(model, "run_network", lambda _: {name: np.float32(values) for name, values in sure.items()})
    good = SURFACE[:32, :32].astype(np.uint8)
    results = [model.predict(pixels) for pixels in (good, good * 0 + 128, good // 10, good | 252)]
    assert [result.verdict for result in results] == ["ok", "review", "review", "review"]
    assert not results[0].heatmap.any()


def small_line():
    if not Path("data").exists():
        write("data/train/good", 3)
        write("data/train/pit", 3, "pit")
    return indzoo.SheetDataModule("data", batch_size=2, epoch_samples=8)


def test_a_resumed_line_matches_an_unbroken_one():
    def fit(stop=False, checkpoint=None):
        torch.manual_seed(0)
        model = indzoo.load("sheet-defect-net")
        callbacks = [ModelCheckpoint(".", "last", enable_version_counter=False)]
        callbacks += [LambdaCallback(on_train_epoch_end=lambda t, _: setattr(t, "should_stop", stop))]
        fitting = trainer(max_epochs=2, callbacks=callbacks, enable_checkpointing=True)
        fitting.fit(model, small_line(), ckpt_path=checkpoint)
        return model

    unbroken, halfway = fit(), fit(stop=True)
    assert indzoo.FastSheetDefectNet.load_from_checkpoint("last.ckpt").pipeline() == halfway.pipeline()
    resumed = fit(checkpoint="last.ckpt")
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)
    assert resumed.pipeline() == unbroken.pipeline() != halfway.pipeline()


def mask_loader(seed, good, defective, dtype=torch.long):
    """Parts with and without a pit, as a user's own DataLoader of (images, masks)."""
    rng = np.random.default_rng(seed)
    pictures = np.stack([part(rng, *["pit"] * (number >= good))[0] for number in range(good + defective)])
    images, masks = torch.from_numpy(pictures)[:, None] / 255, torch.from_numpy(pictures == 40).to(dtype)
    return DataLoader(TensorDataset(images, masks), batch_size=6, shuffle=True)


def test_a_line_learns_from_images_and_masks_and_learns_again():
    model = indzoo.load("sheet-defect-net", classes=["good", "pit"])
    callbacks = [EarlyStopping("val_loss", patience=9), ModelCheckpoint(".", monitor=model.monitor)]
    fitting = trainer(max_epochs=3, callbacks=callbacks, enable_checkpointing=True, num_sanity_val_steps=1)
    fitting.fit(model, mask_loader(0, 15, 9), mask_loader(1, 2, 2))
    best = indzoo.load(callbacks[1].best_model_path)
    result = best.predict(part(np.random.default_rng(2), "pit")[0], mm_per_pixel=0.1)
    assert 0 < best.pass_limit < result.score
    assert result.regions[0].label == "pit"
    assert result.regions[0].length == pytest.approx(1.7, abs=0.5)
    assert trainer().test(best, mask_loader(3, 2, 2), verbose=False)[0]["test_escapes"] == 0

    again = trainer(callbacks=[EarlyStopping("val_loss")])  # with no validation data, it is cross-validated
    again.fit(best, mask_loader(4, 2, 2, torch.bool))
    assert again.callback_metrics["val_loss"] > 0
    with pytest.raises(indzoo.InputError, match=r"\(images, masks\)"):
        trainer().fit(best, DataLoader(TensorDataset(torch.rand(2, 1, 64, 64), torch.tensor([0, 1]))))


@pytest.mark.parametrize(
    ("value", "classes", "cause"),
    [(255, ["good", "pit"], "holds 255"), (1 / 255, ["good", "pit"], "divide"), (1, ["dent", "pit"], "0 is good")],
)
def test_masks_that_hold_no_class_numbers_are_refused(value, classes, cause):
    loader = DataLoader(TensorDataset(torch.rand(2, 1, 64, 64), torch.full((2, 1, 64, 64), value)))
    with pytest.raises(indzoo.InputError, match=cause):
        trainer().fit(indzoo.load("sheet-defect-net", classes=classes), loader)


def test_a_lines_loss_is_the_whole_segmentation_loss_and_its_rate_is_obeyed():
    shapes = set()

    def no_loss(logits, target):
        shapes.add((logits.shape[1], logits.ndim, target.ndim))
        return 0 * torch.nn.functional.cross_entropy(logits, target).nan_to_num()

    model = indzoo.load("sheet-defect-net", loss=no_loss, learning_rate=0.123)
    fitting = trainer(max_steps=2, precision="bf16-mixed", gradient_clip_val=1)
    fitting.fit(model, small_line())
    assert shapes == {(3, 4, 3)}
    assert fitting.callback_metrics["train_loss"] == 0
    assert fitting.optimizers[0].defaults["lr"] == 0.123
    assert 0 < model.pass_limit < 1
    with pytest.raises(indzoo.InputError, match="backbone_learning_rate"):
        trainer().fit(indzoo.load("sheet-defect-net", backbone_learning_rate=0.1), small_line())


def bracket(rng, fault=None):
    """A plate with a tab and two holes, lying loosely on a dark belt."""
    shape = np.zeros((160, 224), np.uint8)
    cv2.rectangle(shape, (35, 55), (190, 125), 255, -1)
    cv2.rectangle(shape, (45, 28), (80, 55), 255, -1)
    for x in (70,) if fault == "hole missing" else (70, 155):
        cv2.circle(shape, (x, 92), 12, 0, -1)
    if fault == "end broken off":
        shape[:, 135:] = 0
    if fault == "upside down":
        shape = np.ascontiguousarray(shape[:, ::-1])
    cover = (
        cv2.warpAffine(shape, np.float32([[1, 0, rng.uniform(-3, 3)], [0, 1, rng.uniform(-3, 3)]]), (224, 160)) / 255
    )
    return (cover * part(rng, size=(160, 224))[0] + (1 - cover) * rng.normal(35, 2, cover.shape)).astype(np.uint8)


def test_a_wrong_shape_is_stopped_shown_and_named():
    rng = np.random.default_rng(0)
    for number in range(24):
        write_image(f"good/{number}.png", bracket(rng))
    model = indzoo.load("sheet-defect-net")
    trainer(max_steps=5).fit(model, indzoo.SheetDataModule("good"))
    dimmer_and_shifted = [np.roll(bracket(rng) * 0.9, 2, (0, 1)).astype(np.uint8) for _ in range(10)]
    assert sum(result.verdict == "ok" for result in model.stream(dimmer_and_shifted)) >= 8
    for fault in ("hole missing", "end broken off", "upside down"):
        result = model.predict(bracket(rng, fault))
        assert "shape" in result.reason, fault
        assert result.mask[:, 135:190].any(), fault
    assert "another product" in model.predict(skimage.data.camera()[:160, 100:324]).reason


def test_a_transformer_can_be_the_memorys_backbone():
    model = indzoo.FastSheetDefectNet(backbone="test_vit", pretrained=False)
    trainer(max_steps=1).fit(model, small_line())
    model.save("a.safetensors")
    model.export_onnx("a.onnx")
    picture = part(np.random.default_rng(0), "pit")[0]
    for twin in (indzoo.load("a.safetensors"), indzoo.load("a.onnx")):
        assert twin.predict(picture).score == pytest.approx(model.predict(picture).score, abs=2e-3)


def test_a_stored_line_of_release_0_2_is_fitted_anew_but_never_resumed():
    path = format_2_folder() / "line-masks.ckpt"
    with pytest.raises(indzoo.InputError, match="can't resume"):
        trainer(max_epochs=2).fit(indzoo.load(path, backbone=None), small_line(), ckpt_path=path)
    model = indzoo.load(path, backbone=None)
    trainer(max_steps=1).fit(model, small_line())
    assert isinstance(model.pipeline(), LinePipeline)


def test_two_processes_learn_one_line():
    small_line()
    subprocess.run([sys.executable, __file__], check=True, timeout=300)
    first, second = (indzoo.load(f"{rank}.safetensors") for rank in (0, 1))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert first.pipeline() == second.pipeline()


if __name__ == "__main__":
    learner, both = indzoo.load("sheet-defect-net"), trainer(devices=2, strategy="ddp")
    both.fit(learner, small_line())
    learner.save(f"{both.global_rank}.safetensors")
