"""A result that needs no model, for testing what is written."""

import csv
from pathlib import Path

from indzoo.camera import Camera
from indzoo.io.sources import list_inputs, read_frames
from indzoo.results.base import Result
from indzoo.results.figure import NotebookFigure
from indzoo.results.report import write_report


class Count:
    frames = 0

    def add(self, result):
        self.frames += 1

    def table(self):
        return [{"frames": self.frames}]

    def plot(self):
        return NotebookFigure(figsize=(1, 1))


class Brightness(Result):
    def new_summary(self):
        return Count() if self.time is not None else None

    def figures(self):
        return {"mean": float(self.frame.grey().mean())}

    def pictures(self):
        return {"outline": self.overlay(), "mask": self.overlay()}


def results(source, on_error=None, **options):
    return map(Brightness, read_frames(source, Camera(**options), on_error))


def predict(source, out, **options):
    """Does what the command line does, and returns the failures."""
    failures, inputs = [], list_inputs(source, Path(out))
    write_report(results(inputs, failures.append, **options), Path(out), inputs, failures.append)
    return [str(failure) for failure in failures]


def column(table, name):
    with Path(table).open(encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]
