from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
import timm
import torch
from lightning.pytorch.loggers import CSVLogger
from zoo import shipped, trainer

import indzoo
from indzoo.data.sheet.transforms import augment_crop
from indzoo.images import to_bytes
from indzoo.models.sheet_defect_net.classifier_calibration import best_temperature
from indzoo.networks.folding import fold_batch_norms
from indzoo.networks.inception_se import SqueezeExcite
from indzoo.networks.mode import evaluating
from indzoo.simulate.sheet import DEFECTS, draw_sheet


def write(counts, root="data", seed=0):
    rng = np.random.default_rng(seed)
    for (name, kind), count in counts.items():
        Path(root, name).mkdir(parents=True)
        for number in range(count):
            cv2.imwrite(f"{root}/{name}/{number}.png", draw_sheet(rng, kind))


@pytest.fixture(scope="module")
def line():
    """Three defects and good sheet, learnt from seven images each. It has never seen a dent."""
    data = indzoo.SheetDataModule.simulated(7, good=True, epoch_samples=960)
    data.use_splits({split: [e for e in examples if e.label != "dent"] for split, examples in data.splits.items()})
    model = indzoo.load("sheet-defect-net")
    trainer(max_epochs=2).fit(model, data)
    return model.eval()


def test_verdicts_on_a_new_line(line):
    rng = np.random.default_rng(1)
    results = {kind: list(line.stream([draw_sheet(rng, kind) for _ in range(20)])) for kind in (*DEFECTS, None)}
    assert np.mean([r.label == (kind or "good") for kind in results if kind != "dent" for r in results[kind]]) > 0.9
    assert np.mean([r.verdict == "ok" for r in results[None]]) > 0.7
    assert not any(r.verdict == "ok" for kind in DEFECTS[1:] for r in results[kind])
    assert np.mean([r.verdict == "review" for r in results["dent"]]) > 0.7
    assert all(sum(r.probabilities.values()) == pytest.approx(1) for of_class in results.values() for r in of_class)


def large_frame_with_a_small_defect():
    rng = np.random.default_rng(3)
    patch = draw_sheet(rng, "exposed_base").astype(np.float32) / 255
    frame = draw_sheet(rng, None, 900)[:700] / 255
    frame[400:528, 600:728] += (patch - np.median(patch)) * (np.abs(patch - np.median(patch)) > 0.1)
    return frame


def test_a_small_defect_in_a_large_frame_is_found_and_placed(line):
    frame = large_frame_with_a_small_defect()
    result = line.predict(to_bytes(frame), roi=(100, 50, 900, 700))
    assert (result.verdict, result.label) == ("defect", "exposed_base")
    x0, y0, x1, y1 = result.regions[0].box
    assert 600 <= x0 < x1 <= 728 and 400 <= y0 < y1 <= 528
    row, column = np.unravel_index(result.heatmap.argmax(), result.heatmap.shape)
    assert 400 <= row + 50 < 528 and 600 <= column + 100 < 728


@pytest.mark.parametrize("name", ["sheet-defect-net", "sheet-defect-net-paper"])
def test_what_is_no_defect_is_never_a_confident_one(name):
    rng = np.random.default_rng(0)
    images = [np.full((128, 128), level, np.uint8) for level in (0, 128, 255)]
    images += [draw_sheet(rng, None, size) for size in (128, 128, 128, 400)]
    images += [skimage.data.astronaut(), skimage.data.camera(), skimage.data.coins()[::2, ::2], rng.random((128, 128))]
    for result in shipped(name).stream(images):
        assert result.unfamiliar and result.verdict == "review" and result.confidence < 0.5, result


def test_few_and_unequal_classes_keep_their_names():
    write({("划痕", "scratch"): 20, ("=1+1", "dent"): 2, ("base", "exposed_base"): 1}, "data/train")
    write({("划痕", "scratch"): 3}, "data/test", seed=1)
    write({(".ipynb_checkpoints", None): 1}, "data/train")
    data = indzoo.SheetDataModule("data", epoch_samples=64)
    indzoo.fit(indzoo.load("sheet-defect-net"), data, "a.safetensors", max_epochs=1, accelerator="cpu")
    model = indzoo.load("a.safetensors")
    assert model.classes == ["=1+1", "base", "划痕"] and "scores" not in model.card
    scores = trainer(logger=CSVLogger("logs")).test(model, indzoo.SheetDataModule("data"), verbose=False)[0]
    assert scores["test_accuracy"] == scores["test_recall/划痕"] == 1
    assert list(Path("logs").rglob("confusion.png"))
    with pytest.raises(indzoo.InputError, match="划痕"):
        trainer().test(shipped("sheet-defect-net"), indzoo.SheetDataModule("data"))


