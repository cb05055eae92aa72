"""The GPU tests and timings, most important first, in under eight minutes. It needs no data. Linux only.

python benchmarks/gpu.py

Each result is printed, and added to a file, as it comes. A step that fails or hangs is noted, and the next one runs.
Without a GPU, --rehearse runs a short form on the CPU.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

STARTED = time.monotonic()  # the imports count too
TESTS = Path(__file__).parents[1] / "tests/test_gpu.py"
_LONGEST_STEP, _SHORTEST_STEP = 100, 5  # seconds
_WHOLE_TYRE, _PART_OF_A_TYRE = (13600, 2469), (512, 1024)
_PRELOADED = ["speed_training", "pytest", "timm"]

type Step = tuple[str, Callable[..., None], tuple[Any, ...]]


def note(file: Path, line: str) -> None:
    print(line, flush=True)
    with file.open("a", encoding="utf-8") as results:
        print(f"- {line}", file=results)


def describe(file: Path) -> None:
    import torch
    from timing import DEVICE

    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU, so these are no GPU results"
    note(file, f"torch {torch.__version__} on {device}")


def run_tests(file: Path, chosen: str) -> None:
    import pytest
    from timing import DEVICE

    class Recorder:
        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            if report.when == "call" or not report.passed:
                cause = "" if report.passed else f"\n\n```\n{report.longreprtext[-1500:]}\n```\n"
                note(file, f"{report.outcome}: {report.nodeid.partition('::')[2]}{cause}")

    os.environ["TEST_DEVICE"] = DEVICE
    sys.exit(pytest.main([str(TESTS), "-k", chosen, "-p", "no:terminal", "-p", "no:cacheprovider"], [Recorder()]))


def time_prediction(file: Path, name: str, size: tuple[int, int], aim: str = "") -> None:
    import cv2
    import numpy as np
    from timing import DEVICE, seconds

    import indzoo
    from indzoo.images import to_bytes
    from indzoo.weights.catalogue import family_of

    model = indzoo.load(name).to(DEVICE)
    drawn = to_bytes(getattr(indzoo, family_of(type(model)).data).simulated(1).sample_frame().grey())
    if name == "belt-cyclegan":  # its cords must keep their pitch
        rows, columns = (np.arange(wanted) % side for wanted, side in zip(size, drawn.shape, strict=True))
        image = drawn[np.ix_(rows, columns)]
    else:
        image = cv2.resize(drawn, size[::-1])
    count = 20 if name == "pool-hed" else 1  # frames with times, so that the pool is followed as in a video
    took = seconds(lambda: list(model.stream([image] * count, fps=25))) / count
    note(file, f"`stream` of {name}, {size[1]}x{size[0]}: {took * 1e3:.1f} ms an image{aim}")


def time_training(file: Path, name: str, budget: float) -> None:
    from speed_training import PLAIN_STEPS, fit_figures, plain_step_seconds

    figures = fit_figures(None, name, budget)
    note(
        file, f"`fit` of {name}: {figures['step'] * 1e3:.1f} ms a step, {figures['waiting']:.0%} of it waiting for data"
    )
    if name in PLAIN_STEPS:
        ratio = plain_step_seconds(name, budget / 2) / figures["step"]
        note(file, f"`fit` of {name}: {ratio:.2f} times as fast as a plain loop (the aim is 2)")


def steps(rehearsing: bool) -> list[Step]:
    agree, learn = "test_predict", "test_fit"
    if rehearsing:
        return [
            ("results equal the CPU's", run_tests, (f"{agree} and pool and not paper and dtype0",)),
            ("training works", run_tests, (f"{learn} and pool and not paper and 32-true",)),
            ("a pool frame", time_prediction, ("pool-hed", (768, 768))),
            ("part of a tyre", time_prediction, ("belt-cyclegan", _PART_OF_A_TYRE)),
            ("a training step", time_training, ("ToolSR", 1)),
        ]
    return [
        ("results equal the CPU's", run_tests, (f"{agree} and not paper",)),
        ("training works, in bfloat16", run_tests, (f"{learn} and bf16",)),
        ("a pool frame", time_prediction, ("pool-hed", (768, 768), " (the aim is 1 ms)")),
        ("a whole tyre", time_prediction, ("belt-cyclegan", _WHOLE_TYRE, " (the aim is 500 ms)")),
        *(
            (f"a training step of {n}", time_training, (n, 6))
            for n in ("ToolSR", "SheetDefectNet", "PoolHED", "BeltCycleGAN")
        ),
        ("the papers' results equal the CPU's", run_tests, (f"{agree} and paper",)),
        ("training works, in float32 and float16", run_tests, (f"{learn} and not bf16",)),
        ("a tool image", time_prediction, ("tool-sr", (400, 533))),
        ("a sheet crop", time_prediction, ("sheet-defect-net", (128, 128))),
        *((f"a training step of {n}", time_training, (n, 4)) for n in ("tool-sr", "pool-hed", "belt-cyclegan")),
    ]


def run_step(step: Step, file: Path, deadline: float) -> bool:
    """Runs a step in a new process, so that a hang or a CUDA error costs only this step."""
    title, work, arguments = step
    allowed = min(_LONGEST_STEP, deadline - time.monotonic())
    if allowed < _SHORTEST_STEP:
        note(file, f"NOT RUN, for want of time: {title}")
        return False
    until = time.monotonic() + allowed
    process = multiprocessing.get_context("forkserver").Process(target=work, args=(file, *arguments))
    process.start()
    process.join(max(0, until - time.monotonic()))
    if process.is_alive():
        process.kill()
        note(file, f"STOPPED after {allowed:.0f} s: {title}")
    elif process.exitcode:
        note(file, f"FAILED: {title}")
    return process.exitcode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("gpu-results.md"), help="results are added to this file")
    parser.add_argument("--seconds", type=float, default=460, help="it ends by then")
    parser.add_argument("--rehearse", action="store_true", help="run a short form, on the CPU if there is no GPU")
    options = parser.parse_args()
    from timing import DEVICE

    if DEVICE != "cuda" and not options.rehearse:
        sys.exit("PyTorch finds no GPU. To try this command on the CPU, add --rehearse.")
    multiprocessing.set_forkserver_preload(_PRELOADED)
    file, deadline = options.out.absolute(), STARTED + options.seconds
    done = [run_step(step, file, deadline) for step in [("the device", describe, ()), *steps(options.rehearse)]]
    note(file, f"{sum(done)} of {len(done)} steps ended well, in {time.monotonic() - STARTED:.0f} s")
    sys.exit(not all(done))


if __name__ == "__main__":
    main()
