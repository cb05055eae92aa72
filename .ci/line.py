"""Checks that the install without PyTorch, whose bin folder is the argument, writes the tables that weights do."""

import csv
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import indzoo
from indzoo.cli.demo import simulated_job
from indzoo.images import to_bytes, write_image
from indzoo.io.sources import list_files
from indzoo.io.video_writer import video_writer
from indzoo.results.report import write_report
from indzoo.weights.catalogue import FAMILIES


def cells(folder: Path) -> list[float | str]:
    def parsed(text: str) -> float | str:
        try:
            return float(text)
        except ValueError:
            return text

    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return [parsed(text) for row in csv.reader(file) for text in row]


line = Path(sys.argv[1])
assert subprocess.run([line / "python", "-c", "import torch"], capture_output=True).returncode != 0
for family in FAMILIES:
    today, exported = Path(family.name), f"{family.name}.onnx"
    if family.weights:
        model, data = indzoo.load(family.name), getattr(indzoo, family.data).simulated(1)
    else:
        model, data = simulated_job(family)
    image = to_bytes(data.sample_frame().grey())
    write_image(today / "a.png", image)
    write_image(today / "b.tif", cv2.resize(image, (700, 500)).astype(np.uint16) * 257)
    write_image(today / "c.jpg", image)
    with video_writer(today / "d.mp4", 10, image.shape) as add_frame:
        add_frame(np.dstack([image] * 3))
    model.mixed_precision, model.bit_depth = False, 16
    model.export_onnx(exported)
    write_report(model.stream(today), Path("weights", today), list_files(today))
    subprocess.run([line / "indzoo", "predict", exported, today, "--out", Path("exported", today)], check=True)
    assert "c.jpg" in Path("exported", today, "report.html").read_text("utf-8"), today
    for ours, theirs in zip(cells(Path("exported", today)), cells(Path("weights", today)), strict=True):
        assert ours == (pytest.approx(theirs, rel=2e-3, abs=2e-3) if isinstance(theirs, float) else theirs), today
