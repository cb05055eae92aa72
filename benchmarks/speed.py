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
from timing import DEVICE, matmul_rate, megabytes, run_isolated

import indzoo
from indzoo import cli
from indzoo.camera import Camera
from indzoo.io.sources import read_frames
from indzoo.io.video_writer import video_writer
from indzoo.weights.catalogue import SHIPPED

TIMED = [name for name in SHIPPED if family(name) in SIZES]  # the other scales of tool-sr are the same network


def format_figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def share_of_matmul(figures: dict, took: float) -> str:
    return f"{figures['FLOP'] / took / matmul_rate(torch.bfloat16 if figures['bf16'] else torch.float32):.0%}"


def interfaces(data: Path) -> None:
    """Prints the milliseconds an image. The CLI reads, predicts and writes; ONNX is the exported file's `predict`."""
    print(*(f"{kind}: {matmul_rate(kind) / 1e9:.0f} GFLOP/s" for kind in (torch.float32, torch.bfloat16)), end="\n\n")
    rows = {}
    for name in TIMED:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "a.onnx")
            run_isolated(export, name, path)
            for size in SIZES[family(name)][: 2 if name == "belt-cyclegan-paper" else 3]:  # its third takes minutes
                figures = run_isolated(predict_figures, data, name, size, True)
                figures["ONNX"] = run_isolated(onnx_seconds, data, name, size, path)
                timed = ("predict", "colour", "16-bit", "both", "stream", "CLI", "ONNX")
                row = {column: format_figure(figures[column] * 1e3) for column in timed}
                row |= {"MB": round(figures["MB"]), "of matmul": share_of_matmul(figures, figures["predict"])}
                rows[f"{name}, {size[1]}x{size[0]}"] = row
    table(rows)


def training(data: Path) -> None:
    rows = {}
    for name in (*PLAIN_STEPS, *SIZES):
        figures = run_isolated(fit_figures, data, name)
        plain = run_isolated(plain_step_seconds, name) if name in PLAIN_STEPS else None
        rows[name] = {
            "plain loop ms": format_figure(plain * 1e3) if plain else "",
            "fit ms": format_figure(figures["step"] * 1e3),
            "times faster": format_figure(plain / figures["step"]) if plain else "",
            "waiting for data": f"{figures['waiting']:.0%}",
            "MB": round(figures["MB"]),
            "of matmul": share_of_matmul(figures, figures["step"]),
        }
    table(rows)


def start_up(data: Path) -> None:
    """Times a whole `indzoo predict` of one small image, in a new interpreter that first imports its dependencies."""
    rows = {}
    for name in SIZES:
        dependencies = "jsonargparse, cv2, lightning"
        if name.startswith("sheet"):
            dependencies += ", timm"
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
    """Times `indzoo predict` on a folder or a video, and on one that is ten times as long."""
    rows: dict[str, dict] = {}
    for name in (*SIZES, "video"):
        for count in (50, 500):
            with tempfile.TemporaryDirectory() as folder:
                if name == "video":
                    frames = [frame.pixels for frame in islice(read_frames(data / "pool/weld_a.mp4", Camera()), 50)]
                    with video_writer(Path(folder, "a.mp4"), 25, frames[0].shape[:2]) as add_frame:
                        for frame in islice(cycle(frames), count):
                            add_frame(frame)
                else:
                    files_in(folder, picture(data, name, SIZES[name][0]), count)
                figures = run_isolated(_whole_command, name.replace("video", "pool-hed"), Path(folder))
            rows.setdefault(name, {}).update({f"{count}: {unit}": value for unit, value in figures.items()})
    table(rows, 2)


if __name__ == "__main__":
    print(f"indzoo {indzoo.__version__} on", torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU")
    parts = (interfaces, training, start_up, length)
    run(__doc__, **{part.__name__: part for part in parts})
