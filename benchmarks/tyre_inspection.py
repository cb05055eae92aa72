"""BeltCycleGAN as an inspector: scans as they come, verdicts, geometry, spliced defects and corrections.

python benchmarks/tyre_inspection.py DATA

WEIGHTS in the environment names another weights file, for the part `ripple`.
"""

import json
import os
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
from belt_cyclegan import count_hits, real_cords
from common import run, table

import indzoo
from indzoo.defects import LAYERS, boxes_overlap
from indzoo.images import to_bytes, to_grey, write_image
from indzoo.io.files import find_files
from indzoo.memory import keep_freed_memory
from indzoo.simulate.belt import draw_tyres

# Model-labelled: rows of each scan, full width, in which nothing looks wrong.
SOUND_ROWS = {1: [(260, 680), (770, 1070)], 2: [(0, 210), (210, 420), (820, 1070)], 3: [(660, 870), (860, 1070)]}
# Columns of bare carcass and of belt, in each scan's middle panel and beside it.
BARE, BELT = {1: (1460, 1600), 2: (1500, 1640), 3: (1490, 1630)}, (930, 1070)


def scans(data: Path) -> dict[int, np.ndarray]:
    return {number: to_grey(indzoo.read_image(data / f"tyre/scan{number}.png")) for number in (1, 2, 3)}


def as_they_come(data: Path) -> None:
    def enlarged(factor: int) -> tuple:
        def change(scan: np.ndarray) -> np.ndarray:
            return cv2.resize(scan, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)

        return change, lambda box: tuple(edge / factor for edge in box)

    forms = {
        "upright": (np.asarray, tuple),
        "negative": (np.invert, tuple),
        "on its side": (np.rot90, lambda box: (1920 - box[3], box[0], 1920 - box[1], box[2])),
        "on its other side": (
            lambda scan: np.rot90(scan, -1),
            lambda box: (box[1], 1080 - box[2], box[3], 1080 - box[0]),
        ),
        "x2": enlarged(2),
        "x3": enlarged(3),
        "12 bits": (lambda scan: np.rint(scan * (4095 / 255)).astype(np.uint16), tuple),
        "gamma 0.6": (lambda scan: to_bytes((scan / 255) ** 0.6), tuple),
        "gamma 1.6": (lambda scan: to_bytes((scan / 255) ** 1.6), tuple),
    }
    model, rows = indzoo.load("belt-cyclegan"), {}
    for name, (change, back) in forms.items():
        rows[name] = {}
        for number, scan in scans(data).items():
            defects = model.predict(change(scan), bit_depth=12).defects
            rows[name] |= count_hits([(defect.layer, back(defect.box)) for defect in defects], number)
    table(rows)


def verdicts(data: Path) -> None:
    model, real, rng = indzoo.load("belt-cyclegan"), scans(data), np.random.default_rng(0)
    sound = [real[number][top:bottom] for number, stretches in SOUND_ROWS.items() for top, bottom in stretches]

    def shrunk(factor: float) -> list[np.ndarray]:
        return [cv2.resize(stretch, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA) for stretch in sound]

    def dead(part: tuple[slice, slice]) -> list[np.ndarray]:
        copies = [stretch.copy() for stretch in sound]
        for stretch in copies:
            stretch[part] = 0
        return copies

    sets = {
        "sound stretches": sound,
        "the same, halved": shrunk(0.5),
        "the same, at 0.7": shrunk(0.7),
        "the same, with 60 dead rows": dead(np.s_[70:130, :]),
        "the same, with 60 dead columns in the belt": dead(np.s_[:, 970:1030]),
        "blank and noise": [*(np.full((300, 400), level) for level in (0.0, 0.5, 1.0)), rng.random((300, 400))],
        "photographs, welds and steel": [
            path for folder in ("t91", "pool/labelled", "x-sdd/val") for path in find_files(data / folder)
        ],
    }
    rows = {name: Counter(result.verdict for result in model.stream(images)) for name, images in sets.items()}
    table({name: {verdict: counts[verdict] for verdict in ("ok", "review", "defect")} for name, counts in rows.items()})


def _true_cords(phase: np.ndarray) -> tuple[float, float]:
    down, across = (float(np.mean(slope)) for slope in np.gradient(phase))
    return 1 / np.hypot(down, across), np.degrees(np.arctan2(down, across)) % 180


