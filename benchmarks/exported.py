"""Exported files: what 8 bits cost, and their speed beside release 0.1.0. Run the timings on an idle machine.

python benchmarks/exported.py DATA

It takes that release from this clone's history. In the environment, MODELS picks the models that are timed, and ROUNDS
times them so often, in turn, and keeps the best.
"""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pool_hed
import tool_sr
from belt_cyclegan import count_hits
from common import run, table
from lines import fit_line
from speed_inference import SIZES, picture
from timing import seconds
from tyre_inspection import SOUND_ROWS, scans

import indzoo
from indzoo.camera import Camera
from indzoo.export.calibration import Calibration
from indzoo.export.drift import Drift
from indzoo.images import to_grey, write_image
from indzoo.io.files import find_files
from indzoo.io.sources import read_frames
from indzoo.metrics import DefectScores
from indzoo.metrics.verdicts import auroc
from indzoo.simulate.belt import draw_tyres

RELEASE = "76eb395"
NAMES = ("tool-sr", "pool-hed", "belt-cyclegan")
SCRATCH = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, SCRATCH)

# It runs under either release. For each model and source it prints the seconds an image, and the peak memory so far.
TIMER = """
import statistics, sys, time
import cv2, indzoo
model = indzoo.load(sys.argv[1])
model.mixed_precision = sys.argv[2] == "bf16"
for source in sys.argv[3:]:
    image, times = None if source.endswith(".mp4") else cv2.imread(source, 0), []
    while len(times) < 3 and sum(times) < 3 or sum(times) < 1:
        start = time.perf_counter()
        count = sum(1 for _ in model.stream(source)) if image is None else bool(model.predict(image))
        times.append(time.perf_counter() - start)
    kilobytes = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
    print(statistics.median(times[1:] or times) / count, int(kilobytes) / 1024)
"""


def usual_images(data: Path, name: str) -> list[np.ndarray]:
    """Returns images to calibrate on. None is scored, and the tyres have no defect."""
    if name == "tool-sr":
        return [low for noise in (0, 4) for low, _ in tool_sr.pairs(find_files(data / "tools/val"), noise)]
    if name == "pool-hed":
        frames = read_frames(data / "pool/weld_a.mp4", Camera())
        return [frame.pixels for frame in frames if frame.index % 10 == 3]
    model = indzoo.load(name)
    stretches = [scan[top:bottom] for number, scan in scans(data).items() for top, bottom in SOUND_ROWS[number]]
    return [stretch for stretch in stretches if model.predict(stretch).verdict == "ok"]


@cache
def exported(data: Path, name: str, int8: bool) -> Path:
    path, folder = SCRATCH / f"{name}-{int8}.onnx", SCRATCH / name
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(usual_images(data, name) if int8 else ()):
        write_image(folder / f"{number}.png", image)
    indzoo.load(name).export_onnx(path, int8=folder if int8 else None)
    return path


def cost(data: Path) -> None:
    rows: dict[str, dict] = {}
    tyres = [draw_tyres(seed, 1, 512, flawed=0.5) for seed in range(60)]
    for column, int8 in (("float32", False), ("8 bits", True)):
        tool, pool, belt = (indzoo.load(exported(data, name, int8)) for name in NAMES)
        figures = {}
        for kind, noise in (("clean", 0), ("noisy", 4)):
            pairs = tool_sr.pairs(find_files(data / "tools/test"), noise)
            decibels = [cv2.PSNR(tool.predict(low).image[3:-3, 3:-3], sharp[3:-3, 3:-3]) for low, sharp in pairs]
            figures[f"tools/test, {kind}: dB"] = float(np.mean(decibels))
        figures["weld_a, weld_b: IoU"] = pool_hed.score(pool, pool_hed.read_masks(data / "pool/labelled"))["IoU"]
        ious = [pool_hed.score(pool, frames)["IoU"] for frames in pool_hed.camera_frames(data).values()]
        figures["five other cameras: IoU"] = float(np.mean(ious))
        for number, scan in scans(data).items():
            figures |= count_hits([(defect.layer, defect.box) for defect in belt.predict(scan).defects], number)
        found = DefectScores()
        for tyre in tyres:
            found.update(belt.predict(tyre.scans[0]).defects, tyre.defects[0])
        figures |= {f"60 simulated tyres: {name}": float(value) for name, value in found.compute().items()}
        for name, value in figures.items():
            rows.setdefault(name, {})[column] = value
    table(rows)


