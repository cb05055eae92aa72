"""What the four comparisons share: options, running the rows, and tables with the spread over seeds."""

import argparse
import hashlib
import json
import multiprocessing
import sys
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from common import quieten, table
from lightning import seed_everything
from timing import DEVICE

import indzoo
from indzoo.memory import keep_freed_memory

SEEDS = (0, 1, 2)
UNDERTRAINED = " †"
type Scores = dict[str, float]


class Run(NamedTuple):
    """One training run. `size` holds the settings that every row of its table shares."""

    row: str
    seed: int
    size: dict[str, Any]
    data: Path
    folder: Path

    @property
    def stem(self) -> Path:
        """The run's path, named after its settings: a stopped table goes on, and a changed one starts afresh."""
        settings = json.dumps([self.row, self.seed, self.size, str(self.data.resolve())])
        return self.folder / hashlib.sha256(settings.encode()).hexdigest()[:12]

    @property
    def weights(self) -> Path:
        return self.stem.with_suffix(".safetensors")

    def fit(self, model: Any, data: Any) -> None:
        """Trains for one long epoch, so that every row is judged by its last weights and none by a lucky checkpoint."""
        data.epoch_samples = self.size["steps"] * data.batch_size
        quiet = {"logger": False, "enable_progress_bar": False, "limit_val_batches": 0}
        indzoo.fit(model, data, self.weights, max_epochs=1, **quiet)
        model.to(DEVICE)


def parse_options(description: str | None, name: str, narrow: dict, full: dict) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets (see docs/benchmarks.md)")
    parser.add_argument("--size", choices=["narrow", "full"], help="by default full on a GPU, and narrow without")
    parser.add_argument("--steps", type=int, help="for each run, in place of the size's own")
    parser.add_argument("--jobs", type=int, help="runs at a time; by default one on a GPU, or else one a core")
    parser.add_argument(
        "--out", type=Path, default=Path("out"), help="keeps finished runs; empty it after changing code"
    )
    options, on_gpu = parser.parse_args(), DEVICE == "cuda"
    size = {"narrow": narrow, "full": full, None: full if on_gpu else narrow}[options.size]
    options.size = size | {"steps": options.steps or size["steps"]}
    options.jobs = options.jobs or (1 if on_gpu else torch.get_num_threads())
    options.out = options.out / f"compare-{name}"
    options.out.mkdir(parents=True, exist_ok=True)
    quieten()
    print(options.size, end="\n\n", flush=True)
    return options


def run_rows(
    work: Callable[[Run], Scores], seeds: dict[str, Iterable[int]], options: argparse.Namespace, data: Path
) -> dict[str, list[Scores]]:
    """Returns each row's scores, one for each of its seeds."""
    runs = [Run(row, seed, options.size, data, options.out) for row, row_seeds in seeds.items() for seed in row_seeds]
    missing = sorted((run for run in runs if not run.stem.with_suffix(".json").exists()), key=lambda run: run.seed)
    threads = max(1, torch.get_num_threads() // options.jobs)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for job in [pool.submit(_finish, work, run, threads) for run in missing]:
            job.result()
    return {row: [json.loads(r.stem.with_suffix(".json").read_text()) for r in runs if r.row == row] for row in seeds}


def _finish(work: Callable[[Run], Scores], run: Run, threads: int) -> None:
    quieten()
    multiprocessing.set_start_method(None, force=True)  # the system's own again, so that a GPU gets its loaders
    keep_freed_memory(everything=True)
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    seed_everything(run.seed, verbose=False)
    start = time.process_time()
    scores = {name: float(value) for name, value in work(run).items()}
    run.stem.with_suffix(".json").write_text(json.dumps(scores))
    print(f"{run.row}, seed {run.seed}: {time.process_time() - start:.0f} s of processor time", file=sys.stderr)


def mark_undertrained(rows: dict[str, list[Scores]], names: Collection[str]) -> dict[str, list[Scores]]:
    return {name + UNDERTRAINED if name in names else name: runs for name, runs in rows.items()}


def mean(runs: list[Scores], column: str) -> float:
    return float(np.mean([run[column] for run in runs]))


def spread_table(rows: dict[str, list[Scores]], digits: dict[str, int]) -> None:
    """Prints the mean ± the sample standard deviation over seeds, of the columns that `digits` names."""

    def cell(runs: list[Scores], column: str) -> str:
        values = [float(run[column]) for run in runs if column in run]
        figures = [np.mean(values), np.std(values, ddof=1)] if len(values) > 1 else values
        return " ± ".join(f"{figure:.{digits[column]}f}" for figure in figures)

    table({name: {column: cell(runs, column) for column in digits} for name, runs in rows.items()})
