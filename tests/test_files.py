"""Finding users' files, and writing ours beside them."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from plain_results import Brightness, column, predict, results

from indzoo import InputError, read_image
from indzoo.io.files import find_files, mark_as_output
from indzoo.io.sources import list_files
from indzoo.results.report import write_report


def put(*names, grey=9):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), grey).save(name)


def found(folder):
    return [path.relative_to(folder).as_posix() for path in find_files(Path(folder))]


def test_folders_globs_and_clutter():
    root = Path(".hidden/données [1]")
    wanted = ["frame2.JPG", "frame10.Tif", "sub/刀具 (1).png"]
    for name in [*wanted, "Thumbs.db", "._a.png", ".ipynb_checkpoints/a.png", "README.md", "LICENSE"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert list_files(root) == list_files(f"{root}/**/*") == [root / name for name in wanted]
    assert list_files(f"{root}/*/*.png") == [root / wanted[2]]


def test_a_format_is_read_or_listed_as_a_failure():
    put("in/a.png", "in/b.jp2", "in/c.gif", "in/d.jpg")
    Path("in/e.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    Image.new("L", (8, 8)).save("in/d.nef", "TIFF")  # a raw photo starts as the TIFF of its preview
    failures = predict("in", "out")
    assert len(column("out/results.csv", "source")) == 4
    assert len(failures) == 2
    assert all("a format that indzoo doesn't read" in failure for failure in failures)
    assert found("in") == ["a.png", "b.jp2", "c.gif", "d.jpg", "e.HEIC"]


@pytest.mark.parametrize("source", ["in", "in/**/*.png", "in/*/a.png"])
def test_a_locked_folder_is_a_failure(monkeypatch, source):
    put("in/day1/a.png", "in/day2/a.png", "in/day3/a.png")
    scandir = os.scandir

    def guarded(path):  # permissions don't hold for root, nor on Windows
        if Path(path).name == "day2":
            raise PermissionError(13, "Permission denied", os.fspath(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    [failure] = predict(source, "out")
    assert "day2 is a folder that can't be opened" in failure
    assert column("out/results.csv", "picture") == ["day1/a_outline.png", "day3/a_outline.png"]
    with pytest.raises(InputError, match="day2"):
        find_files(Path("in"))


def test_long_names_get_distinct_shorter_outputs():
    put(f"in/{'划' * 82}1.png", f"in/{'划' * 82}2.png")
    assert predict("in", "out") == []
    assert len({Path("out", name).stat().st_ino for name in column("out/results.csv", "picture")}) == 2


def test_a_picture_that_cannot_be_written_costs_nothing_else(monkeypatch):
    put("in/a.png", "in/b.png", "in/c/d.png", "in/e.png")
    Path("out").mkdir()
    Path("out/c").write_text("in the way")
    pictures = Brightness.pictures
    monkeypatch.setattr(Brightness, "pictures", lambda self: np.empty(2**59) if self.index == 1 else pictures(self))
    with pytest.raises(InputError, match=r"(?s)b\.png.*memory.*d\.png"):
        write_report(results("in"), Path("out"), list_files("in"))
    assert column("out/results.csv", "picture") == ["a_outline.png", "", "", "e_outline.png"]


def test_our_outputs_are_skipped_unless_they_are_asked_for():
    put("data/good/a.png", "data/scratch/b.png")
    predict("data", "data/out")
    next(results("data")).save("data/saved")
    mark_as_output(Path("data/line.run"))
    put("data/line.run/samples.png")
    assert found("data") == ["good/a.png", "scratch/b.png"]
    assert find_files(Path("data"), {".csv"}) == []
    assert list_files("data") == list_files("data/**/*.png") == find_files(Path("data"))
    assert len(found("data/out")) == len(list_files("data/out/*/*")) == 4
    assert found("data/line.run") == ["samples.png"]


def test_a_users_pictures_are_never_hidden():
    put("data/a.png", "data/good/b.png")
    next(results("data")).save("data")
    next(results("data")).save("data/named.png")
    mark_as_output(Path("data/good"))
    assert found("data") == ["a.png", "good/b.png"]
    for _ in range(2):
        predict("data", "data/good")
        assert len(column("data/good/results.csv", "source")) == 2
    predict("data/a.png", "data/out")
    put("data/out/later.png")
    Image.effect_noise((8, 8), 50).save("data/out/a_mask.png")  # the user corrects our mask
    assert found("data") == ["a.png", "good/b.png", "out/a_mask.png", "out/later.png"]
    assert found("data/out") == ["a_mask.png", "later.png"]


def test_a_users_table_is_found_whatever_its_name():
    put("data/a.png")
    predict("data", "data/out")
    Path("data/out/results.csv").replace("data/out/results-earlier.csv")
    Path("data/out/results.csv").write_text("file,label\n")
    assert find_files(Path("data"), {".csv"}) == [Path("data/out/results.csv")]


def test_a_table_that_is_open_in_excel_gets_its_cause(monkeypatch):
    put("in/a.png")
    predict("in", "out")
    before, replace = found("out"), Path.replace

    def as_on_windows(path, target):
        if path.name == "results.csv":
            raise PermissionError(13, "The process cannot access the file", str(path))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(InputError, match=r"results\.csv is open in another program, such as Excel"):
        predict("in", "out")
    assert [path.name for path in Path("out").glob("*.csv")] == ["results.csv"]
    assert found("out") == before


def test_results_do_not_go_into_the_source_itself():
    put("in/a.png")
    with pytest.raises(InputError, match="folder of their own"):
        predict("in", "in")


def test_runs_at_once_into_one_folder_lose_nothing():
    for run in range(4):
        put(*(f"in{run}/{n}.png" for n in range(10)), grey=run)
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(lambda run: predict(f"in{run}", "out"), range(4)))
    greys = [{read_image(f"out/{name}").max() for name in column(t, "picture")} for t in Path("out").glob("*.csv")]
    assert sorted(map(tuple, greys)) == [(0,), (1,), (2,), (3,)]
    assert len(found("out")) == 80


def test_the_home_folder_is_expanded_once(monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path("home").absolute()))
    put("home/in/a.png")
    assert predict("~/in/*.png", "~/out") == []
    assert read_image("~/in/a.png").shape == (8, 8)
    next(results(["~/in/a.png"])).save("~/saved")
    assert len(found("home/out")) == len(find_files(Path("~/saved"))) == 2
    assert not Path("~").exists()
    put("work/~/in/a.png", "work/~draft.png", grey=77)
    monkeypatch.chdir("work")
    assert [result.frame.pixels.max() for result in results(".")] == [77, 77]
