"""SheetDefectNet on real lines, beside PatchCore and a U-Net.

python benchmarks/lines.py DATA --only ours speed

SEEDS, CASES, PEER_STEPS and PEER_IMAGES in the environment cut a run short, for a trial.
"""

import contextlib
import io
import os
import shutil
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from common import run, table
from lightning import seed_everything
from line_peers import PatchCore, UNet, as_input, in_onnx_runtime
from timing import seconds

import indzoo
from indzoo.io.files import find_files
from indzoo.memory import keep_freed_memory
from indzoo.metrics.verdicts import auroc, count_matches

CASES = [f"{line}/{labels}" for line in ("commutator", "tile") for labels in ("masks", "folders", "good")]
CASES = os.environ.get("CASES", " ".join([*CASES, "aluminium/masks"])).split()
SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "0 1 2").split()]
PEER_STEPS, PEER_IMAGES = int(os.environ.get("PEER_STEPS", 600)), int(os.environ.get("PEER_IMAGES", 1000))
KEPT = ("auroc", "escapes", "false_rejects", "review_share", "mask_iou", "region_f1")


def fitted(data: Path, case: str, seed: int, **options) -> tuple[indzoo.FastSheetDefectNet, float]:
    """As `indzoo fit` would, on a copy that has no test folder; and the CPU seconds that it took."""
    line, labels = case.split("/")
    source = data / "lines" / line
    with tempfile.TemporaryDirectory() as scratch:
        part = "train/good" if labels == "good" else "train"
        shutil.copytree(source / part, Path(scratch, "line", part))
        for mask in source.glob("ground_truth/*/*") if labels == "masks" else ():
            if (source / "train" / mask.parent.name / mask.name.replace("_mask.png", ".jpg")).exists():
                copy = Path(scratch, "line", mask.relative_to(source))
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(mask, copy)
        seed_everything(seed, verbose=False)
        model, start = indzoo.load("sheet-defect-net"), time.process_time()
        out = Path(os.environ.get("KEEP", scratch), f"{line}-{labels}-{seed}.safetensors")
        indzoo.fit(model, Path(scratch, "line"), out, seed=seed, enable_progress_bar=False, **options)
        return model, time.process_time() - start


def ours(data: Path) -> None:
    runs: dict[str, list[dict[str, float]]] = {case: [] for case in CASES}
    for seed in SEEDS:
        for case in CASES:
            model, took = fitted(data, case, seed)
            with contextlib.redirect_stdout(io.StringIO()):
                scores = indzoo.test(model, data / "lines" / case.split("/")[0], enable_progress_bar=False)
            runs[case].append({k: v for k, v in scores.items() if k.startswith(KEPT)} | {"CPU seconds": took})
            print("=", case, seed, {name: round(value, 3) for name, value in runs[case][-1].items()}, flush=True)
            if case.endswith("masks") and "auroc" in scores:
                print("Spoilt frames that pass:", spoilt_frames_passed(model, data, case.split("/")[0]), flush=True)
    rows = {}
    for case, own in runs.items():
        columns = {name: [scores[name] for scores in own] for name in own[0]}
        rows[case] = {name: f"{np.mean(v):.3f} ({min(v):.3f} to {max(v):.3f})" for name, v in columns.items()}
    table(rows)


def spoilt_frames_passed(model: indzoo.FastSheetDefectNet, data: Path, line: str) -> dict[str, str]:
    """Of twelve good parts, spoilt and then given sensor noise; and of twelve photographs of other things."""
    parts = [cv2.imread(str(path), 0).astype(np.float32) for path in find_files(data / "lines" / line / "test/good")]
    rng = np.random.default_rng(0)
    spoilers = {
        "blank": lambda part: np.full_like(part, part.mean()),
        "dark": lambda part: part / 10,
        "blinded": lambda part: part * 4 + 100,
        "defocused": lambda part: cv2.GaussianBlur(part, (0, 0), 4),
    }
    frames = {
        name: [np.uint8((spoil(part) + rng.normal(0, 1, part.shape)).clip(0, 255)) for part in parts[::9]]
        for name, spoil in spoilers.items()
    }
    frames["other things"] = find_files(data / "t91")[:12]
    return {name: f"{sum(r.verdict == 'ok' for r in model.stream(own))} of {len(own)}" for name, own in frames.items()}


def splits_of(data: Path, line: str) -> tuple[list, list]:
    module = indzoo.SheetDataModule(data / "lines" / line)
    module.setup()
    train, test = module.splits["train"] + module.splits["val"], module.splits["test"]
    return train[:: -(-len(train) // PEER_IMAGES)], test[:: -(-len(test) // PEER_IMAGES)]


def peers(data: Path) -> None:
    rows = {}
    for line in dict.fromkeys(case.split("/")[0] for case in CASES):
        seed_everything(0, verbose=False)
        train, test = splits_of(data, line)
        good = np.array([example.label == "good" for example in test])
        if good.any():
            patchcore = PatchCore()
            patchcore.fit([example for example in train if example.label == "good"])
            scores = np.array([patchcore.score(example.image.frame()) for example in test])
            rows[f"PatchCore, {line}"] = {"auroc": auroc(scores[good], scores[~good])}
        defects = sorted({mark.name for example in train + test for mark in example.marks()})
        unet = UNet(defects, 150_000 if good.any() else np.inf)
        unet.fit(train, PEER_STEPS)
        rows[f"U-Net, {line}"] = unet_scores(unet, test, good)
    table(rows)


def unet_scores(unet: UNet, test: list, good: np.ndarray) -> dict[str, float]:
    scores, overlaps = [], []
    counts = np.zeros((len(unet.defects), 2))  # twice the matches, and the boxes on both sides
    for example in test:
        logits = np.stack([cv2.resize(own, example.image.size[::-1]) for own in unet.logits(example.image.frame())])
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
    """One cracked commutator frame that is already in memory. The peers' weights don't bear on their time."""
    train, _ = splits_of(data, "commutator")
    frame = next(example for example in train if example.shapes).image.frame()
    model, _ = fitted(data, "commutator/masks", 0, max_steps=60)
    assert model.predict(frame.pixels).regions
    patchcore, unet = PatchCore(), UNet(["crack"]).eval()
    patchcore.bank = torch.randn(40 * 1024 // 10, 1536)
    with tempfile.TemporaryDirectory() as scratch:
        model.export_onnx(Path(scratch, "line.onnx"))
        exported = indzoo.load(Path(scratch, "line.onnx"))
    works = {
        "sheet-defect-net, regions included": lambda: model.predict(frame.pixels),
        "PatchCore": lambda: patchcore.score(frame),
        "U-Net, the network alone, in bf16 if the processor has it": lambda: unet.logits(frame),
        "sheet-defect-net, exported": lambda: exported.predict(frame.pixels),
        "PatchCore, exported": in_onnx_runtime(patchcore, lambda: as_input(frame, 256, 256)),
        "U-Net, exported": in_onnx_runtime(unet.network, lambda: unet.prepared(frame)),
    }
    rows = {}
    for name, work in works.items():
        wall, start = seconds(work), time.process_time()
        for _ in range(10):
            work()
        rows[name] = {"ms": 1000 * wall, "ms of CPU": 100 * (time.process_time() - start)}
    table(rows, 1)


if __name__ == "__main__":
    keep_freed_memory(True)  # as the command line does, and for the peers too
    run(__doc__, ours=ours, peers=peers, speed=speed)
