"""Corrections with the earlier data; never forgetting silently; old and new side by side."""

import json
import shutil
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest
from corrections_file import corrections
from zoo import NAMES, SMALL_MODELS, example, shipped, trainer

import indzoo
from indzoo.cli import run
from indzoo.cli.model_options import first_argument, without_further_data
from indzoo.data.incremental import forgetting
from indzoo.metrics.verdicts import escapes_at
from indzoo.simulate.sheet import DEFECTS, draw_sheet
from indzoo.training.comparing import compare
from indzoo.weights.format import read_header
from indzoo.weights.migrations import upgrade_header

QUICK = {"max_steps": 1, "batch_size": 2, "accelerator": "cpu", "enable_progress_bar": False, "logger": False}
SEEDS = count()


def draw(folder, kind, images):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(images):
        cv2.imwrite(
            f"{folder}/{number}.png", cv2.resize(draw_sheet(np.random.default_rng(next(SEEDS)), kind), (64, 64))
        )


def read(*roots, stage="fit"):
    data = indzoo.SheetDataModule(roots)
    data.setup(stage)
    paths = {e: e.image.path.absolute().relative_to(Path.cwd()).as_posix() for e in data.sources}
    return {split: {paths[e]: e.label for e in examples} for split, examples in data.splits.items()}, data.summary(
        stage
    )


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    root = tmp_path_factory.mktemp("weekly")
    for kind in DEFECTS:
        draw(root / f"line3/train/{kind}", kind, 5)
        draw(root / f"line3/test/{kind}", kind, 4)
    indzoo.fit(indzoo.load("sheet-defect-net", size=64), root / "line3", root / "line3.safetensors", **QUICK)
    return root


@pytest.fixture
def last_week(fitted):
    shutil.copytree(fitted, ".", dirs_exist_ok=True)


def test_corrections_alone_are_refused_and_with_the_earlier_data_lose_nothing(last_week, capsys):
    draw("new/dent", "dent", 3)
    draw("new/scratch", "scratch", 3)
    draw("today", "dent", 2)
    corrections("week1.xml", {"today/0.png": "dent"})
    fit = "fit line3.safetensors --max-steps 1 --logger false --out next.safetensors --data"
    with pytest.raises(indzoo.InputError) as refusal:
        run(f"{fit} new".split())
    error = str(refusal.value)
    assert "exposed_base, powder_bump" in error
    assert "20 of the 20" in error
    assert "--data line3 new" in error
    assert not Path("next.safetensors").exists()

    run(f"{fit} line3 new week1.xml".split())
    printed = capsys.readouterr().out
    assert "Training on 27 images" in printed
    assert "Learning from 1 corrected image." in printed
    assert "the same 16 images (the test folder)" in printed
    assert "WORSE" not in printed
    header = read_header(Path("next.safetensors"))
    assert header["arguments"]["classes"] == sorted(DEFECTS)
    assert header["taught_from"] == ["line3", "new", "week1.xml"]
    assert str(Path.cwd()) not in json.dumps(header)
    with pytest.raises(indzoo.InputError, match=r"--data new line3 week1\.xml"):
        run(["fit", "next.safetensors", "--out", "a.safetensors", "--data", "line3"])


def test_a_few_good_parts_do_not_turn_a_classifier_into_a_line():
    draw("line/dent", "dent", 2)
    draw("line/scratch", "scratch", 2)
    draw("today", None, 10)
    for good, learnt in (9, 0), (10, 10):
        corrections("a.xml", {f"today/{number}.png": "good" for number in range(good)})
        splits, words = read("line", "a.xml")
        assert list(splits["train"].values()).count("good") == learnt
        assert ("Left out: 9 good parts" in words) == (not learnt)


def test_shipped_weights_say_which_of_their_classes_are_left_behind():
    model = shipped("sheet-defect-net")
    for folder, classes in ("same", model.classes[:2]), ("other", ["dent", "scratch"]):
        for name in classes:
            draw(f"{folder}/{name}", "dent", 2)
        data = indzoo.SheetDataModule(folder)
        data.needs, data.may_forget = model.needs(), False
        data.setup("fit")
        assert (f"will not know {', '.join(sorted(model.classes[2:]))}" in data.summary("fit")) == (folder == "same")


