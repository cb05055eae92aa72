from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from zoo import SMALL_MODELS, trainer

import indzoo
from indzoo.data.splits import assign_splits, guessed_sources


def write(names):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(name, np.random.default_rng(seed).integers(0, 255, (36, 36), np.uint8))


def splits(**options):
    data = indzoo.ToolDataModule(".", **options)
    data.setup("fit")
    return [[str(example.image.path) for example in examples] for examples in data.splits.values()]


@pytest.mark.parametrize("seed", range(20))
def test_sources_stay_whole_and_every_stratum_trains(seed):
    rng = np.random.default_rng(seed)
    sources, strata = rng.integers(0, rng.integers(1, 40), 80).astype(str), rng.geometric(0.5, 80).astype(str)
    assigned = assign_splits(sources, strata, ["val", "test"], 2, seed)
    assert len(set(zip(sources, assigned, strict=True))) == len(set(sources))
    assert {stratum for stratum, split in zip(strata, assigned, strict=True) if split == "train"} == set(strata)


@pytest.mark.parametrize(
    ("pattern", "options"),
    [("T{}/{}.png", {}), ("T{}_{}.png", {}), ("T{}_rot{}.png", {}), ("T{}R{}B.png", {"group": r"T\d+"})],
)
def test_a_tool_never_lands_on_two_sides(pattern, options):
    write([pattern.format(tool, shot) for tool in range(8) for shot in range(3)])
    tools = [{name[:2] for name in split} for split in splits(**options)]
    assert all(tools)
    assert sum(map(len, tools)) == 8


@pytest.mark.parametrize("seed", range(3))
def test_identical_images_stay_together(seed):
    write([f"{letter}.png" for letter in "abcdef"])
    for path in list(Path().iterdir()):
        cv2.imwrite(f"{path.stem}x.bmp", cv2.imread(str(path)))
    assert all(len(split) == 2 * len({name[0] for name in split}) > 0 for split in splits(seed=seed))


def test_the_users_split_folders_are_respected():
    write(["Train/a.png", "Train/b.png", "valid/c.png", "test/d.png"])
    assert splits() == [["Train/a.png", "Train/b.png"], ["valid/c.png"], ["test/d.png"]]


def test_a_test_never_scores_training_images():
    write(["a.png"])
    model = SMALL_MODELS["tool-sr"]()
    assert trainer().test(model, indzoo.ToolDataModule("."), verbose=False)[0]
    trainer(max_steps=1).fit(model, indzoo.ToolDataModule(".", patch=8))
    with pytest.raises(indzoo.InputError, match="nothing to test on"):
        trainer().test(model, indzoo.ToolDataModule("."))


def test_the_users_split_folders_further_down_are_respected():
    write(["day1/train/a.png", "day1/val/b.png", "day1/test/c.png"])
    assert splits() == [["day1/train/a.png"], ["day1/val/b.png"], ["day1/test/c.png"]]


@pytest.mark.parametrize("seed", range(1, 4))
def test_another_seed_does_not_bring_training_images_into_a_test(seed):
    write(["a.png", "b.png", "c.png"])
    model = SMALL_MODELS["tool-sr"]()
    first = indzoo.ToolDataModule(".", patch=8)
    second = indzoo.ToolDataModule(".", seed=seed)
    trainer(max_steps=1).fit(model, first)
    trainer().test(model, second, verbose=False)
    assert [e.image.path for e in second.test_examples()] == [e.image.path for e in first.splits["val"]]


def test_spawned_workers_draw_what_the_main_process_would():
    data = indzoo.SheetDataModule.simulated(2, batch_size=2, epoch_samples=4)  # the one that uses albumentations most
    data.setup("fit")
    expected = [images for images, _ in data.train_dataloader()]
    data.num_workers = 2
    loader = data.train_dataloader()
    loader.multiprocessing_context = "spawn"
    torch.testing.assert_close([images for images, _ in loader], expected)
    assert not torch.equal(*expected)


def split_of_kind(kind, names):
    write(names)
    for name in names if kind is indzoo.PoolDataModule else ():
        cv2.imwrite(name.replace(".png", "_mask.png"), np.zeros((36, 36), np.uint8))
    data = kind(".")
    data.setup("fit")
    return data, [[example.image.path.as_posix() for example in examples] for examples in data.splits.values()]


@pytest.mark.parametrize("kind", [indzoo.PoolDataModule, indzoo.ToolDataModule, indzoo.BeltDataModule])
@pytest.mark.parametrize("pattern", ["w{}/{}.png", "w{}_{:04}.png"])
@pytest.mark.parametrize("welds", [2, 4])
@pytest.mark.parametrize("stray", [[], ["ruler.png"]])
def test_whole_sources_are_held_out_however_few(kind, pattern, welds, stray):
    _, parts = split_of_kind(kind, [pattern.format(weld, n) for weld in range(welds) for n in range(6)] + stray)
    assert set(stray) <= set(parts[0])
    sources = [{name[:2] for name in part if name not in stray} for part in parts]
    assert list(map(len, sources)) == {2: [1, 1, 0], 4: [2, 1, 1]}[welds]


