"""report.html, by clicking in headless Chromium. The results are made by hand, so each answer is known."""

import json
import os
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from zoo import WITH_WEAR, example, shipped, small_data

import indzoo
from indzoo.camera import Camera, Frame, JobOptions
from indzoo.cli import run
from indzoo.data.labels import read_labelled
from indzoo.defects import LAYERS, Defect
from indzoo.images import write_image
from indzoo.io.files import find_files
from indzoo.results.checking import Expected
from indzoo.results.classified import Classified, Region
from indzoo.results.page import Page
from indzoo.results.page.curves import Curves
from indzoo.results.pool import Pool
from indzoo.results.report import write_report
from indzoo.results.separated import Separated
from indzoo.results.view import Marking, Reading
from indzoo.simulate.sheet import DEFECTS

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
BOX = (20, 30, 50, 40)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Install Chromium, or name a browser of its kind in CHROMIUM.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser):
    """Opens a page from the disk. No script may fail, and nothing may be missing or come from elsewhere."""
    contexts, faults = [], []

    def open_page(folder="out", name="report.html", **device):
        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 720}, "offline": True} | device))
        page, home = contexts[-1].new_page(), Path(folder).absolute().as_uri()
        page.set_default_timeout(20_000)
        page.on("pageerror", faults.append)
        page.on("requestfailed", lambda request: "NOT_FOUND" in request.failure and faults.append(request.url))
        page.on("request", lambda request: request.url.startswith((home, "data:")) or faults.append(request.url))
        page.goto(f"{home}/{name}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def frame(name, index=0, roi=None):
    path = Path("in", name)
    write_image(path, np.random.default_rng(list(name.encode())).integers(256, size=(120, 160), dtype=np.uint8))
    return replace(Camera(roi).capture(path), index=index)


def part(name, verdict, score, label="crack", boxes=(BOX,), classes=("crack", "good", "pit"), roi=None):
    odds, regions = dict.fromkeys(classes, 1 / len(classes)), []
    for x0, y0, x1, y1 in boxes if verdict != "ok" else ():
        mask = np.ones((y1 - y0, x1 - x0), bool)
        regions.append(Region((x0, y0, x1, y1), label, 1, odds, 0, verdict, area=1, length=1, width=1, mask=mask))
    label = "good" if verdict == "ok" else label
    figures = {"score": score, "normal_class": "good", "outlines_defects": True}
    return Classified(frame(name, roi=roi), label, 1, odds, 0, verdict, regions, {}, **figures)


def pool(picture, width, **camera):
    corners = np.array([[20, 10], [120, 10], [120, 10 + (width or 0)], [20, 10 + (width or 0)]], np.float32)
    outline, reason = (corners, None) if width else (None, "No pool is seen.")
    return Pool(picture, 0.9, outline, reason, np.zeros((4, 4)), picture.whole, JobOptions(direction=0, **camera))


def report(results, out="out", **options):
    write_report(results, Path(out), [result.source for result in results if result.source], **options)


def names(page, where="#gallery"):
    return page.locator(f"{where} .card > span:last-of-type").all_inner_texts()


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def on_screen(page, x, y):
    script = (
        "(pane, [x, y]) => { const p = new DOMPoint(x, y).matrixTransform(pane.getScreenCTM()); return [p.x, p.y] }"
    )
    return page.locator("#panes svg").first.evaluate(script, [x, y])


def saved(page):
    """Saves the corrections, and returns them as `fit` reads them, by file name."""
    press(page, "Escape")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save corrections").click()
    download.value.save_as("downloads/corrections.xml")
    return {record.path.name: record for record in read_labelled(Path("downloads/corrections.xml"))}


def boxes(record):
    return [(shape.name, shape.box) for shape in record.shapes]


def a_day():
    return [
        part("a.png", "ok", 0.1),
        part("b.png", "review", 0.6, "pit"),
        part("c.png", "defect", 0.7),
        part("d.png", "defect", 0.9, "pit", [BOX, (100, 60, 120, 90)]),
        part("e.png", "ok", 0.3),
    ]


def test_counts_order_and_filters_in_a_folder_that_was_zipped(show):
    report(a_day())
    with zipfile.ZipFile(shutil.make_archive("sent", "zip", "out")) as archive:
        archive.extractall("another computer")
    shutil.rmtree("out")
    shutil.rmtree("in")
    page = show("another computer")
    tiles = [text.split() for text in page.locator("#counts button").all_inner_texts()]
    assert tiles == [["2", "✕", "defect"], ["1", "?", "review"], ["2", "✓", "ok"], ["5", "in", "all"]]
    assert names(page) == ["d.png", "c.png", "b.png", "e.png", "a.png"]
    assert page.locator(".card .badge").all_inner_texts() == ["✕ defect"] * 2 + ["? review"] + ["✓ ok"] * 2
    page.locator("#counts .defect").click()
    assert names(page) == ["d.png", "c.png"]
    page.select_option("#by-class", "pit")
    assert names(page) == ["d.png"]
    page.select_option("#by-verdict", "all")
    page.select_option("#order", "input")
    assert names(page) == ["b.png", "d.png"]

    page.locator(".card").last.click()
    expect(page.locator("#panes .marking:visible")).to_have_count(2)
    press(page, "h")
    expect(page.locator("#panes .marking:visible")).to_have_count(0)
    point, far = on_screen(page, 110, 75), on_screen(page, 120, 75)
    page.mouse.move(*point)
    page.mouse.wheel(0, -100)
    page.wait_for_function("viewer.zoom > 1")
    assert on_screen(page, 110, 75) == pytest.approx(point, abs=1.5)
    assert on_screen(page, 120, 75)[0] > far[0] + 10
    press(page, "ArrowLeft")
    expect(page.locator("#viewer-name")).to_have_text("b.png")


def test_corrections_by_keyboard_survive_a_reload_and_are_read_back(show):
    report([*a_day(), part("f.png", "ok", 0.0, roi=(40, 20, 160, 120)), part("g.png", "ok", 0.0)])
    page = show()
    page.locator(".card").first.click()
    press(page, "ArrowDown f Enter")  # d: the first of its findings is a false alarm
    press(page, "2 Enter")  # c: another class
    press(page, "g")  # b: good
    press(page, "b Shift+ArrowRight Shift+ArrowRight ArrowUp Enter n")  # e: a missed defect, of a new class
    page.keyboard.type("big dent\n")
    press(page, "Enter Enter b")  # a: confirmed
    page.mouse.move(*on_screen(page, 60, 50))  # f: a box by mouse, inside a roi
    page.mouse.down()
    page.mouse.move(*on_screen(page, 90, 70), steps=2)
    page.mouse.up()
    press(page, "1 Enter 1 u")  # g: undone
    page.reload()
    expect(page.locator("#corrected")).to_have_text("6 images checked, not yet saved")
    assert page.locator(".card .done").all_inner_texts()[:4] == ["✎ pit", "✎ pit", "✎ good", "✎ big dent"]

    read = saved(page)
    expect(page.locator("#corrected")).to_have_text("6 images checked, saved")
    labels = {"a.png": "good", "b.png": "good", "c.png": "pit", "d.png": "pit", "e.png": "big dent", "f.png": "crack"}
    assert {name: record.label for name, record in read.items()} == labels
    assert boxes(read["a.png"]) == boxes(read["b.png"]) == []
    assert boxes(read["c.png"]) == [("pit", BOX)]
    assert boxes(read["d.png"]) == [("pit", (100, 60, 120, 90))]
    assert boxes(read["f.png"]) == [("crack", (60, 50, 90, 70))]
    [(_, (x0, y0, x1, y1))] = boxes(read["e.png"])
    assert x1 - x0 > y1 - y0
    assert y0 + y1 < 120


def test_the_closest_calls_come_before_the_worst_images(show):
    verdicts = ["ok"] * 12 + ["review", "defect"] * 6
    report([part(f"{number}.png", verdict, number / 25) for number, verdict in enumerate(verdicts)])
    page = show()
    assert set(names(page, "#close-calls")) == {f"{number}.png" for number in range(7, 17)}
    assert names(page)[0] == "23.png"
    page.locator(".card").first.click()
    press(page, "g g Escape")
    expect(page.locator("#close-calls .done")).to_have_count(2)
    assert saved(page).keys() == {"11.png", "12.png"}


def test_names_stay_text(show):
    name, label = "<img src=x onerror=alert(1)> #%20&划.png", '</script><script>throw 1</script>"=1+1'
    failures = [indzoo.InputError("<b>bad.png</b> is cut off.")]
    report([part(name, "defect", 0.9, label, classes=(label, "good"))], title="<i>x</i>", listed=failures)
    page = show()
    assert names(page) == [name]
    assert page.title() == page.inner_text("h1") == "<i>x</i>"
    assert "<b>bad.png</b>" in page.text_content("#failures")
    page.locator(".card").click()
    assert label in page.inner_text("#about")
    assert label in page.inner_text("#classes")
    press(page, "Enter")
    assert boxes(saved(page)[name]) == [(label, BOX)]


def test_a_tests_page_has_the_wrong_images_the_matrix_and_the_limit(show):
    cases = [
        (part("right.png", "defect", 0.9), "crack"),
        (part("misnamed.png", "defect", 0.8), "pit"),
        (part("rejected.png", "review", 0.6), "good"),
        (part("nearly.png", "ok", 0.4), "crack"),
        (part("escaped.png", "ok", 0.2), "crack"),
        (part("passed.png", "ok", 0.3), "good"),
    ]
    with Page(Path("out"), "test") as written:
        section = written.section()
        section.pass_limit, section.limit_command = 0.5, "store"
        for result, label in cases:
            section.add(result, expected=Expected(label, label == "good"))
    page = show()
    assert names(page, "#wrong") == names(page)[:4] == ["escaped.png", "nearly.png", "rejected.png", "misnamed.png"]
    assert page.locator("#confusion tbody th").all_inner_texts() == ["crack", "good", "pit"]
    assert page.locator("#confusion td").all_inner_texts() == ["1", "2", "", "1", "1", "", "1", "", ""]

    def outcome():
        return page.inner_text("#escapes"), page.inner_text("#rejects")

    assert outcome() == ("2 of 4 (50%)", "1 of 2 (50%)")
    page.locator("#slider").press("Home")
    assert outcome() == ("0 of 4 (0%)", "2 of 2 (100%)")
    page.locator("#slider").click(position={"x": 0.7 * page.locator("#slider").bounding_box()["width"], "y": 10})
    assert outcome() == ("2 of 4 (50%)", "0 of 2 (0%)")
    assert 0.6 < float(page.inner_text("#command").removeprefix("store ")) < 0.8
    page.get_by_title("crack, called good").click()
    assert names(page) == ["escaped.png", "nearly.png"]
    page.locator("#gallery .card").first.click()
    press(page, "Enter")  # it would turn a true crack into a good part
    expect(page.locator("#said")).to_contain_text("disagree")
    assert page.inner_text("#corrected") == "0 images checked"


def test_a_welds_curve_follows_its_film_and_a_frame_can_be_outlined(show):
    pixels, widths = np.full((100, 140), 2000, np.uint16), [40] * 4 + [70] * 3 + [None] + [40] * 2
    frames = [Frame(pixels + n, 4095, Path("weld.mp4"), n, n / 10, (8, 4), rate=10) for n in range(10)]
    report([pool(frame, width, width_limits=(30, 50)) for frame, width in zip(frames, widths, strict=True)])
    page = show()
    words = page.inner_text("#curves p")
    assert all(text in words for text in ("mean 50,", "3 frames outside the limits", "1 frame not measured"))
    assert page.locator("#curves .note").all_text_contents() == ["limit 30 px", "limit 50 px"]
    page.wait_for_function("film.readyState > 0 && film.videoWidth == 140")
    dot = page.locator("#curves .dot").nth(5).bounding_box()
    page.mouse.click(dot["x"], dot["y"])
    assert page.evaluate("film.currentTime") == pytest.approx(0.55, abs=0.04)
    assert names(page) == [f"weld.mp4, frame {number}" for number in (4, 7, 0, 8)]

    page.locator(".card").first.click()
    assert "70 px: too large (limit 50)" in page.inner_text("#about")
    press(page, "g Enter")  # there is no outline to confirm
    expect(page.locator("#said")).to_contain_text("no answer")
    press(page, "b")
    for corner in (30, 20), (100, 20), (100, 60):
        page.mouse.click(*on_screen(page, *corner))
    press(page, "Enter Enter Enter")
    saved(page)
    data = indzoo.PoolDataModule("downloads/corrections.xml", roi=(8, 4, 148, 104))
    data.setup()
    confirmed, empty, drawn = data.splits["train"]
    assert [frame.mask().sum() for frame in (confirmed, empty, drawn)] == pytest.approx(
        [100 * 40, 0, 70 * 40 / 2], rel=0.04
    )
    assert drawn.image.frame().grey().mean() == pytest.approx(2007 / 4095, abs=1e-4)


def test_a_long_curve_keeps_its_spikes():
    curves = Curves("", True, None)
    for number in range(9001):
        curves.add(number, number, [Reading("width", {7001: 99, 333: 1}.get(number, 50), "px", (10, 60))])
    [curve] = curves.data()["curves"]
    _, _, lows, highs = np.transpose(curve["points"])
    assert len(lows) <= 2000
    assert (lows.min(), highs.max()) == (1, 99)
    assert [(span["start"], span["state"]) for span in curve["spans"]] == [(333, "too small"), (7001, "too large")]


def test_a_tyres_layers_move_in_step_and_a_tablet_can_correct_it(show):
    layers = dict.fromkeys(LAYERS, np.ones((120, 160), np.float32))
    defects = [Defect("carcass", BOX, 0.9, kind="gap")]
    report([Separated(frame("a.png"), layers, defects, [], {}, "defect", "1 defect", "px")])
    page = show(viewport={"width": 768, "height": 1024}, has_touch=True, is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 768
    page.locator(".card").tap()
    assert page.locator("figcaption").all_inner_texts() == ["input", *LAYERS]
    assert page.inner_text("#about button b") == "1 gap in carcass"
    assert "gap" in page.text_content("#by-class")

    def views():
        return {pane.get_attribute("viewBox") for pane in page.locator("#panes svg").all()}

    def swipe(*fingers):
        touch = page.context.new_cdp_session(page)
        for kind, step in ("touchStart", 0), ("touchMove", 1), ("touchEnd", None):
            points = [] if step is None else [dict(zip("xy", finger[step], strict=True)) for finger in fingers]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    [whole] = views()
    swipe([on_screen(page, 70, 60), on_screen(page, 40, 60)], [on_screen(page, 90, 60), on_screen(page, 120, 60)])
    [near] = views()
    assert float(near.split()[2]) < float(whole.split()[2]) / 2
    for name in ("Fit", "False alarm", "Draw a box"):
        page.get_by_role("button", name=name).tap()
    swipe([on_screen(page, 100, 50), on_screen(page, 140, 80)])
    page.locator("#classes").get_by_text("belt_rising").tap()
    assert boxes(saved(page)["a.png"]) == [("false_alarm", BOX), ("belt_rising", (100, 50, 140, 80))]
    data = indzoo.BeltDataModule("downloads/corrections.xml")
    data.setup()
    assert [(mark.is_defect, mark.layers) for mark in data.splits["train"][0].marks] == [
        (False, ("carcass", "belt_rising", "belt_falling")),
        (True, ("belt_rising",)),
    ]


def test_only_the_rows_in_view_of_ten_thousand_images_are_built(show):
    report(a_day()[:1])
    page, pattern = Path("out/report.html"), re.compile(r'(?<=class="entries">).*?(?=</script>)', re.DOTALL)
    text = page.read_text("utf-8")
    [entry] = json.loads(pattern.search(text)[0])
    many = json.dumps([entry | {"name": f"{number}.png", "rank": number} for number in range(10_000)])
    page.write_text(pattern.sub(lambda _: many, text), "utf-8")
    page = show()
    assert names(page)[0] == "9999.png"
    assert len(names(page)) < 80
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.get_by_title("0.png", exact=True).click()
    assert len(names(page)) < 80
    assert page.inner_text("#viewer-place") == "10000 of 10000"


def test_a_stopped_run_says_so_and_an_earlier_page_keeps_its_pictures(show):
    def stopped():
        yield part("later.png", "ok", 0.1)
        raise KeyboardInterrupt

    report(a_day())
    before = {path: path.read_bytes() for path in Path("out/report-pictures").glob("*.jpg")}
    with pytest.raises(KeyboardInterrupt):
        write_report(stopped(), Path("out"), [])
    page, earlier = show(), show(name="report-earlier.html")
    assert page.is_visible("#stopped")
    assert names(page) == ["later.png"]
    assert not earlier.is_visible("#stopped")
    assert len(names(earlier)) == len(before) == 5
    assert before == {path: path.read_bytes() for path in before}
    assert {path.parent.name for path in find_files(Path())} == {"in"}


@pytest.mark.parametrize("name", WITH_WEAR)
def test_predict_and_test_write_a_page_for_every_model(show, name):
    write_image(Path("in/a.png"), example(name))
    run(["predict", name, "in", "--out", "out"])
    model = indzoo.load(name, classes=[*DEFECTS, *"abc"]) if name.startswith("sheet") else shipped(name)
    data = small_data(model)
    scores = indzoo.test(model, data, "tested", enable_progress_bar=False)
    for folder, images, figures in ("out", 1, 0), ("tested", len(data.test_examples()), len(scores)):
        page = show(folder)
        assert len(names(page)) == images
        assert page.locator("#scores dt").count() == figures
        page.locator("#gallery .card").first.click()
        expect(page.locator("#panes image").first).to_be_visible()
        if name.startswith("tool-sr"):
            assert page.locator("figcaption").all_inner_texts()[:2] == ["input", "sharpened x3"]


def test_an_outline_encloses_its_masks_pixels():
    mask = np.zeros((9, 12), bool)
    mask[2:5, 3:12] = mask[7, 0] = True
    marking = Marking.of_mask("crack", mask, (100, 200))
    assert marking.box == (100, 202, 112, 208)
    assert sorted((*outline.min(0), *outline.max(0)) for outline in marking.outlines) == [
        (100, 207, 101, 208),
        (103, 202, 112, 205),
    ]
