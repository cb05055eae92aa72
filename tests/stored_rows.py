"""Comparing `predict`'s rows with stored ones. Run as a script, it stores those of the shipped weights again."""

import json
import re
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import pytest

import indzoo

SHIPPED_ROWS = Path(__file__).parent / "stored/rows.json"
INPUTS_BY_JOB = {"tool": "tools", "sheet": "crops", "pool": "pools", "belt": "tyres"}

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_scratch = tempfile.TemporaryDirectory()


@cache
def format_2_folder():
    """The files that release 0.2.0 wrote, and their simulated inputs; see format_2/make.py."""
    with tarfile.open(Path(__file__).parent / "format_2/files.tar.xz") as archive:
        archive.extractall(_scratch.name)
    return Path(_scratch.name)


def predict_rows(model, inputs, **options):
    """The row of each picture in the folder named `inputs`, with its findings."""
    model.mixed_precision = False
    rows = []
    for path in sorted((format_2_folder() / inputs).iterdir()):
        result = model.predict(path, **options)
        rows.append({**result.to_dict(), "source": None, "findings": result.findings()})
    return rows


def shipped_rows(name):
    return predict_rows(indzoo.load(name), INPUTS_BY_JOB[name.split("-")[0]], mm_per_pixel=0.05)


def assert_same(new, old, where="rows"):
    """Numbers may differ as two processors' rounding does. A row may have gained columns."""
    if isinstance(old, dict):
        for key in old:
            assert_same(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for number, pair in enumerate(zip(new, old, strict=True)):
            assert_same(*pair, f"{where}[{number}]")
    elif isinstance(old, float):
        assert new == pytest.approx(old, rel=5e-3, abs=2e-3), where
    elif isinstance(old, str) and _NUMBER.search(old):
        assert _NUMBER.sub("#", new) == _NUMBER.sub("#", old), where
        assert_same(list(map(float, _NUMBER.findall(new))), list(map(float, _NUMBER.findall(old))), where)
    else:
        assert new == old, where


if __name__ == "__main__":
    rows = {name: shipped_rows(name) for name in indzoo.list_weights()}
    SHIPPED_ROWS.write_text(json.dumps(rows, indent=1) + "\n")
