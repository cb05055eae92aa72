"""Training as a Lightning user does it, in a notebook."""

import copy
import random
from pathlib import Path

import cv2
import numpy as np
import pytest
import timm
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from zoo import FAST_NAMES, SMALL_MODELS, WITH_WEAR, example, numbers, plain_loader, plain_tensors, small_data, trainer

import indzoo
from indzoo.data.tool.transforms import DEGRADATIONS
from indzoo.images import to_bytes
from indzoo.networks import device
from indzoo.networks.device import choose_device
from indzoo.simulate.pool import draw_pools
from indzoo.simulate.sheet import DEFECTS
from indzoo.simulate.tool import draw_tool
from indzoo.training import arguments

every_model = pytest.mark.parametrize("name", WITH_WEAR)
QUICK = {"accelerator": "cpu", "precision": "32-true", "enable_progress_bar": False, "logger": False}


def small(name):
    """Returns the smallest form of a model. The shipped classifier is too slow to fit many times."""
    if name == "sheet-defect-net":
        return indzoo.FastSheetDefectNet(size=32, backbone="test_efficientnet", pretrained=False)
    return SMALL_MODELS[name]()


def tools(count=4, size=48):
    Path("tools").mkdir()
    for number in range(count):
        cv2.imwrite(f"tools/{number}.png", draw_tool(np.random.default_rng(number), size))
    return "tools"


@every_model
def test_any_order_of_steps_works_on_one_model(name):
    model = small(name)
    data = small_data(model, epoch_samples=4)
    steps = {
        "fit": lambda: indzoo.fit(model, data, "a.safetensors", max_epochs=1, **QUICK),
        "plain fit": lambda: trainer().fit(model, data),
        "plain loader": lambda: trainer().fit(model, plain_loader(name)),
        "validate": lambda: trainer().validate(model, data, verbose=False),
        "test": lambda: indzoo.test(model, data, **QUICK),
        "predict": lambda: trainer().predict(model, data),
        "save": lambda: copy.deepcopy(model).save("b.safetensors"),
    }
    if name == "tool-sr":  # the exporter takes seconds
        steps["export"] = lambda: model.export_onnx("a.onnx")
    order = ["fit", *random.Random(name).sample(list(steps), len(steps)), "test", "fit"]
    for step in order:
        steps[step]()
        assert model.found is None
    saved = indzoo.load("a.safetensors")
    assert np.array_equal(numbers(saved.predict(example(name))), numbers(model.predict(example(name))))


class Spoil(Callback):
    """Notes the weights after each epoch, and multiplies them by `factor` in the third."""

    def __init__(self, factor):
        self.factor, self.weights, self.scores = factor, [], []

    def on_train_batch_start(self, run, model, batch, number):
        if run.current_epoch == 2 and number == 0:
            next(model.parameters()).data.mul_(self.factor)

    def on_validation_end(self, run, model):
        self.weights.append(copy.deepcopy(model.state_dict()))
        self.scores.append(float(run.callback_metrics[model.best_epoch_by[0]]))


@pytest.mark.parametrize("name", ["tool-sr", "pool-hed-paper", "sheet-defect-net-paper"])
def test_the_best_epoch_is_kept_when_training_diverges_late(name, capsys):
    model, spoil = small(name), Spoil(float("nan"))
    run = indzoo.fit(model, small_data(model), "a.safetensors", max_epochs=9, callbacks=spoil, **QUICK)
    best = spoil.weights[np.argmax(spoil.scores[:2])]
    torch.testing.assert_close(
        dict(indzoo.load("a.safetensors").named_parameters()), {k: best[k] for k, _ in model.named_parameters()}
    )
    assert run.current_epoch == 3
    assert "diverged in epoch 3" in capsys.readouterr().out


@pytest.mark.parametrize("limit", [{"max_epochs": 3}, {"max_steps": 5}])
def test_the_best_epoch_is_kept_when_the_last_is_worse(limit):
    model, spoil = small("tool-sr"), Spoil(100)
    indzoo.fit(model, small_data(model), "a.safetensors", callbacks=spoil, **limit, **QUICK)
    assert spoil.scores[-1] < max(spoil.scores[:2])
    for kept in (model, indzoo.load("a.safetensors")):
        torch.testing.assert_close(kept.state_dict(), spoil.weights[np.argmax(spoil.scores)], rtol=0, atol=0)


def test_the_last_epoch_is_kept_when_training_diverges_with_nothing_to_validate():
    model, weights = small("belt-cyclegan"), []
    note = LambdaCallback(on_train_epoch_start=lambda *_: weights.append(copy.deepcopy(model.state_dict())))
    options = QUICK | {"callbacks": [note, Spoil(float("nan"))], "limit_val_batches": 0}
    indzoo.fit(model, small_data(model), "a.safetensors", max_epochs=9, **options)
    torch.testing.assert_close(indzoo.load("a.safetensors").state_dict(), weights[2], rtol=0, atol=0)