def geometry(data: Path) -> None:
    """Simulated cords curve, so their truth is the mean slope of their phase. A belt's true edge is where it starts."""
    model, errors = indzoo.load("belt-cyclegan"), {name: ([], [], []) for name in ("simulated", "real cords")}

    def compare(name: str, found: dict, layer: str, pitch: float, angle: float) -> None:
        angle = angle if layer == "carcass" else min(angle, 180 - angle)
        errors[name][0].append(100 * abs(found[layer].pitch / pitch - 1) if layer in found else np.inf)
        errors[name][1].append(abs(found[layer].angle - angle) if layer in found else np.inf)

    for seed in range(40):
        tyre = draw_tyres(seed, 1, 384, flawed=0, belt_only=True)
        found = model.predict(tyre.scans[0]).geometry
        for layer, phase in zip(LAYERS, tyre.phases[0].numpy(), strict=True):
            compare("simulated", found, layer, *_true_cords(phase))
    for seed in range(100):
        tyre = draw_tyres(seed, 1, 384, flawed=0)
        found, has_cords = model.predict(tyre.scans[0]).geometry, tyre.layers[0].numpy() < 0.85
        for place, layer in enumerate(LAYERS[1:], 1):
            if layer not in found or has_cords[place][:, 0].any() == has_cords[place][:, -1].any():
                continue
            bands = has_cords[place].reshape(-1, 32, 384).any(1)
            edges, truth = found[layer].left, bands.argmax(1)
            if bands[:, 0].any():
                edges, truth = found[layer].right, 384 - bands[:, ::-1].argmax(1)
            errors["simulated"][2].append(abs(np.nanmedian(edges) - np.median(truth)))
    real = list(scans(data).values())
    for seed in range(30):
        rng = np.random.default_rng(seed)
        layers = [
            real_cords(real[rng.integers(3)], rng, lean, False) for lean in (90, *rng.uniform(10, 60, 2) * (1, -1))
        ]
        found = model.predict(to_bytes(0.05 + 0.6 * np.prod(layers, 0) + rng.normal(0, 0.005, (128, 128)))).geometry
        for layer, cords in zip(LAYERS, layers, strict=True):  # the truth is each layer's fine spectrum
            window = np.outer(np.hanning(128), np.hanning(128))
            spectrum = np.abs(np.fft.rfft2((cords - cv2.blur(cords, (15, 15))) * window, (1024, 1024)))
            row, column = np.unravel_index(spectrum.argmax(), spectrum.shape)
            down, across = np.fft.fftfreq(1024)[row], column / 1024
            compare("real cords", found, layer, 1 / np.hypot(down, across), np.degrees(np.arctan2(down, across)) % 180)

    targets = {"pitch, %": 1, "angle, degrees": 0.5, "belt edge, px": 2}
    rows: dict[str, dict[str, str]] = {name: {} for name in errors}
    for name, row in rows.items():
        for (what, target), values in zip(targets.items(), errors[name], strict=True):
            if values:
                within = np.mean(np.array(values) <= target)
                row[f"{what} (within {target})"] = f"{np.median(values):.2f} ({within:.0%} of {len(values)})"
    table(rows)


def ripple(data: Path) -> None:
    """Along sound cords, a column of the carcass is the one 20 px further on, shifted. What differs is ripple."""
    model, unlike = indzoo.load(os.environ.get("WEIGHTS", "belt-cyclegan")), defaultdict(list)
    for number, scan in scans(data).items():
        result = model.predict(scan)
        belts = [result.geometry[layer] for layer in LAYERS[1:]]
        left = int(max(np.nanmedian(belt.left) for belt in belts))
        right = int(min(np.nanmedian(belt.right) for belt in belts))
        places = {
            "bare carcass": np.r_[slice(*BARE[number])],
            "the belt's middle": np.r_[left + 70 : right - 70],
            "the 50 px inside its edges": np.r_[left : left + 50, right - 50 : right],
        }
        for top in (top for first, last in SOUND_ROWS[number] for top in range(first, last - 63, 64)):
            rows = result.layers["carcass"][top : top + 64]
            waves = np.fft.rfft((rows - rows.mean(0)) * np.hanning(64)[:, None], axis=0)
            waves /= np.linalg.norm(waves, axis=0) + 1e-9
            shifts = np.exp(2j * np.pi * np.linspace(-8, 8, 321)[:, None] * np.fft.rfftfreq(64))
            for name, columns in places.items():
                likeness = (shifts @ (waves[:, columns - 10] * waves[:, columns + 10].conj())).real.max(0)
                unlike[name].append(np.sqrt(1 - likeness**2).mean())
    column = "ripple, % of the cords' contrast"
    table({name: {column: 100 * float(np.mean(ripples))} for name, ripples in unlike.items()}, 1)


