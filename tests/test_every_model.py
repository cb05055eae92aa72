"""What holds for every model and variant."""

import copy
import pickle
import shutil
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from PIL import Image
from zoo import (
    SMALL_MODELS,
    WITH_WEAR,
    SpyLoss,
    example,
    numbers,
    plain_arguments,
    plain_loader,
    plain_tensors,
    shipped,
    small_data,
    trainer,
)

import indzoo

every_model = pytest.mark.parametrize("name", WITH_WEAR)


@every_model
def test_learns_a_small_batch(name):
    model = SMALL_MODELS[name]().train()
    data = small_data(model)
    data.needs = model.needs()
    data.setup("fit")
    batch = data.training_batch(list(range(8)))
    if name == "sheet-defect-net":  # its head already fits, so give it something to learn
        batch = (batch[0], (batch[1] + 1) % 4)
    model.log = model.log_dict = lambda *args, **kwargs: None
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 3e-3)
    losses = []
    for _ in range(150 if "tool-sr" in name else 30):  # these start at bicubic, which is hard to beat
        optimizer.zero_grad()
        loss = model.training_step(batch, 0)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@every_model
def test_trainer_round_trip(name, precision):
    model = SMALL_MODELS[name]()
    data, image = small_data(model), example(name)
    before = numbers(model.predict(image))
    run = trainer(precision=precision, accumulate_grad_batches=2, gradient_clip_val=10, max_epochs=2)
    run.fit(model, data)
    after = numbers(model.predict(image))
    assert run.global_step == 2
    assert before.shape != after.shape or not np.array_equal(before, after)
    for scores in (run.validate(model, data, verbose=False), run.test(model, data, verbose=False)):
        assert np.isfinite([value for key, value in scores[0].items() if "defect_recall" not in key]).all()
        assert scores[0]
    results = [result for batch in run.predict(model, data) for result in batch]
    assert [result.index for result in results] == list(range(len(data.splits["test"])))

    run.save_checkpoint("a.ckpt")
    model.save("a.safetensors")
    for twin in (
        type(model).load_from_checkpoint("a.ckpt", "cpu"),
        indzoo.load("a.ckpt"),
        indzoo.load("a.safetensors"),
    ):
        assert type(twin) is type(model)
        assert np.array_equal(numbers(twin.predict(image)), after)


@every_model
def test_a_plain_loader_and_a_loss_of_ones_own(name):
    model, spy, loader = SMALL_MODELS[name](), SpyLoss(), plain_loader(name)
    if name == "sheet-defect-net":  # the shipped weights know seven classes
        model = indzoo.load(name, size=64, classes=list("abcd"))
    model.loss = spy
    before = copy.deepcopy(model.state_dict())
    run = trainer()
    run.fit(model, loader, loader)
    assert spy.calls >= len(loader)
    assert any(key.startswith("val_") for key in run.callback_metrics)
    assert sum(not torch.equal(before[key], value) for key, value in model.state_dict().items()) > 1
    assert run.test(model, loader, verbose=False)[0]
    assert len(run.predict(model, loader)[0]) == 2
    model.save("a.safetensors")
    run.save_checkpoint("a.ckpt")
    for twin in (indzoo.load("a.safetensors"), indzoo.load("a.ckpt")):
        assert not isinstance(twin.loss, SpyLoss)
        assert np.array_equal(numbers(twin.predict(example(name))), numbers(model.predict(example(name))))
    assert indzoo.load("a.safetensors", loss=spy).loss is spy
    model.loss = torch.nn.functional.l1_loss
    assert model.loss is torch.nn.functional.l1_loss


@pytest.mark.parametrize("name", [*WITH_WEAR, "line"])
def test_lightnings_callbacks_keep_the_best_epoch_and_stop_after_it(name):
    penalties, val_losses = [2000, 0, 1000, 0], []  # the second epoch is by far the best, and the fourth never runs

    def loss(output, target):
        return output.square().mean().tanh() + penalties[run.current_epoch]

    SMALL_MODELS["sheet-defect-net" if name == "line" else name]().save("start.safetensors")
    model, loader = indzoo.load("start.safetensors", loss=loss, **plain_arguments(name)), plain_loader(name)
    best = ModelCheckpoint(".", "{epoch}", monitor=model.monitor)
    watch = LambdaCallback(on_validation_end=lambda *_: val_losses.append(float(run.callback_metrics["val_loss"])))
    callbacks = [EarlyStopping("val_loss", patience=1), best, watch]
    run = trainer(
        max_epochs=4, callbacks=callbacks, enable_checkpointing=True, limit_train_batches=1, limit_val_batches=1
    )
    run.fit(model, loader, loader)
    assert len(val_losses) == 3
    assert Path(best.best_model_path).name == "epoch=1.ckpt"
    assert best.best_model_score == min(val_losses)


