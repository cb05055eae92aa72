"""SheetDefectNet on real lines, beside PatchCore, AnomalyDINO and a U-Net.

python benchmarks/lines.py DATA --only ours faults peers speed

The environment narrows a run: LINES, LABELS ("good labels"), SEEDS ("0 1 2") and BACKBONE. Each fit's weights and
figures are kept in the folder KEEP and used again, so several processes can share the work.
"""

import contextlib
import io
import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from common import run, table
from lightning import seed_everything
from line_peers import AnomalyDINO, PatchCore, UNet, as_input, fastest_precision, in_onnx_runtime
from timing import seconds

import indzoo
from indzoo.io.files import find_files
from indzoo.memory import keep_freed_memory
from indzoo.metrics.verdicts import auroc, count_matches

EVERY_LINE = "commutator tile mvtec_screw loco_juice pcb ball_screw mvtec_toothbrush solar_mono aluminium"
LINES = os.environ.get("LINES", EVERY_LINE).split()
LABELS = os.environ.get("LABELS", "good labels").split()
SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "0 1 2").split()]
BACKBONE = os.environ.get("BACKBONE")
KEEP = Path(os.environ.get("KEEP", "out/lines"))
WITHOUT_GOOD_PARTS = "aluminium"
FIGURES = ("auroc", "escapes", "false_rejects", "mask_iou", "region_f1")


def fit_line(data: Path, line: str, labels: str, seed: int) -> tuple[indzoo.FastSheetDefectNet, dict[str, float]]:
    """Returns the model that `indzoo fit` makes of a copy with no test folder, and its figures on the test folder."""
    source, weights = data / "lines" / line, KEEP / f"{line}-{labels}-{seed}-{BACKBONE or 'default'}.safetensors"
    record = weights.with_suffix(".json")
    if record.exists():
        return indzoo.load(weights), json.loads(record.read_text())
    seed_everything(seed, verbose=False)
    start, said = time.process_time(), io.StringIO()
    model = indzoo.load("sheet-defect-net", backbone=BACKBONE)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(said):
        copy_training_files(source, Path(scratch), labels)
        indzoo.fit(model, scratch, weights, seed=seed, enable_progress_bar=False)
        took = time.process_time() - start
        scores = indzoo.test(model, source, enable_progress_bar=False)
    figures = {name: scores[name] for name in FIGURES if name in scores} | {"CPU seconds": took}
    figures["intervals hold"] = float(intervals_hold(said.getvalue(), scores))
    record.write_text(json.dumps(figures))
    print("=", line, labels, seed, {name: round(value, 3) for name, value in figures.items()}, flush=True)
    return model, figures


def copy_training_files(source: Path, target: Path, labels: str) -> None:
    part = "train/good" if labels == "good" else "train"
    shutil.copytree(source / part, target / part)
    for mask in source.glob("ground_truth/*/*") if labels == "labels" else ():
        if any((source / "train" / mask.parent.name).glob(mask.stem.removesuffix("_mask") + ".*")):
            copy = target / mask.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(mask, copy)


def intervals_hold(said: str, scores: dict[str, float]) -> bool:
    """Returns whether the test's escapes and false rejects lie within the intervals that `fit` printed."""
    printed = re.findall(r"\((escapes|false rejects)\): .* confidence (\d+)% to (\d+)%", said)
    return all(int(low) <= round(100 * scores[name.replace(" ", "_")]) <= int(high) for name, low, high in printed)


def ours(data: Path) -> None:
    for labels in LABELS:
        rows = {}
        for line in LINES:
            if labels == "labels" or line != WITHOUT_GOOD_PARTS:
                runs = [fit_line(data, line, labels, seed)[1] for seed in SEEDS]
                rows[line] = {name: float(np.mean([figures[name] for figures in runs])) for name in runs[0]}
        if with_good := [row for row in rows.values() if "auroc" in row]:
            shared = [name for name in with_good[0] if all(name in row for row in with_good)]
            rows["mean"] = {name: float(np.mean([row[name] for row in with_good])) for name in shared}
        print(f"From {'good parts alone' if labels == 'good' else 'labels'}:\n")
        table(rows)


