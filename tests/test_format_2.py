"""Weights, checkpoints, exported files and corrections that release 0.2.0 wrote; see format_2/make.py."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from stored_rows import SHIPPED_ROWS, assert_same, format_2_folder, predict_rows, shipped_rows

import indzoo
from indzoo.data.labels import read_labelled

NAMES = ["line-good", "line-masks", "line-crops", "classifier", "wear", "wear-sharpen", "pool", "tyre"]


def assert_gives_stored_rows(model, name):
    stored = json.loads((format_2_folder() / f"{name}.json").read_text())
    assert_same(predict_rows(model, stored["inputs"], **stored["options"]), stored["rows"])


@pytest.mark.parametrize("suffix", [".safetensors", ".ckpt", ".onnx"])
@pytest.mark.parametrize("name", NAMES)
def test_a_file_gives_what_it_gave(name, suffix):
    assert_gives_stored_rows(indzoo.load(format_2_folder() / f"{name}{suffix}"), name)


@pytest.mark.parametrize("name", NAMES)
def test_lightning_opens_a_checkpoint(name):
    path = format_2_folder() / f"{name}.ckpt"
    assert_gives_stored_rows(type(indzoo.load(path)).load_from_checkpoint(path, "cpu"), name)


@pytest.mark.parametrize("name", NAMES)
def test_saving_again_loses_nothing(name):
    path = format_2_folder() / f"{name}.safetensors"
    model = indzoo.load(path)
    model.save("again.safetensors")
    again = indzoo.load("again.safetensors")
    assert_gives_stored_rows(again, name)
    assert again.provenance == model.provenance
    kept = list(load_file("again.safetensors").values())
    for key, tensor in load_file(path).items():
        assert any(torch.equal(tensor, other) for other in kept), key


def test_corrections_open():
    shutil.copytree(format_2_folder() / "parts", "parts")
    shutil.copy(Path(__file__).parent / "format_2/corrections.xml", "parts")
    read = {}
    for record in read_labelled(Path("parts/corrections.xml")):
        read[record.path.name] = record.label, [(shape.name, shape.points.tolist()) for shape in record.shapes]
    assert read == {
        "2.png": ("good", []),
        "3.png": ("scratch", [("scratch", [[109, 82], [165, 100]])]),
        "5.png": ("pit", [("pit", [[127, 63], [145, 81]])]),
    }


@pytest.mark.parametrize("name", indzoo.list_weights())
def test_shipped_weights_give_their_stored_rows(name):
    assert_same(shipped_rows(name), json.loads(SHIPPED_ROWS.read_text())[name])