@pytest.mark.parametrize("name", WITH_WEAR)
def test_validation_logs_the_metrics_that_the_model_names(name):
    model = SMALL_MODELS[name]()
    if name == "sheet-defect-net":  # it knows other classes than the simulator's
        trainer().fit(model, small_data(model))
    [scores] = trainer().validate(model, small_data(model), verbose=False)
    assert np.isfinite(scores[model.monitor])
    assert model.best_epoch_by[0] in scores


@pytest.mark.parametrize("name", ["tool-wear", "pool-hed", "pool-hed-paper", "belt-cyclegan"])
def test_masks_of_any_dtype_and_shape_give_one_loss(name):
    model = SMALL_MODELS[name]().eval()
    model.log = model.log_dict = lambda *args, **kwargs: None
    *images, masks = plain_tensors(name)
    masks = masks.bool()
    forms = [masks.byte() * 255, masks.long(), masks.to(torch.uint16), masks.half(), masks.double() * 255]
    forms += [form.squeeze(1) for form in forms]  # a tyre's masks keep their three layers
    with torch.no_grad():
        expected = model.training_step((*images, masks), 0)
        for form in forms:
            assert model.training_step((*images, form), 0) == expected
        with pytest.raises(indzoo.InputError, match="masks must be N x"):
            model.training_step((*images, torch.cat([masks, masks], 1)), 0)


@pytest.mark.parametrize("name", ["tool-wear", "pool-hed", "pool-hed-paper", "belt-cyclegan", "belt-cyclegan-paper"])
def test_thresholds_are_saved_with_the_weights_and_reach_the_pipeline(name):
    model = SMALL_MODELS[name]()
    usual = asdict(model.thresholds)
    changed = {key: value[::-1] if isinstance(value, tuple) else value * 2 for key, value in usual.items()}
    model.thresholds = type(model.thresholds)(**changed)
    model.save("a.safetensors")
    assert indzoo.load("a.safetensors").pipeline().thresholds == model.thresholds

    header, missing = model.header(), next(iter(usual))
    del header["thresholds"][missing]
    model.restore(header, header["arguments"])
    assert asdict(model.thresholds) == changed | {missing: usual[missing]}


@every_model
def test_fit_under_torch_compile_logs_a_sample_picture(name):
    torch.compiler.reset()
    model = SMALL_MODELS[name]()
    run = trainer(logger=CSVLogger("logs"))
    # Inductor takes minutes for all eight, so only the model with the most hand-laid tensors gets it.
    backend = "inductor" if name == "tool-sr-paper" and shutil.which("g++") else "eager"
    run.fit(torch.compile(model, backend=backend), small_data(model))
    assert torch.isfinite(run.callback_metrics["train_loss"])
    assert list(Path("logs").rglob("sample.png"))


@every_model
def test_resumed_run_matches_an_unbroken_one(name):
    def run(stop=False, checkpoint=None):
        torch.manual_seed(0)
        model = SMALL_MODELS[name]()
        callbacks = [ModelCheckpoint(".", "last", enable_version_counter=False)]
        callbacks += [LambdaCallback(on_train_epoch_end=lambda t, _: setattr(t, "should_stop", stop))]
        fitting = trainer(max_epochs=2, callbacks=callbacks, enable_checkpointing=True)
        fitting.fit(model, small_data(model), ckpt_path=checkpoint)
        return model.state_dict()

    unbroken, halfway = run(), run(stop=True)
    assert any(not torch.equal(unbroken[key], halfway[key]) for key in unbroken)
    torch.testing.assert_close(run(checkpoint="last.ckpt"), unbroken, rtol=0, atol=0)


@pytest.mark.parametrize("size", [(1, 7), (33, 33), (362, 529)])
@every_model
def test_odd_sizes(name, size):
    result = shipped(name).predict(cv2.resize(example(name), size[::-1]))
    scale = getattr(result, "scale", 1)
    picture = result.heatmap if "sheet" in name else numbers(result)
    assert picture.shape[-2:] == (size[0] * scale, size[1] * scale)
    assert np.isfinite(picture).all()


