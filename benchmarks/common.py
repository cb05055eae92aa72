"""What the benchmarks share: options, tables and the weights' cards."""

import argparse
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load as load_tensors

from indzoo.weights.catalogue import SHIPPED
from indzoo.weights.format import read_header, write_weights

QUIET: dict[str, Any] = dict.fromkeys(
    ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
)


def quieten() -> None:
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")


def run(description: str | None, **parts: Callable[[Path], dict[str, dict[str, Any]] | None]) -> None:
    """Runs the parts that the command line names. A part may return scores for the cards of shipped weights."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets (see docs/benchmarks.md)")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--write-cards", action="store_true", help="record the scores in the shipped weights")
    options = parser.parse_args()
    quieten()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}")
    for part in options.only:
        print(f"\n## {part}\n", flush=True)
        scores = parts[part](options.data)
        if scores and options.write_cards:
            for name, model_scores in scores.items():
                _add_to_card(SHIPPED[name], model_scores)


def _add_to_card(path: Path, scores: dict[str, Any]) -> None:
    header = read_header(path)
    header["card"].setdefault("scores", {}).update(scores)
    write_weights(path, header, load_tensors(path.read_bytes()))


def table(rows: dict[str, dict[str, Any]], digits: int = 3) -> None:
    """Prints the rows as a Markdown table."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    for name, row in rows.items():
        cells = (row.get(column, "") for column in columns)
        lines.append([name, *(f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells)])
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)