def test_a_lens_that_was_learnt_from_pairs_is_not_forgotten():
    for folder in ("pairs/high", "pairs/low", "photos"):
        Path(folder).mkdir(parents=True)
    sharp = cv2.resize(example("tool-sr"), (192, 192))
    cv2.imwrite("pairs/high/a.png", sharp)
    cv2.imwrite("pairs/low/a.png", cv2.resize(sharp, (64, 64), interpolation=cv2.INTER_AREA))
    cv2.imwrite("photos/b.png", sharp.T)
    model = SMALL_MODELS["tool-sr"]()
    for data in ("photos", "pairs"):
        indzoo.fit(model, data, f"{data}.safetensors", **QUICK)
    with pytest.raises(indzoo.InputError, match="--data pairs photos"):
        indzoo.fit(model, "photos", "c.safetensors", **QUICK)


def test_a_worse_model_is_called_so(last_week, capsys):
    swapped = {f"line3/train/{a}/{n}.png": b for a, b in (("dent", "scratch"), ("scratch", "dent")) for n in range(5)}
    corrections("slip.xml", swapped)
    model = indzoo.load("line3.safetensors")
    indzoo.fit(model, ["line3", "slip.xml"], "next.safetensors", **QUICK)
    printed = capsys.readouterr().out
    assert printed.rstrip().splitlines()[-1].startswith("The new model is WORSE than the old one")
    assert "test/dent/" in printed.split("wrong now")[1]
    [[figure]] = [
        comparison.figures
        for comparison in compare(indzoo.load("line3.safetensors"), model, indzoo.SheetDataModule("line3"))
    ]
    assert 1 - figure.new == pytest.approx(indzoo.test(model, "line3", "out", enable_progress_bar=False)["accuracy"])
    assert figure.old < 0.2
    assert Path("out/report.html").is_file()


def test_forgetting_on_purpose_is_told_and_then_done_with(last_week, capsys):
    draw("new/dent", "dent", 2)
    draw("new/scratch", "scratch", 2)
    model = indzoo.load("line3.safetensors")
    indzoo.fit(model, "new", "a.safetensors", forget=True, **QUICK)
    printed = capsys.readouterr().out
    assert "lacks what this model learnt" in printed
    assert "It is not known whether" in printed
    data = indzoo.SheetDataModule("new", epoch_samples=2)
    trainer().fit(indzoo.load("a.safetensors"), data)
    assert "lacks" not in capsys.readouterr().out
    trainer().fit(indzoo.load("line3.safetensors"), data)  # a plain Trainer is told, but not stopped
    assert "lacks what this model learnt" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "shape", "figure"),
    [
        ("pool-hed", '<polygon label="pool" points="40,40;150,40;150,120"/>', "mean IoU"),
        ("belt-cyclegan", '<box label="false_alarm" xtl="40" ytl="40" xbr="70" ybr="70"/>', "with a missed defect"),
    ],
)
def test_other_models_keep_their_labels_too(name, shape, figure, capsys, monkeypatch):
    monkeypatch.setattr("indzoo.training.comparing._SIMULATED_IMAGES", 2)
    Path("data/test").mkdir(parents=True)
    for number, file in enumerate(["a.png", "b.png", "data/test/c.png"]):
        cv2.imwrite(file, np.roll(example(name), number, 0))
        corrections(Path(file).with_suffix(".xml"), {file: shape})
    model, options = SMALL_MODELS[name](), QUICK | {"belt": (0, 192)} if name == "belt-cyclegan" else QUICK
    indzoo.fit(model, "a.xml", "a.safetensors", **options)
    assert "Old and new" not in capsys.readouterr().out
    with pytest.raises(indzoo.InputError, match=r"(?s)1 of the 1 labelled image.*--data a\.xml b\.xml"):
        indzoo.fit(indzoo.load("a.safetensors"), "b.xml", "b.safetensors", **options)
    indzoo.fit(model, ["data", "a.xml", "b.xml"], "b.safetensors", **options)
    printed = capsys.readouterr().out
    assert "Old and new on the same 1 image (the test folder)" in printed
    assert figure in printed


def test_what_counts_as_forgetting():
    taught = {f"{name}{number}": name for name in "ab" for number in range(5)}

    def is_grave(present, record=taught):
        lost = forgetting(record, present, ["a", "b"])
        return lost and lost.is_grave

    def without(*digests):
        return {digest: name for digest, name in taught.items() if digest not in digests}

    assert is_grave(taught | {"c0": "c"}) is None
    assert is_grave(dict.fromkeys(taught, "renamed")) is None
    assert is_grave(without("a0", "b0")) is False
    assert is_grave(without("a0", "a1")) is True
    assert is_grave({"x": "a"}, record={}) is True
    assert is_grave({"x": "a", "y": "b"}, record={}) is None