def test_an_interrupted_cell_resumes_on_the_same_model():
    model, epochs = indzoo.load("tool-sr"), []

    def start(run, _):
        epochs.append(run.current_epoch)
        if epochs == [0, 1]:
            raise MemoryError

    options = QUICK | {"callbacks": LambdaCallback(on_train_epoch_start=start), "patch": 8, "epoch_samples": 2}
    with pytest.raises(MemoryError):
        indzoo.fit(model, tools(), "a.safetensors", max_epochs=3, max_time=600, **options)
    assert model.found is None
    indzoo.fit(model, "tools", "a.safetensors", max_epochs=3, max_time=600, **options)
    assert epochs == [0, 1, 1, 2]


def test_a_depth_that_nobody_gave_is_not_saved():
    tools()
    cv2.imwrite("tools/deep.png", np.full((48, 48), 60_000, np.uint16))
    model = small("tool-sr")
    indzoo.fit(model, "tools", "a.safetensors", max_steps=1, patch=8, **QUICK)
    with pytest.raises(indzoo.InputError, match="bit_depth"):
        model.predict(np.full((48, 48), 3000, np.uint16))


def test_a_resumed_run_with_workers_goes_on_with_the_next_epoch():
    def first_batches(epochs, checkpoint=None):
        model, seen = small("tool-sr"), []
        watch = LambdaCallback(on_train_batch_start=lambda _, __, batch, ___: seen.append(batch[0]))
        callbacks = [watch, ModelCheckpoint(".", "last", enable_version_counter=False)]
        run = trainer(max_epochs=epochs, callbacks=callbacks, enable_checkpointing=True)
        run.fit(model, small_data(model, num_workers=1), ckpt_path=checkpoint)
        return seen

    unbroken, halfway = first_batches(2), first_batches(1)
    torch.testing.assert_close(halfway + first_batches(2, "last.ckpt"), unbroken)


def test_workers_get_the_hard_negatives_also_in_a_resumed_run():
    def crops(epochs, workers, checkpoint=None, mines=True):
        torch.manual_seed(0)
        model, seen = indzoo.ToolWear(learning_rate=0, pretrained=False), []
        data = small_data(model, num_workers=workers, epoch_samples=32, batch_size=16)
        if not mines:
            data.set_hard_negatives = lambda maps: None
        watch = LambdaCallback(on_train_batch_start=lambda _, __, batch, ___: seen.append(batch[0]))
        callbacks = [watch, ModelCheckpoint(".", "last", enable_version_counter=False)]
        run = trainer(max_epochs=epochs, callbacks=callbacks, enable_checkpointing=True, limit_val_batches=0)
        run.fit(model, data, ckpt_path=checkpoint)
        assert run.train_dataloader.num_workers == workers
        return torch.cat(seen)

    expected = crops(2, workers=0)
    assert not torch.equal(crops(2, workers=0, mines=False), expected)
    assert torch.equal(crops(2, workers=1), expected)
    first_epoch = crops(1, workers=1)
    assert torch.equal(torch.cat([first_epoch, crops(2, workers=1, checkpoint="last.ckpt")]), expected)


def test_the_range_of_the_training_frames_sizes_is_saved():
    Path("tools").mkdir()
    for number, size in enumerate([(48, 90), (60, 72)]):
        cv2.imwrite(f"tools/train_{number}.png", np.random.default_rng(number).integers(0, 255, size, np.uint8))
    model = small("tool-sr")
    trainer(max_steps=1).fit(model, small_data(model))
    assert "trained_sizes" not in model.camera
    data = indzoo.ToolDataModule("tools", patch=8, roi=(0, 0, 40, 40), group="train")
    trainer(max_steps=1, logger=CSVLogger("logs")).fit(model, data)
    assert model.camera["trained_sizes"] == [[48, 72], [60, 90]]
    assert "sample" in model.pictures  # although the roi has cut it to another size


def test_a_gpu_that_does_not_work_is_passed_over_with_a_word(monkeypatch, capfd):
    def too_old(*size, device=None, ones=torch.ones, **options):
        if device is not None and torch.device(device).type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nmore")
        return ones(*size, device=device, **options)

    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.ones", too_old)
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    assert choose_device().device.type == choose_device(before_a_fork=True).device.type == "cpu"
    with pytest.raises(indzoo.InputError, match="no kernel image"):
        choose_device("cuda:1")
    model = small("tool-sr")
    capfd.readouterr()
    run = indzoo.fit(model, small_data(model), "a.safetensors", max_steps=1, devices=[1], precision="32-true")
    assert run.strategy.root_device.type == "cpu"
    assert indzoo.test(model, small_data(model))
    assert capfd.readouterr().err.count("can't use the GPU: CUDA error: no kernel image") == 2


