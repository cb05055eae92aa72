"""Every model and variant through every interface, on a GPU if there is one. Linux only; run it on an idle machine.

python benchmarks/speed.py DATA
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import torch
from common import run, table
from speed_inference import (
    SIZES,
    export,
    family,
    files_in,
    onnx_seconds,
    picture,
    predict_figures,
)
from speed_training import PLAIN_STEPS, fit_figures, plain_step_seconds
from timing import DEVICE, apart, matmul_rate, megabytes

import indzoo
from indzoo import cli
from indzoo.io.video import read_video
from indzoo.io.video_writer import video_writer
from indzoo.weights.catalogue import SHIPPED

TIMED = [name for name in SHIPPED if family(name) in SIZES]  # the other scales of tool-sr are the same network


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def share_of_matmul(figures: dict, took: float) -> str:
    return f"{figures['FLOP'] / took / matmul_rate(torch.bfloat16 if figures['bf16'] else torch.float32):.0%}"


def interfaces(data: Path) -> None:
    """Milliseconds an image. The CLI reads, predicts and writes; ONNX is `predict` of the exported file."""
    print(*(f"{kind}: {matmul_rate(kind) / 1e9:.0f} GFLOP/s" for kind in (torch.float32, torch.bfloat16)), end="\n\n")
    rows = {}
    for name in TIMED:
        with tempfile.TemporaryDirectory() as folder:
            apart(export, name, path := Path(folder, "a.onnx"))
            for size in SIZES[family(name)][: 2 if name == "belt-cyclegan-paper" else 3]:  # its third takes minutes
                own = apart(predict_figures, data, name, size, True)
                own |= {"ONNX": apart(onnx_seconds, data, name, size, path)}
                timed = ("predict", "colour", "16-bit", "both", "stream", "CLI", "ONNX")
                rows[f"{name}, {size[1]}x{size[0]}"] = {column: figure(own[column] * 1e3) for column in timed} | {
                    "MB": round(own["MB"]),
                    "of matmul": share_of_matmul(own, own["predict"]),
                }
    table(rows)


def training(data: Path) -> None:
    rows = {}
    for name in (*PLAIN_STEPS, *SIZES):
        own = apart(fit_figures, data, name)
        plain = apart(plain_step_seconds, name) if name in PLAIN_STEPS else None
        rows[name] = {
            "plain loop ms": figure(plain * 1e3) if plain else "",
            "fit ms": figure(own["step"] * 1e3),
            "times faster": figure(plain / own["step"]) if plain else "",
            "waiting for data": f"{own['waiting']:.0%}",
            "MB": round(own["MB"]),
            "of matmul": share_of_matmul(own, own["step"]),
        }
    table(rows)


def start_up(data: Path) -> None:
    """A whole `indzoo predict` of one small image, in a new interpreter that first imports its dependencies."""
    rows = {}
    for name in SIZES:
        dependencies = "jsonargparse, cv2, lightning" + ", timm" * name.startswith("sheet")
        script = f"from time import time; a = time(); import {dependencies}; b = time(); from indzoo.cli import run; "
        script += "import sys; run(sys.argv[1:]); print(b - a, time() - b)"
        with tempfile.TemporaryDirectory() as folder:
            files_in(folder, picture(data, name, SIZES[name][0]), 1)
            command = [sys.executable, "-c", script, "predict", name, folder, "--out", Path(folder, "out")]
            times = map(float, subprocess.check_output(command).split()[-2:])
        rows[name] = dict(zip(("imports, s", "all the rest, s"), times, strict=True))
    table(rows, 2)


def _whole_command(name: str, source: Path) -> dict:
    before, start = megabytes("VmRSS"), time.perf_counter()
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        cli.run(["predict", name, str(source), "--out", out])
    return {"s": time.perf_counter() - start, "MB": round(megabytes() - before)}


def length(data: Path) -> None:
    """`indzoo predict` on a folder or a video, and on one that is ten times as long."""
    rows: dict[str, dict] = {}
    for name in (*SIZES, "video"):
        for count in (50, 500):
            with tempfile.TemporaryDirectory() as folder:
                if name == "video":
                    frames = [pixels for pixels, _ in islice(read_video(data / "pool/weld_a.mp4"), 50)]
                    with video_writer(Path(folder, "a.mp4"), 25, frames[0].shape[:2]) as add_frame:
                        for frame in islice(cycle(frames), count):
                            add_frame(frame)
                else:
                    files_in(folder, picture(data, name, SIZES[name][0]), count)
                own = apart(_whole_command, name.replace("video", "pool-hed"), Path(folder))
            rows.setdefault(name, {}).update({f"{count}: {unit}": value for unit, value in own.items()})
    table(rows, 2)


if __name__ == "__main__":
    print(f"indzoo {indzoo.__version__} on", torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU")
    parts = (interfaces, training, start_up, length)
    run(__doc__, **{part.__name__: part for part in parts})