def line_cost(data: Path) -> None:
    """Scores lines that are calibrated on their training images. A file that the check refuses is scored too."""
    rows = {}
    for line in ("commutator", "tile"):
        model, _ = fit_line(data, line, "labels", 0)
        files, path = find_files(data / "lines" / line / "test"), SCRATCH / f"{line}.onnx"
        good, drifts = np.array([file.parent.name == "good" for file in files]), []

        def record_drift(*arguments, check=Calibration.drift, drifts=drifts) -> Drift:
            drifts.append(check(*arguments))
            return Drift()

        with patch.object(Calibration, "drift", record_drift), redirect_stdout(None):
            model.export_onnx(path, int8=data / "lines" / line / "train")
        print(drifts[0])
        for name, predictor in (("float32", model), ("8 bits", indzoo.load(path))):
            scores, passed = np.array([(result.score, result.verdict == "ok") for result in predictor.stream(files)]).T
            rows[f"{line}, {name}"] = {
                "AUROC": auroc(scores[good], scores[~good]),
                "escapes": passed[~good].mean(),
                "good not passed": 1 - passed[good].mean(),
                "written": "no" if name == "8 bits" and drifts[0].moved else "yes",
            }
    table(rows, 4)


def speed(data: Path) -> None:
    """Prints the milliseconds an image through the whole pipeline, each measured in a new process."""
    today, release = Path(indzoo.__file__).parents[1], SCRATCH / "release"
    release.mkdir()
    subprocess.run(["tar", "x", "-C", release], input=subprocess.check_output(["git", "archive", RELEASE], cwd=today))
    rows: dict[str, dict] = {}
    for name in os.environ.get("MODELS", " ".join(NAMES)).split():
        sources = {f"{name}, weld_a.mp4": data.absolute() / "pool/weld_a.mp4"} if name == "pool-hed" else {}
        for height, width in SIZES[name]:
            sources[f"{name}, {width}x{height}"] = path = SCRATCH / f"{name}-{width}.png"
            write_image(path, to_grey(picture(data, name, (height, width))))
        ways = {
            "0.1.0": (release, name, "float32"),
            "0.1.0, bf16": (release, name, "bf16"),
            "today": (today, name, "float32"),
            "today, bf16": (today, name, "bf16"),
            "exported": (today, exported(data, name, False), "float32"),
            "8 bits": (today, exported(data, name, True), "float32"),
        }
        for way, (tree, *arguments) in [*ways.items()] * int(os.environ.get("ROUNDS", 1)):
            command = [sys.executable, "-c", TIMER, *arguments, *sources.values()]
            lines = subprocess.check_output(command, cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)}).splitlines()
            for source, line in zip(sources, lines, strict=True):
                took, megabytes = map(float, line.split())
                row = rows.setdefault(source, {})
                row[way] = min(1000 * took, row.get(way, np.inf))
            print(f"{name}, {way}: at most {megabytes:.0f} MB")
    for row in rows.values():
        row |= {"times faster": row["0.1.0"] / row["8 bits"], "than bf16": row["0.1.0, bf16"] / row["8 bits"]}
    table(rows, 1)


def start_up(data: Path) -> None:
    """Times a whole `indzoo predict x.onnx` of one small image, with its picture and report."""
    rows = {"import lightning": {"s": seconds(lambda: subprocess.run([sys.executable, "-c", "import lightning"]))}}
    for name in (*NAMES, "sheet-defect-net"):
        image = SCRATCH / "one.png"
        write_image(image, picture(data, name, SIZES[name][0]))
        command = [sys.executable, "-m", "indzoo", "predict", exported(data, name, name in NAMES), image]
        command += ["--out", SCRATCH / "out"]
        rows[name] = {"s": seconds(partial(subprocess.run, command, check=True, capture_output=True))}
    table(rows, 2)


if __name__ == "__main__":
    run(__doc__, cost=cost, line_cost=line_cost, speed=speed, start_up=start_up)
