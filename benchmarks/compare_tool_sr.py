"""Does the edge loss beat L1 and MSE, and the network its rivals?

python benchmarks/compare_tool_sr.py DATA
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rivals
import torch
from comparing import SEEDS, UNDERTRAINED, Run, Scores, mark_undertrained, mean, parse_options, run_rows, spread_table
from tool_sr import set5_pairs
from torch import Tensor
from torch.nn import functional as F

import indzoo
from indzoo.metrics import LPIPS, PSNR, SSIM
from indzoo.pipelines.tiling import center_crop

NARROW = {"steps": 2500, "batch": 8, "patch": 24, "vdsr_width": 16, "lpips_side": 320}
FULL = {"steps": 50_000, "batch": 16, "patch": 48, "vdsr_width": 64, "lpips_side": 900}
EDGE_WEIGHTS = {"L1": 0.0, "edge, λ 0.1": 0.1, "edge, λ 0.3": 0.3, "edge, λ 0.5": 0.5}
PUBLISHED = {"bicubic": 30.39, "SRCNN": 32.75, "FSRCNN": 33.16, "VDSR": 33.66}
RIVALS = ("SRCNN", "FSRCNN", "VDSR")


def squared_error(output: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(output, target) * 100  # Adam is blind to the factor, which keeps gradients above its epsilon


def build(row: str, size: dict) -> indzoo.ToolSR:
    if row in EDGE_WEIGHTS:
        return indzoo.ToolSR(edge_weight=EDGE_WEIGHTS[row])
    model = indzoo.ToolSR(loss=squared_error)
    if row in RIVALS:
        makers = {"SRCNN": rivals.srcnn, "FSRCNN": rivals.fsrcnn, "VDSR": partial(rivals.vdsr, size["vdsr_width"])}
        model.network = makers[row]()
    return model


def held_out(folder: Path, split: str) -> list[tuple[Tensor, Tensor]]:
    """Returns the same pairs for every seed. T91 is scored on Set5."""
    if folder.name == "t91":
        return set5_pairs(folder.with_name("set5"))
    data = indzoo.ToolDataModule(folder / split, degradation="paper")
    data.setup()
    data.use_splits({"test": [example for examples in data.splits.values() for example in examples]})
    return list(data.test_dataloader())


def score(enlarge: Callable[[Tensor], Tensor], folder: Path, lpips_side: int) -> Scores:
    psnr, ssim, lpips = PSNR(3), SSIM(3), LPIPS()
    near_edges = []
    for low, sharp in held_out(folder, "test"):
        output = enlarge(low)
        psnr.update(output, sharp)
        ssim.update(output, sharp)
        rows, columns = center_crop((lpips_side, lpips_side), sharp.shape[2:])
        lpips.update(output[..., rows, columns], sharp[..., rows, columns])
        edges = indzoo.losses.CannyEdgeL1().edges(sharp)[0, 0].numpy()
        near = cv2.dilate(edges, np.ones((5, 5))) > 0
        near_edges.append(255 * (output - sharp)[0, 0][near].square().mean().sqrt())
    scores = {"PSNR": psnr.compute(), "SSIM": ssim.compute(), "LPIPS": lpips.compute()}
    scores["error near edges"] = np.nanmean(near_edges)
    if folder.name == "tools":
        validation = PSNR(3)
        for low, sharp in held_out(folder, "val"):
            validation.update(enlarge(low), sharp)
        scores["validation PSNR"] = validation.compute()
    return scores


def work(run: Run) -> Scores:
    size = run.size
    if run.row == "bicubic":
        bicubic = partial(F.interpolate, scale_factor=3, mode="bicubic", antialias=True)
        return score(lambda low: bicubic(low).clamp(0, 1), run.data, size["lpips_side"])
    on_tools = run.data.name == "tools"
    data = indzoo.ToolDataModule(
        run.data / "train" if on_tools else run.data,
        degradation="paper" if on_tools else "bicubic",
        patch=size["patch"],
        flips=True,
        batch_size=size["batch"],
        seed=run.seed,
    )
    data.setup()
    data.use_splits({"train": [example for examples in data.splits.values() for example in examples], "val": []})
    model = build(run.row, size)
    run.fit(model, data)
    model.mixed_precision = False  # SRCNN and FSRCNN carry the grey levels through their convs
    return score(lambda low: torch.from_numpy(model.predict(low[0, 0]).image)[None, None], run.data, size["lpips_side"])


if __name__ == "__main__":
    options = parse_options(__doc__, "tool-sr", NARROW, FULL)
    seeds = dict.fromkeys(["bicubic", *RIVALS], SEEDS[:1]) | dict.fromkeys(["MSE", *EDGE_WEIGHTS], SEEDS)
    tools, photos = (run_rows(work, seeds, options, options.data / name) for name in ("tools", "t91"))
    for name, figure in PUBLISHED.items():
        photos[name][0]["published PSNR"] = figure
    gains = {name: mean(photos[name], "PSNR") - mean(photos["bicubic"], "PSNR") for name in RIVALS}
    short = [name for name in RIVALS if gains[name] < 0.75 * (PUBLISHED[name] - PUBLISHED["bicubic"])]
    digits = {"PSNR": 3, "SSIM": 4, "LPIPS": 4, "error near edges": 2}
    for title, rows, extra in (
        ("tools", tools, {"validation PSNR": 3}),
        ("T91 to Set5", photos, {"published PSNR": 2}),
    ):
        print(f"{title} (real)\n")
        spread_table(mark_undertrained(rows, short), digits | extra)
    print(f"{UNDERTRAINED} Under three quarters of its published gain on Set5: not trained enough to judge.")