@pytest.mark.parametrize(("devices", "first"), [(1, 0), ("2", 0), ([3], 3), ("2,3", 2), ("1,", 1)])
def test_the_gpu_that_is_tried_is_the_one_that_was_asked_for(monkeypatch, devices, first):
    tried = []
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setattr("torch.cuda.is_initialized", lambda: True)
    monkeypatch.setattr(device, "_tried", lambda name: tried.append(name) or device.Choice(torch.device(name), True))
    monkeypatch.setattr(arguments, "Trainer", dict)
    assert arguments.new_trainer({"devices": devices}, mixed_precision=True)["accelerator"] == "cuda"
    assert tried == [f"cuda:{first}"]


def test_a_process_that_forked_its_ranks_stays_off_the_gpu(monkeypatch):
    forking, single = trainer(devices=2, strategy="ddp_fork"), trainer()
    for run in (forking, single):
        monkeypatch.setattr(type(run.strategy), "root_device", torch.device("cuda", 0))
    assert arguments.device_after(forking).type == "cpu"
    assert arguments.device_after(single).type == "cuda"


@every_model
def test_nothing_that_goes_to_the_device_is_float64(name):
    """A Mac's GPU has none."""
    model, dtypes = small(name), set()

    def note(_, __, batch, *___):
        parts = batch.values() if isinstance(batch, dict) else batch
        dtypes.update(part.dtype for part in parts if isinstance(part, torch.Tensor))

    watch = LambdaCallback(on_train_batch_start=note, on_validation_batch_start=note)
    trainer(callbacks=[watch]).fit(model, small_data(model))
    assert torch.float32 in dtypes
    assert torch.float64 not in dtypes
    assert torch.float64 not in {tensor.dtype for tensor in model.state_dict().values()}