def test_colour_is_used_when_the_photos_have_it():
    rng = np.random.default_rng(0)
    tints = {"rust": (1, 0.6, 0.4), "paint": (0.4, 0.85, 0.7)}  # equally bright
    for name, tint in tints.items():
        Path(name).mkdir()
        for number in range(4):
            cv2.imwrite(f"{name}/{number}.png", np.uint8(draw_sheet(rng, "dent")[..., None] * tint[::-1]))
    model = indzoo.load("sheet-defect-net")
    trainer(max_steps=1).fit(model, indzoo.SheetDataModule("."))
    dent = draw_sheet(rng, "dent")[..., None]
    assert [model.predict(np.uint8(dent * tint)).label for tint in tints.values()] == list(tints)


def test_a_table_gives_the_classes():
    write({("a", None): 1, ("b", None): 1}, ".")
    Path("t.csv").write_text("file,label\na/0.png,划痕\nb/0.png,dent\n", "utf-8")
    data = indzoo.SheetDataModule("t.csv")
    data.setup("fit")
    assert data.classes == ["dent", "划痕"]


def test_the_papers_switches():
    def count(kind, **switches):
        return sum(isinstance(module, kind) for module in indzoo.SheetDefectNet(width=8, **switches).modules())

    assert (count(SqueezeExcite), count(SqueezeExcite, se=False)) == (3, 0)
    assert count(torch.nn.LeakyReLU) > count(torch.nn.LeakyReLU, activation="relu") == 0


@pytest.mark.parametrize("backbone", ["resnet18", "mobilenetv3_small_100", "efficientnet_b0"])
def test_other_backbones_and_folding(backbone):
    network, images = timm.create_model(backbone, features_only=True), torch.rand(4, 3, 64, 64)
    with torch.no_grad():
        network(images)  # moves the batch norms' statistics off their defaults
        before = network.eval()(images)
        fold_batch_norms(network, images)
        torch.testing.assert_close(network(images), before, atol=1e-4, rtol=1e-3)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())
    assert indzoo.FastSheetDefectNet(backbone=backbone, pretrained=False)(images).shape == (4, 4)


def test_the_temperature_undoes_overconfidence():
    logits = torch.randn(4000, 4) * 2
    assert best_temperature(logits * 5, torch.multinomial(logits.softmax(1), 1)[:, 0]) == pytest.approx(5, rel=0.1)


def test_a_large_good_sheet_passes(line):
    rng = np.random.default_rng(0)
    assert [line.predict(draw_sheet(rng, None, 600)).verdict for _ in range(3)] == ["ok"] * 3


def test_a_large_test_frame_is_scored_in_windows(line):
    frame = large_frame_with_a_small_defect()
    assert line.predict(cv2.resize(to_bytes(frame), (128, 128), interpolation=cv2.INTER_AREA)).label != "exposed_base"
    Path("data/test/exposed_base").mkdir(parents=True)
    cv2.imwrite("data/test/exposed_base/a.png", to_bytes(frame))
    assert trainer().test(line, indzoo.SheetDataModule("data"), verbose=False)[0]["test_accuracy"] == 1


def test_overlapping_predictions_leave_the_batch_norms_alone():
    model = indzoo.SheetDefectNet(size=32, width=8, blocks=1).train()
    first, second = model.inferring(), evaluating(model)  # as two threads would enter and leave them
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert not any(module.training for module in model.modules())
    second.__exit__(None, None, None)
    assert all(module.training for module in model.modules())


def test_a_model_loaded_in_inference_mode_gives_a_heat_map():
    with torch.inference_mode():
        assert indzoo.load("sheet-defect-net").predict(draw_sheet(np.random.default_rng(0), "dent")).heatmap.max() == 1


def test_a_plain_loader_with_other_classes_sets_the_size_and_colour_first():
    rng = np.random.default_rng(0)
    tints = torch.tensor([(1, 0.6, 0.4), (0.4, 0.85, 0.7)]).view(2, 3, 1, 1)  # equally bright
    labels = torch.arange(12) % 2
    images = torch.from_numpy(np.stack([draw_sheet(rng, "dent", 160) for _ in labels]))[:, None] / 255 * tints[labels]
    model = indzoo.load("sheet-defect-net", classes=["rust", "paint"])
    trainer().fit(model, torch.utils.data.DataLoader(list(zip(images, labels, strict=True)), 6))
    assert (model.pipeline().side, model.hparams["colour"]) == (160, True)
    assert [(r.label, r.unfamiliar) for r in model.stream(images[:2])] == [("rust", False), ("paint", False)]


@pytest.mark.parametrize(("quarter_turns", "places"), [(True, 8), (False, 4)])
def test_crops_are_turned_only_if_their_class_allows_it(quarter_turns, places):
    crop, rng = np.full((16, 16, 1), 0.2, np.float32), np.random.default_rng(0)
    crop[2, 5] = 0.6
    views = [augment_crop(crop, rng, quarter_turns) for _ in range(200)]
    assert len({int(view.argmax()) for view in views}) == places
    assert all(view.dtype == np.float32 and view.shape == crop.shape and 0 <= view.min() < 1 for view in views)
