"""An exported file answers as its weights do."""

import csv
import json
import pickle
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from zoo import NAMES, example, numbers, shipped

import indzoo
from indzoo.cli import run
from indzoo.io.video_writer import video_writer

every_model = pytest.mark.parametrize("name", NAMES)
# A line computer has none of these.
ABSENT = ["torch", "torchvision", "lightning", "torchmetrics", "timm", "kornia", "albumentations", "scipy", "onnx"]
FIRST_OUTPUTS = {
    "tool-sr": ["enlarged"],
    "sheet-defect-net": ["probabilities", "strangeness", "plain", "clutter"],
    "pool-hed": ["edge_probability", "region_probability", "confidence"],
    "pool-hed-paper": ["edge_probability"],
    "belt-cyclegan": ["layers", "defect_probability"],
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")

    def export(name):
        path = folder / f"{name}.onnx"
        if not path.exists():
            shipped(name).export_onnx(path, 3 if name == "tool-sr-paper" else None)
        return path

    return export


def about(cells):
    return [pytest.approx(cell, rel=2e-3, abs=2e-3) if isinstance(cell, float) else cell for cell in cells]


def large(name):
    """Returns an image of more than one tile or window each way, where the model has any."""
    tiled = {"tool-sr": (40, 530), "tool-sr-paper": (210, 215), "belt-cyclegan": (1300, 100)}
    height, width = tiled.get(name, (300, 330))
    if "pool" in name:
        return cv2.resize(example(name), (1300, 900))
    return np.pad(example(name), [(0, height), (0, width)], mode="symmetric")[:height, :width]


@every_model
def test_the_graph_gives_pytorchs_outputs_under_their_old_names(exported, name):
    model, session = shipped(name), onnxruntime.InferenceSession(exported(name))
    first = FIRST_OUTPUTS.get(name) or FIRST_OUTPUTS[name.removesuffix("-paper")]
    assert [output.name for output in session.get_outputs()][: len(first)] == first
    channels = session.get_inputs()[0].shape[1]
    for count, height, width in ((1, 128, 128), (3, 50, 333)):
        images = np.tile(cv2.resize(example(name), (width, height)), (count, channels, 1, 1)) / np.float32(255)
        with torch.no_grad():
            expected = model.outputs(torch.from_numpy(images))
        for key, output in zip(first, session.run(first, {"images": images}), strict=True):
            np.testing.assert_allclose(output, expected[key].numpy(), atol=5e-3, err_msg=key)
    described = session.get_modelmeta().custom_metadata_map
    assert json.loads(described.get("classes", "null")) == getattr(model, "classes", None)


@every_model
def test_results_are_those_of_the_weights_and_hold_no_model(exported, name):
    model, line = indzoo.load(name), pickle.loads(pickle.dumps(indzoo.load(exported(name))))
    model.mixed_precision = False
    colour = np.dstack([example(name), example(name) // 2, example(name).T])
    images = [large(name), colour, example(name)[:1, :7]]
    for ours, theirs in zip(line.stream(images, mm_per_pixel=0.1), model.stream(images, mm_per_pixel=0.1), strict=True):
        assert list(ours.to_dict().values()) == about(theirs.to_dict().values())
        np.testing.assert_allclose(numbers(ours), numbers(theirs), atol=5e-3)
        for kind, picture in ours.pictures().items():
            assert np.abs(picture.astype(int) - theirs.pictures()[kind]).mean() < 0.05
    assert b"torch" not in pickle.dumps(theirs)
    assert len(pickle.dumps(theirs)) < 700_000


def table(path):
    def cell(text):
        try:
            return float(text)
        except ValueError:
            return text

    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [list(map(cell, row)) for row in csv.reader(file)]


def test_the_command_writes_the_same_without_pytorch(exported, monkeypatch):
    monkeypatch.setattr("indzoo.models.base.has_fast_bf16", lambda _: False)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    for name in NAMES:
        Path(name).mkdir()
        cv2.imwrite(f"{name}/a.png", example(name))
        with video_writer(Path(name, "b.mp4"), 10, example(name).shape) as add_frame:
            for frame in (example(name), example(name).T):
                add_frame(np.dstack([frame] * 3))
        run(["predict", name, name, "--out", f"weights/{name}"])
    commands = [["predict", str(exported(name)), name, "--out", f"line/{name}"] for name in NAMES]
    script = f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))\nfrom indzoo.cli import run\n"
    subprocess.run([sys.executable, "-c", script + f"for words in {commands}: run(words)"], check=True)
    for name in NAMES:
        ours, theirs = (table(f"{folder}/{name}/results.csv") for folder in ("line", "weights"))
        assert len(ours) == 4
        for row, expected in zip(ours, theirs, strict=True):
            assert row == about(expected)
        assert {p.name for p in Path("line", name).iterdir()} == {p.name for p in Path("weights", name).iterdir()}


def test_the_saved_camera_goes_with_the_file():
    model = indzoo.FastToolSR(features=4, layers=0)
    model.camera.update(roi=(2, 3, 12, 23), bit_depth=12, mm_per_pixel=0.3)
    model.export_onnx("a.onnx")
    assert [path.name for path in Path().iterdir()] == ["a.onnx"]
    result = indzoo.load("a.onnx").predict(np.full((30, 30), 2000, np.uint16))
    assert result.image.shape == (60, 30)
    assert result.mm_per_pixel == pytest.approx(0.1)
    assert result.frame.white == 4095


def test_bad_files_say_what_they_are(exported):
    data = exported("tool-sr").read_bytes()
    middle = len(data) // 2
    Path("cut.onnx").write_bytes(data[:middle])
    Path("garbled.onnx").write_bytes(data[:middle] + bytes(40) + data[middle + 40 :])
    bare = onnx.load(exported("tool-sr"))
    del bare.metadata_props[:]
    onnx.save(bare, "bare.onnx")
    for stem, cause in {"cut": "cut off", "garbled": "damaged", "bare": "Export the weights", "none": "no"}.items():
        with pytest.raises(indzoo.InputError, match=cause):
            indzoo.load(f"{stem}.onnx")
    with pytest.raises(indzoo.InputError, match="can only predict"):
        run(["fit", "cut.onnx", "--data", ".", "--out", "a.safetensors"])


def test_the_bare_graphs_serve_a_program_without_indzoo(exported):
    arguments = []
    for name in ("sheet-defect-net", "pool-hed"):
        cv2.imwrite(f"{name}.png", example(name))
        arguments += [exported(name), f"{name}.png"]
    script = (Path(__file__).parents[1] / "examples/onnx_without_torch.py").read_text("utf-8")
    no_torch = "import sys; sys.modules.update(torch=None, indzoo=None)\n"
    label, width = subprocess.check_output([sys.executable, "-c", no_torch + script, *arguments], text=True).split()
    sheet = shipped("sheet-defect-net").predict("sheet-defect-net.png")
    assert label == ("unfamiliar" if sheet.unfamiliar else sheet.label)
    assert float(width) == pytest.approx(shipped("pool-hed").predict("pool-hed.png").width, rel=0.03)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("limit", ["os.environ['OMP_NUM_THREADS'] = '1'", "os.sched_setaffinity(0, [first_core])"])
def test_an_exported_file_keeps_to_the_threads_and_cores_of_its_process(limit):
    indzoo.FastToolSR(features=4, layers=1).export_onnx("a.onnx")
    assert [entry.version for entry in onnx.load("a.onnx").opset_import if not entry.domain] == [20]
    script = f"""
import os
os.environ.pop("OMP_NUM_THREADS", None)
first_core = min(os.sched_getaffinity(0))
{limit}
import indzoo, indzoo.pipelines.exported, indzoo.pipelines.tool
before = os.listdir("/proc/self/task")
model = indzoo.load("a.onnx")
assert os.listdir("/proc/self/task") == before"""
    subprocess.run([sys.executable, "-c", script], check=True)
