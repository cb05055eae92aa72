"""The shipped files, and their stored outputs. After retraining: `python tests/test_shipped_weights.py NAME`."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from zoo import NAMES, example, shipped, small_data, trainer

import indzoo
from indzoo.weights.catalogue import SHIPPED

STORED = Path(__file__).with_name("stored")


def outputs(name, image):
    """Returns a model's outputs in float32, thinned out to keep the files small."""
    with torch.no_grad():
        named = shipped(name).outputs(torch.from_numpy(image)[None, None] / 255)
    return {key: (out[..., ::7, ::7] if out.ndim == 4 else out).float().numpy() for key, out in named.items()}


@pytest.mark.parametrize("name", list(SHIPPED))
def test_outputs_are_the_stored_ones(name):
    stored = np.load(STORED / f"{name}.npz")
    today = outputs(name, stored["input"])
    for key in stored.keys() - {"input"}:
        np.testing.assert_allclose(today[key], stored[key], atol=2e-3, err_msg=key)


def test_cards_and_sizes():
    cards = indzoo.list_weights()
    assert list(cards) == list(SHIPPED)
    for card in cards.values():
        assert all(card[key] for key in ("data", "terms", "limits", "training", "scores"))
        assert (STORED.parents[1] / card["recipe"]).is_file()
        assert card["megabytes"] <= 8
    assert sum(card["megabytes"] for card in cards.values()) <= 40


def test_bad_weights_get_an_error_that_says_which():
    Path("cut.safetensors").write_bytes(SHIPPED["tool-sr"].read_bytes()[:-100])
    save_file({"w": torch.ones(1)}, "foreign.safetensors")
    save_file({"w": torch.ones(1)}, "newer.safetensors", {"indzoo": json.dumps({"format": 99})})
    torch.save({"state_dict": {}}, "foreign.ckpt")
    torch.save({"code": Path("x")}, "pickled.ckpt")
    Path("cut.ckpt").write_bytes(Path("foreign.ckpt").read_bytes()[:200])
    causes = {"cut": "cut off", "foreign": "not saved by indzoo", "newer": "newer indzoo", "pickled": "pickled code"}
    for path in Path().iterdir():
        with pytest.raises(indzoo.InputError, match=f"{path}.*{causes[path.stem]}"):
            indzoo.load(path)
    with pytest.raises(indzoo.InputError, match="Did you mean tool-sr"):
        indzoo.load("toolsr")


@pytest.mark.parametrize("seed", range(12))
def test_any_changed_stretch_is_refused(seed):
    rng = np.random.default_rng(seed)
    data = bytearray(SHIPPED[NAMES[seed % len(NAMES)]].read_bytes())
    # Every third one lands in the header.
    start = int(rng.integers(8, 1000 if seed % 3 == 0 else len(data) - 5000))
    length = int(rng.choice([1, 50, 5000]))
    stretch = data[start : start + length]
    flips_bits = seed % 2 or length == 1
    data[start : start + length] = bytes(value ^ 1 for value in stretch) if flips_bits else bytes(length)
    Path("a.safetensors").write_bytes(data)
    with pytest.raises(indzoo.InputError, match="damaged"):
        indzoo.load("a.safetensors")


def test_a_changed_checkpoint_is_refused():
    model, run = indzoo.load("tool-sr"), trainer(max_steps=1, limit_val_batches=0)
    run.fit(model, small_data(model))
    run.save_checkpoint("a.ckpt")
    data = bytearray(Path("a.ckpt").read_bytes())
    data[data.index(model.network.head.bias.detach().numpy().tobytes())] ^= 1
    Path("a.ckpt").write_bytes(data)
    for load in (indzoo.load, indzoo.FastToolSR.load_from_checkpoint):
        with pytest.raises(indzoo.InputError, match="damaged"):
            load("a.ckpt")


def test_a_full_disk_leaves_the_previous_file(monkeypatch):
    shipped("tool-sr").save("a.safetensors")
    before, write = Path("a.safetensors").read_bytes(), Path.write_bytes

    def run_out_of_space(path, data):
        write(path, data[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", run_out_of_space)
    with pytest.raises(OSError, match="No space"):
        shipped("tool-sr-paper").save("a.safetensors")
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


if __name__ == "__main__":
    for name in sys.argv[1:]:
        np.savez_compressed(STORED / f"{name}.npz", input=example(name), **outputs(name, example(name)))
