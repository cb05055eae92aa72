"""BeltCycleGAN's figures.

python benchmarks/belt_cyclegan.py DATA
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from baselines import directional_filters
from common import run, table

import indzoo
from indzoo.camera import Frame
from indzoo.defects import LAYERS, find_defects
from indzoo.images import to_bytes
from indzoo.metrics import SSIM, Correlation, DefectScores
from indzoo.simulate.belt import draw_tyres

NAMES = ("belt-cyclegan", "belt-cyclegan-paper")
FILTERS = "directional FFT filters, true angles"

# Model-labelled and approximate: a scan, and points that a box of the defect must come within 25 pixels of.
REAL_DEFECTS = {
    "foreign matter": (1, [(685, 725)]),
    "carcass gap under the belt": (2, [(700, 636), (1230, 648)]),
    "belt gap at the belt's edge": (2, [(1140, 560)]),
    "carcass gap beside the belt": (3, [(700, 368), (1230, 385)]),
    "faint belt gap": (3, [(1060, 200)]),
}


def separate(method: object, scan: np.ndarray, leans: list[float]) -> tuple[dict[str, np.ndarray], list]:
    if method is None:
        return dict(zip(LAYERS, directional_filters(scan, leans), strict=True)), []
    if isinstance(method, indzoo.BeltCycleGAN):  # the paper takes every scan as upright
        layers, maps = method.pipeline().separate(method.run_network, Frame(scan))
        return dict(zip(method.layers, layers, strict=True)), find_defects(maps, method.layers, scan.shape, 0.8)
    result = method.predict(scan)
    return result.layers, result.defects


def methods() -> dict:
    return {FILTERS: None} | {name: indzoo.load(name) for name in NAMES}


def plane(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(image, np.float32))[None, None]


def simulated(data: Path) -> dict:
    """Scores simulated belt, belt edges, sidewall and beads. Seeds this small never come up in training."""
    tyres, rows = [draw_tyres(seed, 1, 512, flawed=0.5) for seed in range(120)], {}
    for name, method in methods().items():
        correlations = {layer: Correlation() for layer in LAYERS}
        ssim, copied, found = SSIM(), SSIM(), DefectScores()
        for tyre in tyres:
            layers, defects = separate(method, to_bytes(tyre.scans[0, 0].numpy()), tyre.leans[0].tolist())
            for layer, picture in layers.items():
                truth = tyre.layers[:, [LAYERS.index(layer)]]
                correlations[layer].update(plane(picture), truth)
                ssim.update(plane(picture), truth)
                copied.update(plane(picture), tyre.scans)
            planes = [LAYERS.index(layer) for layer in layers]
            found.update(defects, tyre.defects[0, planes], list(layers), tyre.kinds[0, planes])
        row = {layer: correlations[layer].compute() for layer in layers}
        row |= {"SSIM to truth": ssim.compute(), "SSIM to input": copied.compute()}
        if method:
            recall, false_alarms, *right_kind = found.compute().values()
            row |= {"defects found": recall, "false alarms in 5 MP": 5 * false_alarms}
            row |= {"right kind": right_kind[0]} if right_kind else {}
        rows[name] = {key: round(float(value), 3) for key, value in row.items()}
    table(rows)
    return {name: {"120 unseen tyres, 512x512 (simulated)": rows[name]} for name in NAMES}


def real_cords(scan: np.ndarray, rng: np.random.Generator, lean: float, gap: bool) -> np.ndarray:
    """Returns sidewall cords, 128 px square, with their shading divided out: rescaled, and at `lean` degrees."""
    top, left = rng.integers(10, 120), rng.choice([1470, 1490, 1510])
    patch = scan[top : top + 230, left : left + 190].astype(np.float32)
    patch /= cv2.blur(cv2.dilate(patch, np.ones((13, 1))), (1, 25))
    if gap:  # two cords' worth of the brightness between cords
        patch[108:122] = np.percentile(patch, 85)
    warp = cv2.getRotationMatrix2D((95, 115), 90 - lean, rng.uniform(0.75, 1.3))
    warp[:, 2] += (64 - 95, 64 - 115)
    return cv2.warpAffine(patch, warp, (128, 128), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT).clip(0, 1)


def composites(data: Path) -> None:
    """Scores three layers of real cords, multiplied. Each composite is made whole, and with a gap in one layer."""
    scans = [indzoo.read_image(data / f"tyre/scan{number}.png") for number in (1, 2, 3)]
    scans, rows = [np.atleast_3d(scan)[..., 0] for scan in scans], {}
    for name, method in methods().items():
        correlations, kept = {layer: Correlation() for layer in LAYERS}, []
        for seed in range(30):
            leans = [90, *np.random.default_rng(seed).uniform(10, 60, 2) * (1, -1)]
            outputs, truths = [], []
            for gapped in (None, seed % 3):
                rng = np.random.default_rng([seed, 1])
                truths.append([real_cords(scans[rng.integers(3)], rng, a, n == gapped) for n, a in enumerate(leans)])
                scan = 0.05 + 0.6 * np.prod(truths[-1], 0) + rng.normal(0, 0.005, (128, 128))
                outputs.append(separate(method, to_bytes(scan), np.radians(leans).tolist())[0])
            for layer, picture in outputs[0].items():
                correlations[layer].update(plane(picture), plane(truths[0][LAYERS.index(layer)]))
            layer = LAYERS[seed % 3]
            if layer in outputs[0]:
                # How much brighter the lost cords' places get, each side in units of its own cords' contrast.
                before, after = truths[0][seed % 3], truths[1][seed % 3]
                lost = after - before > 0.5 * (after - before).max()
                shown = (outputs[1][layer] - outputs[0][layer])[lost].mean() / outputs[0][layer].std()
                kept.append(shown / ((after - before)[lost].mean() / before.std()))
        rows[name] = {layer: float(correlations[layer].compute()) for layer in outputs[0]}
        rows[name]["gap's contrast kept"] = float(np.mean(kept))
    table(rows)


def count_hits(defects: list[tuple[str, tuple]], number: int) -> dict:
    """Counts the scan's listed defects that these layers and boxes hit, and the boxes that hit none."""
    listed = {name: points for name, (scan, points) in REAL_DEFECTS.items() if scan == number}

    def hits(defect: tuple[str, tuple], name: str) -> bool:
        layer, (x0, y0, x1, y1) = defect
        right_layer = layer.startswith("belt") == ("belt gap" in name)
        return right_layer and any(x0 - 25 < x < x1 + 25 and y0 - 25 < y < y1 + 25 for x, y in listed[name])

    found = sum(any(hits(defect, name) for defect in defects) for name in listed)
    others = sum(not any(hits(defect, name) for name in listed) for defect in defects)
    return {f"scan {number}": f"{found} of {len(listed)}, {others} other"}


def real(data: Path) -> dict:
    rows = {name: {} for name in NAMES}
    for name, row in rows.items():
        for number in (1, 2, 3):
            defects = indzoo.load(name).predict(data / f"tyre/scan{number}.png").defects
            row |= count_hits([(defect.layer, defect.box) for defect in defects], number)
    table(rows)
    return {name: {"listed defects boxed in 3 scans (real, development)": rows[name]} for name in NAMES}


if __name__ == "__main__":
    run(__doc__, simulated=simulated, composites=composites, real=real)
