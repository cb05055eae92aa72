"""Does an L2 cycle loss at λ = 15 separate the carcass best? On simulated tyres, with a picture of the real scans.

python benchmarks/compare_belt_cyclegan.py DATA
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from comparing import SEEDS, UNDERTRAINED, Run, Scores, mark_undertrained, mean, parse_options, run_rows, spread_table

import indzoo
from indzoo.camera import Frame
from indzoo.images import to_bytes, to_display
from indzoo.metrics import SSIM, Correlation
from indzoo.results.figure import save_figure, side_by_side
from indzoo.simulate.belt import draw_tyres

NARROW = {"steps": 2500, "width": 8, "blocks": 3, "tile": 64}
FULL = {"steps": 300_000, "width": 64, "blocks": 6, "tile": 128}  # 200 epochs of 1,500 tiles
LOSSES = {f"{norm.upper()}, λ {weight}": (norm, weight) for norm in ("l1", "l2") for weight in (10, 15, 20)}
REFERENCES = ("the input itself", "belt-cyclegan")
REAL_VIEWS = {1: (620, 760), 2: (540, 880), 3: (280, 880)}  # the top and left of a piece of each scan's belt
type Separate = Callable[[np.ndarray], np.ndarray]


def lean(layer: np.ndarray) -> np.ndarray:
    """Returns the cords' direction around each pixel, as a doubled angle on the complex plane."""
    doubled = (cv2.Scharr(layer, cv2.CV_32F, 1, 0) + 1j * cv2.Scharr(layer, cv2.CV_32F, 0, 1)) ** 2
    return cv2.blur(doubled.real, (32, 32)) + 1j * cv2.blur(doubled.imag, (32, 32))


def score(separate: Separate) -> Scores:
    """Scores tyres that are each drawn twice, whole and flawed. The training run never draws seeds this small."""
    whole, flawed = (draw_tyres(1, 96, 128, flawed=share, belt_only=True) for share in (1e-9, 1))
    scores = {"SSIM to input": SSIM(), "SSIM to truth": SSIM(), "correlation": Correlation()}
    drift, kept = [], []
    for place in range(len(whole.scans)):
        before, after = (separate(to_bytes(tyres.scans[place, 0].numpy())) for tyres in (whole, flawed))
        truth, broken = (tyres.layers[place, 0].numpy() for tyres in (whole, flawed))
        for metric, goal in zip(scores.values(), (whole.scans, whole.layers, whole.layers), strict=True):
            metric.update(torch.from_numpy(before)[None, None], goal[None, place, :1])
        drift.append(np.degrees(np.abs(np.angle(lean(before) * lean(truth).conj()))).mean() / 2)
        flaw = flawed.defects[place, 0].numpy() > 0
        if flaw.sum() >= 100:
            # How much of the defect's true change is shown, each side in units of its own cords' contrast.
            true, shown = (broken - truth)[flaw] / truth.std(), (after - before)[flaw] / (before.std() + 1e-6)
            kept.append(shown @ true / (true @ true))
    figures = {name: metric.compute() for name, metric in scores.items()}
    return figures | {
        "angle error, degrees": np.mean(drift),
        "defects that survive, %": 100 * np.mean(np.array(kept) > 0.5),
    }


def separator(run: Run) -> Separate:
    if run.row == REFERENCES[0]:
        return lambda scan: scan / np.float32(255)
    model = indzoo.load(run.weights if run.row in LOSSES else "belt-cyclegan")
    return lambda scan: model.pipeline().separate(model.run_network, Frame(scan))[0][0]  # upright already


def work(run: Run) -> Scores:
    if run.row in LOSSES:
        norm, weight = LOSSES[run.row]
        shape = {key: run.size[key] for key in ("width", "blocks", "tile")}
        model = indzoo.BeltCycleGAN(cycle_norm=norm, cycle_weight=weight, detector=False, **shape)
        run.fit(model, indzoo.BeltDataModule.simulated(0, seed=run.seed))
    return score(separator(run))


def real_picture(separators: dict[str, Separate], folder: Path, path: Path) -> None:
    scans = [np.atleast_3d(indzoo.read_image(folder / f"scan{number}.png"))[..., 0] for number in REAL_VIEWS]
    views = [scan[y : y + 192, x : x + 192] for scan, (y, x) in zip(scans, REAL_VIEWS.values(), strict=True)]
    panels = {name: to_display(np.vstack([separate(view) for view in views])) for name, separate in separators.items()}
    save_figure(side_by_side(panels), path)


if __name__ == "__main__":
    options = parse_options(__doc__, "belt-cyclegan", NARROW, FULL)
    seeds = {REFERENCES[0]: SEEDS[:1], **dict.fromkeys(LOSSES, SEEDS), REFERENCES[1]: SEEDS[:1]}
    rows = run_rows(work, seeds, options, options.data)
    floor = mean(rows[REFERENCES[0]], "correlation")
    failed = [name for name in LOSSES if min(run["correlation"] for run in rows[name]) <= floor]
    print("The carcass of 96 belt tiles (simulated)\n")
    spread_table(
        mark_undertrained(rows, failed),
        {
            "SSIM to input": 3,
            "SSIM to truth": 3,
            "correlation": 3,
            "angle error, degrees": 1,
            "defects that survive, %": 0,
        },
    )
    print(f"{UNDERTRAINED} A seed came no nearer to the true layer than the input is: not trained enough to judge.")
    first_seeds = {name: separator(Run(name, 0, options.size, options.data, options.out)) for name in rows}
    real_picture(first_seeds, options.data / "tyre", options.out / "real.png")
    print(f"Pieces of the real scans, by each row's first seed: {options.out / 'real.png'}")
