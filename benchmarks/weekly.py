"""The weekly loop on magnetic tiles, with the true labels standing in for the inspector.

python benchmarks/weekly.py DATA

A line starts from good parts alone. Three times over, it inspects one half of the test folder, the ten images that its
report puts first are corrected, and it is fitted again. The other half scores each week's model.
Last, a report of 10,000 of the final model's results is timed in Chromium.
In the environment, HALVES="0 1" also runs it with the halves swapped, and FIRST=gallery corrects the ten worst images
in place of the ten closest calls.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from common import run, table
from lightning import seed_everything
from playwright.sync_api import Page as Tab
from playwright.sync_api import sync_playwright

import indzoo
from indzoo.data.sheet.examples import SheetExample
from indzoo.io.files import fingerprint
from indzoo.memory import keep_freed_memory
from indzoo.metrics.verdicts import auroc, escapes_at
from indzoo.results.page import Page
from indzoo.results.report import write_report

WEEKS, CORRECTED = 3, 10
HALVES = [int(half) for half in os.environ.get("HALVES", "0").split()]
FIRST = os.environ.get("FIRST", "close-calls")
FIRST_PAINT = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
LAPTOP = {"width": 1366, "height": 768}
SCROLL = """async () => {
    const times = [];
    for (let frame = 0; frame < 300; frame++) {
        scrollBy(0, 40);
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, frame) => time - times[frame]);
}"""


@contextmanager
def new_tab() -> Iterator[Tab]:
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(viewport=LAPTOP)
        tab.wait_for_timeout(1500)  # for the browser's own start
        yield tab


def first_in_report(model: indzoo.FastSheetDefectNet, files: list[Path], folder: Path) -> list[str]:
    write_report(model.stream(files), folder, files)
    with new_tab() as tab:
        tab.goto((folder / "report.html").as_uri())
        names = [card.get_attribute("title") for card in tab.locator(f"#{FIRST} .card").all()]
    return names[:CORRECTED]


def save_corrections(names: list[str], truth: dict[str, SheetExample], file: Path) -> None:
    """What the page would save: each image's class, and a box round each defect. No outline is used."""
    root = Element("annotations")
    SubElement(SubElement(root, "meta"), "source").text = "indzoo report"
    for name in names:
        image, example = SubElement(root, "image", name=name, sha256=fingerprint(Path(name))), truth[name]
        SubElement(image, "tag", label=example.label)
        for mark in example.marks():
            corners = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, mark.box), strict=True))
            SubElement(image, "box", corners, label=mark.name)
    ElementTree(root).write(file, encoding="utf-8")


def scores(model: indzoo.FastSheetDefectNet, examples: list[SheetExample]) -> dict[str, float]:
    results = list(model.stream([example.image.path for example in examples]))
    score, passes = np.array([r.score for r in results]), np.array([r.verdict == "ok" for r in results])
    good = np.array([example.label == "good" for example in examples])
    return {
        "escapes at 5% false rejects": escapes_at(score[good], score[~good], 0.05),
        "AUROC": auroc(score[good], score[~good]),
        "escapes at its own limit": float(passes[~good].mean()),
        "good not passed": float(1 - passes[good].mean()),
    }


def loop(line: Path, half: int, scratch: Path) -> dict[str, dict]:
    module = indzoo.SheetDataModule(line)
    module.setup("test")
    inspected, scored = module.splits["test"][half::2], module.splits["test"][1 - half :: 2]
    waiting = {str(example.image.path): example for example in inspected}
    data = [shutil.copytree(line / "train/good", scratch / "line/good").parent]
    seed_everything(0, verbose=False)
    model, rows, defective = indzoo.load("sheet-defect-net"), {}, 0
    for week in range(WEEKS + 1):
        if week:
            first = first_in_report(model, list(map(Path, waiting)), scratch / f"week{week}")
            data.append(scratch / f"corrections{week}.xml")
            save_corrections(first, waiting, data[-1])
            defective += sum(waiting.pop(name).label != "good" for name in first)
        indzoo.fit(model, data, scratch / f"week{week}.safetensors", enable_progress_bar=False)
        rows[f"half {half}, {week * CORRECTED} corrected"] = {"of them defective": defective} | scores(model, scored)
        print("=", *list(rows.items())[-1], model.classes, flush=True)
    return rows


def time_the_page(weights: Path, images: Path, folder: Path) -> None:
    results, start = list(indzoo.load(weights).stream(images)), time.process_time()
    with Page(folder, "10,000 images") as page:
        section = page.section()
        for number in range(10_000):
            section.add(results[number % len(results)])
    print(f"Written in {(time.process_time() - start) / 10:.1f} ms of CPU an image")
    with new_tab() as tab:
        meter = tab.context.new_cdp_session(tab)
        meter.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            return {entry["name"]: entry["value"] for entry in meter.send("Performance.getMetrics")["metrics"]}[
                "ThreadTime"
            ]

        tab.goto(page.path.as_uri())
        shown, opened = tab.evaluate(FIRST_PAINT), busy()
        print(f"Shown after {shown:.0f} ms, and {opened * 1e3:.0f} ms of the page's own CPU time")
        gaps = tab.evaluate(SCROLL)
        print("ms between frames when scrolling, median and 95%:", np.quantile(gaps, [0.5, 0.95]))
        print(f"The page's own CPU time for each: {(busy() - opened) * 1e3 / len(gaps):.1f} ms")


def weekly(data: Path) -> None:
    rows = {}
    for half in HALVES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(os.environ.get("KEEP", scratch), str(half))
            rows |= loop(data.absolute() / "lines/tile", half, folder)
            if half == HALVES[-1]:
                table(rows)
                time_the_page(folder / f"week{WEEKS}.safetensors", data / "lines/tile/test", Path(scratch, "page"))


if __name__ == "__main__":
    keep_freed_memory(True)  # as the command line does
    run(__doc__, weekly=weekly)
