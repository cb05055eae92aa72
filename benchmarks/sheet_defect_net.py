"""SheetDefectNet's figures.

python benchmarks/sheet_defect_net.py DATA
"""

import shutil
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from common import run, table
from scipy.stats import mannwhitneyu

import indzoo
from indzoo.io.files import find_files

NAMES = ("sheet-defect-net", "sheet-defect-net-paper")


def score(model: indzoo.SheetDefectNet, folder: Path) -> dict:
    results = list(model.stream(folder))
    right = np.array([result.label == result.source.parent.name for result in results])
    familiar = np.array([not result.unfamiliar for result in results])
    return {
        "accuracy %": round(100 * right.mean(), 1),
        "unfamiliar %": round(100 - 100 * familiar.mean(), 1),
        "familiar: accuracy %": round(100 * right[familiar].mean(), 1),
        "familiar: confidence %": round(100 * np.mean([r.confidence for r in results if not r.unfamiliar]), 1),
    }


def fit_on(images: list[Path]) -> tuple[indzoo.SheetDefectNet, float]:
    """Returns the shipped weights after `indzoo.fit` on these images alone, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as scratch:
        for path in images:
            Path(scratch, path.parent.name).mkdir(exist_ok=True)
            shutil.copy(path, Path(scratch, path.parent.name))
        model, start = indzoo.load("sheet-defect-net"), time.perf_counter()
        indzoo.fit(
            model, indzoo.SheetDataModule(scratch), Path(scratch, "fitted.safetensors"), enable_progress_bar=False
        )
        return model, time.perf_counter() - start


def shipped(data: Path) -> dict:
    rows = {}
    for name in NAMES:
        model = indzoo.load(name)
        parameters = sum(p.numel() for p in model.parameters())
        rows[name] = score(model, data / "x-sdd/test") | {"parameters": parameters}
    table(rows, 1)
    return {name: {"X-SDD test (real, 200 images)": rows[name]} for name in NAMES}


def new_line(data: Path) -> None:
    model, took = fit_on(find_files(data / "neu/train"))
    rows = {"all of NEU's train folder": score(model, data / "neu/test") | {"seconds": took}}
    rng, draws = np.random.default_rng(0), []
    for _ in range(10):
        classes = sorted((data / "neu/train").iterdir())
        model, took = fit_on([path for folder in classes for path in rng.permutation(find_files(folder))[:5]])
        draws.append(score(model, data / "neu/test") | {"seconds": took})
    for name, summary in (("mean", np.mean), ("lowest", min), ("highest", max)):
        rows[f"5 a class, {name} of 10 draws"] = {
            key: float(summary([draw[key] for draw in draws])) for key in draws[0]
        }
    table(rows, 1)


def left_out(data: Path) -> None:
    rows, test = {}, find_files(data / "x-sdd/test")
    for name in sorted({path.parent.name for path in test}):
        model, _ = fit_on([path for path in find_files(data / "x-sdd/train") if path.parent.name != name])
        new = np.array([path.parent.name == name for path in test])
        strangeness = np.array([result.strangeness for result in model.stream(test)])
        with torch.no_grad():
            images = (torch.from_numpy(cv2.imread(str(path), 0))[None, None] / 255 for path in test)
            doubt = np.array([-float(model(image).double().softmax(1).max()) for image in images])
        auroc = [mannwhitneyu(s[new], s[~new]).statistic / new.sum() / (~new).sum() for s in (strangeness, doubt)]
        rows[name] = {
            "AUROC": auroc[0],
            "max-softmax AUROC": auroc[1],
            "new flagged": (strangeness[new] > 1).mean(),
            "known flagged": (strangeness[~new] > 1).mean(),
        }
    table(rows | {"mean": {key: np.mean([row[key] for row in rows.values()]) for key in rows[name]}})


def foreign(data: Path) -> None:
    """Counts the pictures of other things that come back as a confident defect."""
    sets = {
        "photographs (T91)": "t91",
        "mills": "tools/test",
        "inserts": "tools/train/insert_*",
        "welds": "pool/labelled",
        "tyres": "tyre",
    }
    rows = {}
    for name in NAMES:
        verdicts = {key: [r.verdict for r in indzoo.load(name).stream(data / folder)] for key, folder in sets.items()}
        rows[name] = {key: f"{given.count('defect')} of {len(given)}" for key, given in verdicts.items()}
    table(rows)


if __name__ == "__main__":
    run(__doc__, shipped=shipped, new_line=new_line, left_out=left_out, foreign=foreign)