def _splice(scan: np.ndarray, kind: str, x: int, y: int, rng: np.random.Generator) -> np.ndarray:
    """Splices a defect into a real scan by editing its pixels, with nothing of the simulator."""
    down, across = np.indices(scan.shape, np.float32)
    down, across, scan = down - int(y), across - int(x), scan.astype(np.float32)
    if kind == "nothing":
        return scan
    if kind == "cord cut out":
        gaps = cv2.blur(cv2.dilate(scan, np.ones((11, 1))), (1, 5))
        return np.where((np.abs(down) < rng.uniform(4, 8)) & (np.abs(across) < rng.uniform(25, 60)), gaps, scan)
    if kind == "speck":
        along = np.hypot(across / rng.uniform(4, 10), down / rng.uniform(4, 10))
        return scan * (1 - rng.uniform(0.5, 0.8) * (4 * (1 - along)).clip(0, 1))
    reach = np.exp(-((across / rng.uniform(15, 30)) ** 2) - (down / 25) ** 2) * rng.uniform(6, 11)
    if kind == "cords moved apart":
        reach = (
            np.exp(-((across / 60) ** 4) - (down / 40) ** 2)
            * np.clip(down, -1, 1)
            * np.minimum(np.abs(down), rng.uniform(3, 6))
        )
    return cv2.remap(
        scan, across + x, (down + y - reach).astype(np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )


def spliced(data: Path) -> None:
    model, real, rng = indzoo.load("belt-cyclegan"), scans(data), np.random.default_rng(0)
    rows = {}
    places = {
        "bare carcass": ("cord cut out", "cords moved apart", "cords bent", "speck"),
        "belt": ("cords bent", "speck", "nothing"),
    }
    for place, kinds in places.items():
        for kind in kinds:
            defects, flagged = [], []
            for trial in range(15):
                number = 1 + trial % 3
                top = rng.integers(SOUND_ROWS[number][-1][0], 1070 - 208 + 1)
                x, y = rng.integers(*(BELT if place == "belt" else BARE[number])), rng.integers(60, 150)
                left = x - 128
                result = model.predict(
                    to_bytes(_splice(real[number][top : top + 208, left : left + 256], kind, 128, y, rng) / 255)
                )
                spot = (116, y - 12, 140, y + 12)
                defects.append(any(boxes_overlap(defect.box, spot) for defect in result.defects))
                flagged.append(any(boxes_overlap(defect.box, spot) for defect in result.defects + result.doubts))
            rows[f"{kind}, in {place}"] = {"a defect, of 15": sum(defects), "a defect or to review": sum(flagged)}
    table(rows)


def corrections(data: Path) -> None:
    """A harmless marker, a ring of wire, is stamped on the scans. Three on scan 1 are marked as false alarms."""

    def stamp(scan: np.ndarray, places: list[tuple[int, int]]) -> np.ndarray:
        rings = np.zeros(scan.shape, np.uint8)
        for place in places:
            cv2.circle(rings, place, 11, 255, 4, cv2.LINE_AA)
        return to_bytes(scan / 255 * (1 - 0.7 * rings / 255))

    def score(model: indzoo.FastBeltCycleGAN) -> dict:
        row, alarms = {}, 0
        for number, scan in real.items():
            defects = model.predict(stamp(scan, elsewhere) if number > 1 else scan).defects
            on_ring = [
                any(boxes_overlap(d.box, (x - 14, y - 14, x + 14, y + 14)) for x, y in elsewhere) for d in defects
            ]
            row |= count_hits([(d.layer, d.box) for d, ring in zip(defects, on_ring, strict=True) if not ring], number)
            alarms += sum(on_ring)
        return {"markers boxed on scans 2 and 3, of 8": alarms} | row

    keep_freed_memory(everything=True)  # as the command line does
    real, marked = scans(data), [(730, 330), (1520, 520), (1240, 900)]
    elsewhere = [(720, 120), (1560, 240), (1250, 800), (380, 950)]
    model = indzoo.load("belt-cyclegan")
    rows = {"as shipped": score(model)}
    with tempfile.TemporaryDirectory() as folder:
        write_image(Path(folder, "a.png"), stamp(real[1], marked))
        boxes = [[[x - 20, y - 20], [x + 20, y + 20]] for x, y in marked]
        shapes = [{"label": "false_alarm", "shape_type": "rectangle", "points": box} for box in boxes]
        Path(folder, "a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.png"}))
        start, used = time.perf_counter(), time.process_time()
        indzoo.fit(model, folder, Path(folder, "a.safetensors"), enable_progress_bar=False)
        print(f"fit: {time.perf_counter() - start:.0f} s, {time.process_time() - used:.0f} s of processor time\n")
    table(rows | {"corrected": score(model)})


if __name__ == "__main__":
    parts = (as_they_come, verdicts, geometry, ripple, spliced, corrections)
    run(__doc__, **{part.__name__: part for part in parts})