@every_model
def test_one_picture_in_any_form_gives_one_prediction(name):
    grey = example(name)
    rgb, deep = np.dstack([grey] * 3), grey.astype(np.uint16) * 257
    files = {"a.png": grey, "b.Tif": deep, "c.bmp": rgb, "d.png": np.dstack([deep] * 3 + [deep * 0 + 65535])}
    for file, pixels in files.items():
        cv2.imwrite(file, pixels)
    Image.fromarray(grey).convert("P").save("palette.png")
    forms = [*files, Path("palette.png"), Image.fromarray(rgb), torch.from_numpy(grey)[None] / 255, grey / 255]
    model = indzoo.load(name)
    model.mixed_precision = False  # bfloat16 turns a last digit of the input into a visible difference
    expected = numbers(model.predict(grey))
    for form in forms:
        np.testing.assert_allclose(numbers(model.predict(form)), expected, atol=1 / 255)
    twelve_bits = np.rint(grey * (4095 / 255)).astype(np.uint16)
    assert np.abs(numbers(model.predict(twelve_bits, bit_depth=12)) - expected).mean() < 0.01


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@every_model
def test_blank_frames_stay_finite_in_16_bits(name, dtype):
    for frame in (np.zeros((40, 40)), np.ones((40, 40)), np.random.default_rng(0).random((40, 40))):
        with torch.autocast("cpu", dtype):
            assert np.isfinite(numbers(shipped(name).predict(frame))).all()


@every_model
def test_results_plot_save_and_show(name):
    cv2.imwrite("a.png", example(name))
    result = shipped(name).predict("a.png")
    assert result._repr_png_().startswith(b"\x89PNG")
    first, second = result.save("out"), result.save("out")
    assert set(Path("out").glob("*.png")) == {*first, *second}
    assert not set(first) & set(second)
    assert result.to_dict()["source"] == "a.png"
    with pytest.raises(indzoo.InputError, match="is the input"):
        result.save("a.png")


@every_model
def test_stream_is_lazy_ordered_and_equal_to_predict(name):
    images, taken = [example(name), example(name)[::-1, 5:], example(name).T], []

    def camera():
        for image in images:
            taken.append(image)
            yield image

    next(shipped(name).stream(camera()))
    assert len(taken) == 1
    for index, (result, image) in enumerate(zip(shipped(name).stream(images), images, strict=True)):
        assert result.index == index
        assert np.abs(numbers(result) - numbers(shipped(name).predict(image))).mean() < 1e-3


@every_model
def test_predict_follows_the_weights_and_leaves_the_mode(name):
    model = indzoo.load(name).train()
    before = numbers(model.predict(example(name)))
    assert all(module.training for module in model.modules())
    for parameter in model.parameters():
        parameter.data.mul_(0.9)
    assert not np.array_equal(numbers(model.predict(example(name))), before)


@every_model
def test_samples_repeat_with_a_seed_and_differ_between_epochs(name):
    def first_images(data, epoch):
        loader = pickle.loads(pickle.dumps(data.train_dataloader()))  # as spawned workers get it
        loader.sampler.set_epoch(epoch)
        batch = next(iter(loader))
        return (batch["simulated"] if isinstance(batch, dict) else batch[0])[..., :16, :16]

    data, again = small_data(shipped(name)), small_data(shipped(name))
    data.setup("fit")
    again.setup("fit")
    assert torch.equal(first_images(data, 0), first_images(again, 0))
    assert not torch.equal(first_images(data, 0), first_images(data, 1))


@every_model
def test_a_mistyped_keyword_gets_a_suggestion(name):
    with pytest.raises(indzoo.InputError, match="Did you mean mm_per_pixel"):
        shipped(name).predict(example(name), mm_per_px=0.1)
    with pytest.raises(indzoo.InputError, match="must be a number"):
        shipped(name).predict(example(name), threshold="0.5")
    with pytest.raises(indzoo.InputError, match="Did you mean learning_rate"):
        indzoo.load(name, learning_rat=0.1)
    with pytest.raises(indzoo.InputError, match="max_epochs"):
        indzoo.fit(shipped(name), small_data(shipped(name)), "a.safetensors", epochs=1)


@every_model
def test_using_a_datamodule_leaves_its_settings_and_so_its_resumable_job(name):
    model = SMALL_MODELS[name]()
    data = small_data(model, batch_size=None if "belt" in name else 4)
    before = data.settings()
    trainer(limit_train_batches=1, limit_val_batches=0).fit(model, data)
    assert data.settings() == before
    assert before["epoch_samples"] == 8