@pytest.mark.parametrize(
    "pattern",
    [
        "w{0} ({1})",
        "w{0}_{1:04}_raw",
        "w{0}_frame{1}_cam1",
        "w{0}_{1}ms",
        "{1:04}_w{0}",
        "w{0}_20270102_10{2}{1:02}.{1}7",
    ],
)
def test_the_frame_number_may_stand_anywhere(pattern):
    welds, names = zip(*((w, pattern.format(w, n, w + n // 20)) for w in range(4) for n in range(30)), strict=True)
    sources = guessed_sources(names, [""] * 120, [""] * 120, are_frames=True)
    assert len(set(sources)) == len(set(zip(sources, welds, strict=True))) == 4


def test_shared_coils_leave_every_class_something_to_train_on():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        pairs = [(str(coil), kind) for kind in "abcde" for coil in rng.choice(6, rng.integers(1, 4), False)] * 8
        sources, strata = zip(*pairs, strict=True)
        assigned = assign_splits(sources, strata, ["val", "test"], 8, seed)
        assert {kind for kind, split in zip(strata, assigned, strict=True) if split == "train"} == set("abcde")


def test_what_was_learnt_before_neither_validates_nor_is_scored(capsys):
    model = SMALL_MODELS["tool-sr"]()
    write([f"T{tool}_{shot}.png" for tool in range(3) for shot in range(2)])
    first = indzoo.ToolDataModule(".", patch=8)
    trainer(max_steps=1).fit(model, first)
    learnt = {example.image.path.name[:2] for example in first.splits["train"]}
    for seed in range(1, 4):
        again = indzoo.ToolDataModule(".", patch=8, seed=seed)
        trainer(limit_train_batches=0).fit(model, again)
        assert {example.image.path.name[:2] for example in again.splits["train"]} == learnt
    for seed, name in enumerate([f"{min(learnt)}_7.png", "T8_1.png"], 50):
        cv2.imwrite(name, np.random.default_rng(seed).integers(0, 255, (36, 36), np.uint8))
    indzoo.test(model, ".")
    assert "1 image from 1 source: those that are new to the model, less 1 from sources" in capsys.readouterr().out


@pytest.mark.parametrize("stray", [[], ["ruler.png"]])
def test_frames_of_one_weld_are_not_split_and_that_is_said(stray):
    data, parts = split_of_kind(indzoo.PoolDataModule, [f"weld_{number}.png" for number in range(30)] + stray)
    assert parts[1:] == [[], []]
    assert "too few images or sources" in data.summary("fit")


def test_a_stray_picture_leaves_numbered_photos_as_they_were():
    _, parts = split_of_kind(
        indzoo.ToolDataModule, [f"photos/IMG_{number}.png" for number in range(20)] + ["ruler.png"]
    )
    assert list(map(len, parts)) == [15, 3, 3]
    assert "ruler.png" in parts[0]


def test_a_coil_stays_whole_across_classes():
    names = [f"{kind}/coil{coil}/{number}.png" for kind in ("dent", "rust") for coil in range(3) for number in range(4)]
    data, parts = split_of_kind(indzoo.SheetDataModule, names)
    assert [len({name.split("/")[1] for name in part}) for part in parts] == [2, 1, 0]
    assert data.classes == ["dent", "rust"]


def test_copies_of_training_images_are_left_out_of_scores_and_counted(capsys):
    write(["train/a.png", "train/b.png", "val/c.png", "test/d.png"])
    for copy in ("val/copy.bmp", "test/copy.bmp"):
        cv2.imwrite(copy, cv2.imread("train/a.png"))
    cv2.imwrite("test/a_flip.png", cv2.imread("train/a.png")[::-1])
    model, data = SMALL_MODELS["tool-sr"](), indzoo.ToolDataModule(".", patch=8)
    trainer(max_steps=1).fit(model, data)
    assert len(data.splits["val"]) == 1
    assert "left out of validation: 1" in capsys.readouterr().out
    scores = indzoo.test(model, ".")
    assert "Scoring 1 image from 1 source: the test folder, less 2 images" in capsys.readouterr().out
    Path("test/copy.bmp").rename("copy")
    assert indzoo.test(model, ".") == scores
    Path("copy").replace("test/d.png")
    with pytest.raises(indzoo.InputError, match="only copies"):
        indzoo.test(model, ".")
