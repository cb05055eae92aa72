"""What `indzoo.weights.migrations` promises beyond the stored files of test_format_1.py and test_format_2.py."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from stored_rows import format_2_folder
from zoo import SMALL_MODELS, small_data, trainer

import indzoo
from indzoo.weights import migrations

THRESHOLDS = json.loads((Path(__file__).parent / "format_2/thresholds.json").read_text())


def assert_has_pinned_thresholds(model, job):
    """If this fails after a default was changed, put its old value into migrations.py. Never change the JSON file."""
    thresholds = json.loads(json.dumps(asdict(model.pipeline().thresholds)))
    assert {name: thresholds[name] for name in THRESHOLDS[job]} == THRESHOLDS[job]


@pytest.mark.parametrize("suffix", [".safetensors", ".onnx"])
@pytest.mark.parametrize("job", THRESHOLDS)
def test_a_file_of_format_2_keeps_the_thresholds_that_it_was_made_with(job, suffix):
    assert_has_pinned_thresholds(indzoo.load(format_2_folder() / f"{job}{suffix}"), job)


@pytest.mark.parametrize(("name", "job"), [("pool-hed-paper", "pool"), ("belt-cyclegan-paper", "tyre")])
def test_the_papers_variants_keep_them_too(name, job):
    assert_has_pinned_thresholds(indzoo.load(name), job)


@pytest.mark.parametrize("suffix", [".safetensors", ".ckpt", ".onnx"])
def test_an_old_threshold_reaches_every_kind_of_file(suffix, monkeypatch):
    monkeypatch.setitem(migrations._THRESHOLDS_OF_FORMAT_2, "FastPoolHED", {"confidence": 0.123})
    assert indzoo.load(format_2_folder() / f"pool{suffix}").pipeline().thresholds.confidence == 0.123


def test_loading_and_resuming_rename_tensors_alike():
    model, run = SMALL_MODELS["sheet-defect-net-paper"](), trainer()
    run.fit(model, small_data(model))
    run.save_checkpoint("a.ckpt")
    checkpoint = torch.load("a.ckpt")
    checkpoint["indzoo"]["format"] = 2
    old_keys = {key.removeprefix("classifier."): tensor for key, tensor in checkpoint["state_dict"].items()}
    assert old_keys.keys() != checkpoint["state_dict"].keys()
    torch.save(checkpoint | {"state_dict": old_keys}, "a.ckpt")

    resumed = SMALL_MODELS["sheet-defect-net-paper"]()
    trainer().fit(resumed, small_data(resumed), ckpt_path="a.ckpt")
    for twin in (indzoo.load("a.ckpt"), indzoo.SheetDefectNet.load_from_checkpoint("a.ckpt"), resumed):
        torch.testing.assert_close(twin.state_dict(), model.state_dict(), rtol=0, atol=0)
