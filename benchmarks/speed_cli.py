"""`indzoo predict`, with its pictures, tables and report, against `stream` on the same files.

python benchmarks/speed_cli.py DATA

Imports and loading are left out of both: they happen once, however long the folder is.
CLOCK=cpu in the environment counts CPU time. JOBS="tyres line" picks some jobs.
"""

import io
import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

from common import quieten, run, table
from timing import clock

import indzoo
from indzoo import cli
from indzoo.images import png, write_image
from indzoo.io.sources import list_files
from indzoo.memory import keep_freed_memory

JOBS = {  # the model, what it is fitted on first, the input, and how many of its files
    "sharpening": ("tool-sr", None, "tools/val", 4),
    "wear": ("ToolWear", "wear/flute", "wear/flute/test/images", 25),
    "line": ("sheet-defect-net", "lines/tile", "lines/tile/test", 80),
    "large parts": ("sheet-defect-net", "lines/commutator", "lines/commutator/test", 30),
    "classifier": ("sheet-defect-net", None, "x-sdd/val", 186),
    "weld frames": ("pool-hed", None, "cameras/tig_ss304/unlabelled", 24),
    "weld video": ("pool-hed", None, "pool/weld_a.mp4", 1),
    "tyres": ("belt-cyclegan", None, "tyre", 3),
}
_STEPS = 60  # enough for a line to find its defects, and so to have something to draw


def _model(name: str, learnt: Path | None, scratch: Path) -> object:
    model = indzoo.ToolWear() if name == "ToolWear" else indzoo.load(name)
    quieten()  # importing Lightning has made it talk again
    if learnt:
        indzoo.fit(model, learnt, scratch / "fitted.safetensors", max_steps=_STEPS, enable_progress_bar=False)
    return model


def _time_command(model: object, files: list[Path], scratch: Path) -> dict[str, object]:
    def command(source: Path) -> None:
        with patch("indzoo.load", lambda _: model):
            cli.run(["predict", "model", str(source), "--out", tempfile.mkdtemp(dir=scratch), "--device", "cpu"])

    folder = scratch / "input"
    folder.mkdir()
    for number, file in enumerate(files):
        (folder / f"{number}{file.suffix}").symlink_to(file.absolute())
    first = next(model.stream(folder)).frame
    write_image(scratch / "warm.png", first.pixels)
    command(scratch / "warm.png")

    start = clock()
    count = sum(1 for _ in model.stream(folder))
    between = clock()
    command(folder)
    alone, whole = (between - start) / count * 1e3, (clock() - between) / count * 1e3
    size = f"{first.size[1]}x{first.size[0]}"
    return {"images": count, "size": size, "`stream`, ms": alone, "command, ms": whole, "times": f"{whole / alone:.2f}"}


def commands(data: Path) -> None:
    print(f"PNG files are compressed by {png.zlib.__name__}.\n")
    rows, chosen = {}, os.environ.get("JOBS", "").split()
    for job, (name, learnt, source, most) in JOBS.items():
        if not chosen or job.split()[0] in chosen:
            files = list_files(data / source)
            with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
                model = _model(name, learnt and data / learnt, Path(scratch))
                rows[job] = _time_command(model, files[:: max(1, len(files) // most)][:most], Path(scratch))
    table(rows, 1)


if __name__ == "__main__":
    import matplotlib.backends.backend_agg  # noqa: F401 (a video's plot would import it while it is timed)

    keep_freed_memory()  # as the command line does
    run(__doc__, commands=commands)