def test_shipped_weights_start_anew_and_those_of_the_first_release_remember(fitted):
    assert [shipped(name).provenance.taught for name in NAMES] == [None] * len(NAMES)
    header = read_header(fitted / "line3.safetensors")
    taught = header.pop("taught")
    assert len(header["seen"]) > len(taught) == 20
    upgraded = upgrade_header(header | {"format": 2}, header["class"])
    assert upgraded["taught"].keys() == taught.keys()


def test_corrections_are_learnt_and_leave_the_held_out_images_as_they_were():
    draw("line/dent", "dent", 20)
    draw("line/scratch", "scratch", 20)
    draw("today", "dent", 12)
    before, _ = read("line")
    corrections("a.xml", {f"today/{number}.png": "dent" for number in range(11)})
    corrections("b.xml", {"today/0.png": "scratch"}, day=2)
    added = {f"today/{number}.png": "dent" if number else "scratch" for number in range(11)}
    assert read("b.xml", "line", "a.xml")[0] == before | {"train": before["train"] | added}
    for name in ("a.xml", "b.xml", "today"):  # or all of it is moved into the data folder
        shutil.move(name, "line")
    after, words = read("line")
    assert after == before | {"train": before["train"] | {f"line/{name}": label for name, label in added.items()}}
    assert "Left out: 1 image" in words


def test_a_line_keeps_its_test_images_from_week_to_week():
    draw("line/good", None, 20)
    model, held_out = indzoo.load("sheet-defect-net"), []
    for _ in range(2):
        data = indzoo.SheetDataModule("line")
        data.meet(model, "fit")
        model.adapt_to(data.found())
        held_out.append([example.image.path for example in data.splits["test"]])
    assert held_out[0] == held_out[1]
    assert len(held_out[0]) == 3


def test_a_corrected_test_image_is_scored_anew_and_not_learnt():
    draw("line/train/dent", "dent", 2)
    draw("line/train/scratch", "scratch", 2)
    draw("line/test/dent", "dent", 2)
    corrections("a.xml", {"line/test/dent/0.png": "scratch", "line/train/dent/1.png": "scratch"})
    for roots in (["line", "a.xml"], ["line"]):
        splits, words = read(*roots)
        assert splits["test"] == {"line/test/dent/0.png": "scratch", "line/test/dent/1.png": "dent"}
        assert sorted(splits["train"].values()) == ["dent", *["scratch"] * 3]
        assert "Only testing on 1 corrected" in words
        shutil.copy("a.xml", "line")


def test_a_correction_never_labels_another_picture_of_the_same_name():
    draw("today", "dent", 2)
    corrections("a.xml", {"today/0.png": "dent", "today/1.png": "dent"})
    draw("today", None, 1)
    Path("today/1.png").unlink()
    with pytest.raises(indzoo.InputError, match=r"(?s)0\.png is now another picture.*1\.png is no longer there"):
        read("a.xml")


@pytest.mark.parametrize(
    "line", ["m --data a b c --out o", "--data a --data=b --out o m --data c", "--out o --data a m --data b c"]
)
def test_data_may_be_given_several_times(line):
    words, further = without_further_data(line.split(), first_argument(line.split()))
    assert sorted(words) == ["--data=a", "--out", "m", "o"]
    assert further == ["b", "c"]


def test_the_command_line_reads_the_weights_once(last_week, monkeypatch, capsys):
    from indzoo.models import loading

    read_tensors, files = loading.read_tensors, []
    monkeypatch.setattr(loading, "read_tensors", lambda path: files.append(path) or read_tensors(path))
    run(["test", "line3.safetensors", "--data", "line3", "--out", "out"])
    printed = capsys.readouterr().out
    assert files == [Path("line3.safetensors")]
    assert str(Path("out/report.html")) in printed


def test_escapes_at_a_share_of_false_rejects():
    good, defective = np.arange(40.0), np.array([10, 37, 37.5, 50])  # 5% stops 38 and 39
    assert escapes_at(good, defective, 0.05) == 0.5
    assert escapes_at(good, defective, 0) == 0.75


def test_good_parts_alone_do_not_decide_between_two_models():
    model, data = indzoo.load("sheet-defect-net"), indzoo.SheetDataModule.simulated(1)
    model.classes[0] = model.normal_class = model.fitted_with["normal_class"] = "dent"
    data.splits["test"] = [part for part in data.splits["test"] if part.label == "dent"]
    [comparison] = compare(model, model, data)
    assert "none of them is a defective part" in comparison.conclusion()