@pytest.mark.parametrize(
    "backbone", ["ghostnet_050", "tf_efficientnet_b0.ap_in1k", "mobilenetv3_small_100", "resnet18"]
)
def test_a_backbone_gives_timms_own_features(backbone):
    torch.manual_seed(0)
    theirs, seen = timm.create_model(backbone).eval(), []
    torch.manual_seed(0)
    ours = indzoo.FastSheetDefectNet(size=64, colour=True, backbone=backbone, pretrained=False).eval()
    if backbone == "resnet18":  # it is built twice, and so from other random numbers
        theirs = timm.create_model(backbone, features_only=True).eval()
    for module in theirs.modules():
        module.register_forward_hook(lambda _, __, output: seen.append(copy.deepcopy(output)))
    images, config = torch.rand(1, 3, 64, 64), timm.data.resolve_model_data_config(timm.create_model(backbone))
    mean, spread = (torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.no_grad():
        torch.testing.assert_close(ours.classifier.network.standardised(images), (images - mean) / spread)
        if backbone != "resnet18":
            theirs((images - mean) / spread)
            for maps in ours.classifier.maps(images, ours.settings()):
                same_shape = [output for output in seen if output.shape == maps.shape]
                assert min((output - maps).abs().max() for output in same_shape) < 1e-3 * maps.abs().max()


def test_a_users_own_progress_bar_is_the_one():
    model, bar = small("tool-sr"), TQDMProgressBar()
    run = indzoo.fit(model, small_data(model), "a.safetensors", max_steps=1, callbacks=bar, accelerator="cpu")
    assert run.progress_bar_callback is bar


@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_degradations_keep_16_bits(degradation):
    Path("deep").mkdir()
    cv2.imwrite("deep/a.png", np.random.default_rng(0).integers(30_000, 30_100, (96, 96), np.uint16))
    data = indzoo.ToolDataModule("deep", degradation=degradation, patch=16, vary=False, batch_size=40)
    data.setup("fit")
    for low in next(iter(data.train_dataloader()))[0]:
        assert ((low * 255).round() - low * 255).abs().max() > 0.01


def test_a_plain_loaders_labels_must_be_the_models_classes():
    images, labels = plain_tensors("sheet")
    with pytest.raises(indzoo.InputError, match="classes="):
        trainer().fit(small("sheet-defect-net"), DataLoader(TensorDataset(images, labels % 2), 4))


@pytest.mark.parametrize("name", FAST_NAMES)
def test_a_datamodule_serves_someone_elses_module(name):
    class Theirs(LightningModule):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(3 if "sheet" in name else 1, 1, 3)

        def training_step(self, batch, number):
            return self.conv(batch["scan"] if isinstance(batch, dict) else batch[0]).square().mean()

        def validation_step(self, batch, number):
            self.log("error", self.training_step(batch, number))

        def test_step(self, batch, number):
            self.validation_step(batch, number)

        def forward(self, images):
            return self.conv(images)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    theirs, data, run = Theirs(), small_data(small(name)), trainer()
    run.fit(theirs, data)
    assert run.global_step == 2
    assert run.test(theirs, data, verbose=False)[0]["error"] > 0
    assert run.predict(theirs, data)[0].ndim == 4


def test_a_subclass_reloads_with_its_classes():
    class Passing(indzoo.SheetDefectNet):
        def __init__(self, note="", **kwargs):
            super().__init__(**kwargs)

    class Fixed(indzoo.SheetDefectNet):
        def __init__(self):
            super().__init__(size=32, width=4, blocks=1)

    for model in (Passing("mine", size=32, width=4, blocks=1), Fixed()):
        data = small_data(model)
        for examples in data.splits.values():
            for labelled in examples:
                labelled.label = labelled.label.upper()
        run = trainer()
        run.fit(model, data)
        model.save("a.safetensors")
        run.save_checkpoint("a.ckpt")
        for twin in (indzoo.load("a.safetensors"), indzoo.load("a.ckpt"), type(model).load_from_checkpoint("a.ckpt")):
            assert type(twin) is type(model)
            assert twin.classes == [kind.upper() for kind in DEFECTS]
            assert twin.window == model.window == (128, 128)


def test_the_cameras_set_up_is_saved_and_is_then_the_default(capsys):
    roi, frames = (20, 10, 116, 106), []
    for weld in "ab":
        for number, (image, distance) in enumerate(zip(*draw_pools(ord(weld), 3, 96, empty=0), strict=True)):
            for ending, plane in (("", image), ("_mask", distance > 0)):
                frames.append(np.pad(to_bytes(plane[0].numpy()), ((10, 30), (20, 5))))
                cv2.imwrite(f"{weld}_{number}{ending}.png", frames[-1])
    model, data = indzoo.load("pool-hed", size=128), indzoo.PoolDataModule(".", simulated_share=0, epoch_samples=4)
    whole = indzoo.test(model, data, **QUICK)
    assert indzoo.test(model, data, roi=roi, **QUICK) != whole
    assert indzoo.test(model, data, **QUICK) == whole
    indzoo.fit(model, data, "a.safetensors", roi=roi, mm_per_pixel=0.1, direction=30, max_epochs=1, **QUICK)
    assert (
        "each image.\nTraining on 3 images from 1 source.\nValidating on 3 images from 1 source."
        in capsys.readouterr().out
    )
    first = min(data.splits["train"] + data.splits["val"], key=lambda labelled: labelled.image.path)
    np.testing.assert_array_equal(first.distance() > 0, frames[1][10:106, 20:116] > 0)
    assert indzoo.load("a.safetensors").camera["trained_sizes"] == [[136, 121], [136, 121]]
    result = indzoo.load("a.safetensors").predict(frames[0], threshold=0)
    assert (result.frame.size, result.frame.origin, result.unit, result.direction) == ((96, 96), (20, 10), "mm", 30)
    assert indzoo.load("a.safetensors").predict(frames[0], roi=(0, 0, 50, 60)).frame.size == (60, 50)
    # The same files are recognised under any roi.
    indzoo.test(model, ".", roi=(0, 0, 121, 136), **QUICK)
    assert "Scoring 3 images from 1 source: the validation images" in capsys.readouterr().out


def test_two_fits_to_one_file_do_not_meet():
    def second(*_):
        with pytest.raises(indzoo.InputError, match="Another fit"):
            indzoo.fit(small("tool-sr"), "tools", "a.safetensors", max_steps=1, patch=8, **QUICK)

    meanwhile = LambdaCallback(on_train_end=second)
    indzoo.fit(small("tool-sr"), tools(), "a.safetensors", max_steps=1, patch=8, callbacks=meanwhile, **QUICK)
    assert [path.name for path in Path().glob("*.safetensors")] == ["a.safetensors"]


def test_logs_inside_the_data_folder_are_never_data_and_the_home_folder_is_found(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    tools()
    for _ in range(2):
        model = small("tool-sr")
        indzoo.fit(model, "~/tools", "~/tools/a.safetensors", max_steps=1, patch=8, accelerator="cpu")
    assert list(Path("tools/a.run").rglob("sample.png"))
    assert len(indzoo.load("~/tools/a.safetensors").provenance.seen) == 3
    assert not Path("~").exists()