def faults(data: Path) -> None:
    """Prints the share that pass, of good test parts that were changed, and of pictures of other things."""
    rng = np.random.default_rng(0)

    def with_piece(part: np.ndarray, rows: float, replacement: np.ndarray) -> np.ndarray:
        """Returns the part with the right half of its first `rows` replaced."""
        y, x = np.indices(part.shape[:2]) / np.reshape(part.shape[:2], (2, 1, 1))
        cover = cv2.GaussianBlur(((x > 0.5) & (y < rows)).astype(np.float32), (0, 0), 1)[..., None]
        return part * (1 - cover) + replacement * cover

    def belt(part: np.ndarray) -> np.ndarray:
        return rng.normal(12, 2, (*part.shape[:2], 1))

    changes = {
        "as they are": lambda part: part,
        "a tenth less light": lambda part: 0.9 * part,
        "shifted by 3 px": lambda part: np.pad(part, ((3, 0), (3, 0), (0, 0)), "edge")[:-3, :-3],
        "half gone": lambda part: with_piece(part, 1, belt(part)),
        "a quarter gone": lambda part: with_piece(part, 0.5, belt(part)),
        "half stained": lambda part: with_piece(part, 1, part / 2),
        "blank": lambda part: part.mean() + belt(part) - 12,
        "dark": lambda part: part / 10,
        "defocused": lambda part: cv2.GaussianBlur(part, (0, 0), max(part.shape) / 150),
    }
    rows = {}
    for line in (line for line in LINES if line != WITHOUT_GOOD_PARTS):
        model, _ = fit_line(data, line, LABELS[0], SEEDS[0])
        files = find_files(data / "lines" / line / "test/good")
        parts = [cv2.imread(path, cv2.IMREAD_COLOR_RGB).astype(np.float32) for path in files[:: len(files) // 10][:10]]
        frames = {name: [np.uint8(change(p).clip(0, 255).round()) for p in parts] for name, change in changes.items()}
        others = [other for other in EVERY_LINE.split() if other != line]
        frames["other lines"] = [find_files(data / "lines" / other / "test")[-1] for other in others]
        frames["steel strip"] = find_files(data / "neu/test")[::45]
        rows[line] = {name: np.mean([r.verdict == "ok" for r in model.stream(some)]) for name, some in frames.items()}
    rows["mean"] = {name: np.mean([row[name] for row in rows.values()]) for name in frames}
    table(rows, 2)


def splits_of(data: Path, line: str) -> tuple[list, list]:
    module = indzoo.SheetDataModule(data / "lines" / line)
    module.setup()
    return module.splits["train"] + module.splits["val"], module.splits["test"]


def peers(data: Path) -> None:
    """Prints the AUROC of the two peers that learn from good parts alone."""
    rows = {}
    for line in (line for line in LINES if line != WITHOUT_GOOD_PARTS):
        train, test = splits_of(data, line)
        is_good = np.array([example.label == "good" for example in test])
        rows[line] = {}
        for kind in (PatchCore, AnomalyDINO):
            seed_everything(0, verbose=False)
            peer = kind()
            with fastest_precision():
                peer.fit([example for example in train if example.label == "good"])
                scores = np.array([peer.score(example.image.frame()) for example in test])
            rows[line][kind.__name__] = auroc(scores[is_good], scores[~is_good])
        print("=", line, rows[line], flush=True)
    table(rows)


def unet(data: Path) -> None:
    """Prints the figures of a U-Net, on the lines that have outlines."""
    rows = {}
    for line in LINES:
        seed_everything(0, verbose=False)
        train, test = splits_of(data, line)
        is_good = np.array([example.label == "good" for example in test])
        if defects := sorted({mark.name for example in train + test for mark in example.marks()}):
            network = UNet(defects, 150_000 if is_good.any() else np.inf)
            network.fit(train, steps=600)
            rows[line] = unet_scores(network, test, is_good)
    table(rows)


def unet_scores(unet: UNet, test: list, good: np.ndarray) -> dict[str, float]:
    scores, overlaps = [], []
    counts = np.zeros((len(unet.defects), 2))  # twice the matches, and the boxes on both sides
    for example in test:
        logits = np.stack([cv2.resize(plane, example.image.size[::-1]) for plane in unet.logits(example.image.frame())])
        scores.append(cv2.blur(logits.max(0), (5, 5)).max())
        marks, true = example.marks(), np.zeros(example.image.size, bool)
        for _, (x0, y0, x1, y1), mask, _ in marks:
            true[y0:y1, x0:x1] |= mask
        if marks:
            overlaps.append([(true & (logits > 0).any(0)).sum(), (true | (logits > 0).any(0)).sum()])
        for place, name in enumerate(unet.defects):
            pieces = cv2.connectedComponentsWithStats((logits[place] > 0).view(np.uint8))[2][1:]
            found = [(x, y, x + width, y + height) for x, y, width, height, area in pieces if area >= 20]
            marked = [mark.box for mark in marks if mark.name == name]
            counts[place] += 2 * count_matches(found, marked), len(found) + len(marked)
    shared, joint = np.transpose(overlaps)
    figures = {"mask_iou": (shared / joint).mean(), "mask_iou_pooled": shared.sum() / joint.sum()}
    figures["region_f1"] = (counts[:, 0] / counts[:, 1].clip(1)).mean()
    return figures | ({"auroc": auroc(np.array(scores)[good], np.array(scores)[~good])} if good.any() else {})


def speed(data: Path) -> None:
    """Times one cracked commutator frame that is in memory, in float32. The peers' banks have their usual sizes."""
    train, _ = splits_of(data, "commutator")
    frame = next(example for example in train if example.shapes).image.frame()
    model, _ = fit_line(data, "commutator", "labels", SEEDS[0])
    assert model.predict(frame.pixels).regions
    patchcore, dino = PatchCore(), AnomalyDINO()
    patchcore.bank, dino.bank = torch.randn(40 * 1024 // 10, 1536), torch.randn(AnomalyDINO.BANK, 384)
    model.export_onnx(KEEP / "line.onnx")
    exported = indzoo.load(KEEP / "line.onnx")
    works = {
        "sheet-defect-net, regions included": lambda: model.predict(frame.pixels),
        "PatchCore": lambda: patchcore.score(frame),
        "AnomalyDINO": lambda: dino.score(frame),
        "sheet-defect-net, exported": lambda: exported.predict(frame.pixels),
        "PatchCore, exported": in_onnx_runtime(patchcore, lambda: as_input(frame, 256, 256)),
    }
    table({name: {"ms": 1000 * seconds(work)} for name, work in works.items()}, 1)


if __name__ == "__main__":
    keep_freed_memory(True)  # as the command line does, and for the peers too
    run(__doc__, ours=ours, faults=faults, peers=peers, unet=unet, speed=speed)
