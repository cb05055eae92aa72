"""Weights and checkpoints that version 0.1.0 wrote; see format_1/make.py."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from zoo import small_data, trainer

import indzoo

CLASSES = [prefix + name for name in ("ToolSR", "SheetDefectNet", "PoolHED", "BeltCycleGAN") for prefix in ("", "Fast")]
pytestmark = pytest.mark.parametrize("name", CLASSES)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    with tarfile.open(Path(__file__).parent / "format_1/files.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_they_open_whole_and_give_what_they_gave(old, name):
    gave = dict(np.load(old / f"{name}.npz"))
    images = torch.from_numpy(gave.pop("images"))
    indzoo.load(old / f"{name}.safetensors").save("again.safetensors")
    opened = [indzoo.load(path) for path in (old / f"{name}.safetensors", old / f"{name}.ckpt", "again.safetensors")]
    for model in [*opened, getattr(indzoo, name).load_from_checkpoint(old / f"{name}.ckpt", "cpu")]:
        assert type(model).__name__ == name
        assert model.bit_depth == 12
        assert model.card == {"data": "drawn"}
        assert model.provenance.seen == {"0123456789ab": "train"}
        tensors = {key.removeprefix("classifier."): tensor for key, tensor in model.state_dict().items()}
        torch.testing.assert_close(tensors, load_file(old / f"{name}.safetensors"), rtol=0, atol=0)
        with torch.no_grad():
            outputs = model.eval().outputs(images)
        for key, values in gave.items():
            np.testing.assert_allclose(outputs[key], values, atol=1e-3, rtol=1e-3, err_msg=key)


def test_training_resumes_from_the_checkpoint(old, name):
    model, run = indzoo.load(old / f"{name}.ckpt"), trainer(max_epochs=2, limit_val_batches=0)
    run.fit(model, small_data(model, batch_size=2, epoch_samples=4), ckpt_path=old / f"{name}.ckpt")
    assert run.global_step == 4


def test_a_job_whose_images_all_have_labels_remembers_those_it_learnt(old, name):
    expected = {"0123456789ab": ""} if "Sheet" in name or "Pool" in name else {}
    assert indzoo.load(old / f"{name}.safetensors").provenance.taught == expected


def test_plain_damage_is_refused(old, name):
    for suffix in (".safetensors", ".ckpt"):
        data = (old / name).with_suffix(suffix).read_bytes()
        lost = max(4096, len(data) // 3)  # an interrupted copy leaves whole blocks unwritten
        Path(f"a{suffix}").write_bytes(data[:-lost] + bytes(lost))
        with pytest.raises(indzoo.InputError, match="damaged"):
            indzoo.load(f"a{suffix}")
