"""Each paper's class follows its paper in data, optimiser and schedule, with no argument given."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch.nn import functional as F
from zoo import trainer

import indzoo
from indzoo.images import to_bytes
from indzoo.networks.pixels import resize, shrink
from indzoo.simulate.belt import draw_tyres
from indzoo.simulate.pool import draw_pools
from indzoo.simulate.sheet import draw_sheet
from indzoo.simulate.tool import draw_tool


def put(name, pixels):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(name, pixels)


def fit_briefly(model, data, steps):
    """Returns the Trainer that `fit` makes, stopped after a few steps, and their batches."""
    batches = []

    def note(run, _, batch, number):
        batches.append(batch)
        run.should_stop = len(batches) >= steps

    options = {"accelerator": "cpu", "precision": "32-true", "enable_progress_bar": False, "logger": False}
    run = indzoo.fit(model, data, "a.safetensors", callbacks=LambdaCallback(on_train_batch_start=note), **options)
    return run, batches


def rates(run, shares):
    """Returns the learning rate at these shares of the whole run."""
    [config], base = run.lr_scheduler_configs, run.optimizers[0].defaults["lr"]
    assert config.interval == "step"
    return [base * config.scheduler.lr_lambdas[0](share * run.estimated_stepping_batches) for share in shares]


def is_plain_adam(optimizer):
    return isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW) and optimizer.defaults["weight_decay"] == 0


def test_tool_sr():
    sharp = draw_tool(np.random.default_rng(0), 144)
    put("data/a.png", sharp)
    run, [(low, high)] = fit_briefly(indzoo.ToolSR(features=4, shrunk=4, blocks=1), "data", 1)
    turns = [np.rot90(sharp, turn) for turn in range(4)]
    for patch in high:
        assert any(np.array_equal(to_bytes(patch[0].numpy()), turned) for turned in turns)
    # Noise of 5 grey levels before a threefold shrinking, which averages it down, and then the rounding.
    expected = np.hypot(float(shrink(torch.randn(1, 1, 300, 300) * 5, 3).std()), 12**-0.5)
    assert ((low - shrink(high, 3)).std((1, 2, 3)) * 255).numpy() == pytest.approx(expected, rel=0.15)
    assert is_plain_adam(run.optimizers[0])
    assert rates(run, [0, 1 / 3, 0.5, 1]) == pytest.approx([1e-3, 7.5e-4, 5e-4, 0])


def test_sheet_defect_net():
    rng = np.random.default_rng(0)
    for kind, count in {"dent": 6, "scratch": 1}.items():
        for number in range(count):
            put(f"data/{kind}/{number}.png", draw_sheet(rng, kind, 600))
    run, batches = fit_briefly(indzoo.SheetDefectNet(width=2, blocks=1), "data", 2)
    photos = [
        torch.from_numpy(cv2.imread(str(path), 0))[None, None] / 255 for path in sorted(Path("data").rglob("*.png"))
    ]
    for images, labels in batches:  # an epoch is each photo once, only resized
        assert images.shape == (7, 3, 224, 224)
        assert sorted(labels.tolist()) == [0] * 6 + [1]
        assert all(any(torch.allclose(resize(photo, (224, 224))[0], image) for image in images) for photo in photos)
    assert not torch.equal(batches[0][0], batches[1][0])
    optimizer = run.optimizers[0]
    assert type(optimizer) is torch.optim.SGD
    assert optimizer.defaults["lr"] == 1e-3
    assert optimizer.defaults["momentum"] == 0.9
    assert (run.max_epochs, run.datamodule.batch_size, run.lr_scheduler_configs) == (100, 64, [])

    data = indzoo.SheetDataModule("data", balance=True, augment=True, batch_size=60)
    trainer(limit_train_batches=0).fit(indzoo.SheetDefectNet(size=32, width=2, blocks=1), data)
    images, labels = next(iter(data.train_dataloader()))
    assert 20 < labels.sum() < 40
    assert len(images.unique(dim=0)) == 60


def test_pool_hed():
    image, distance = (plane[0, 0].numpy() for plane in draw_pools(0, 1, 96, empty=0))
    put("data/a.png", to_bytes(image))
    put("data/a_mask.png", to_bytes(distance > 0))
    run, [(images, _)] = fit_briefly(indzoo.PoolHED(width=0.01), "data", 1)
    frame = resize(torch.from_numpy(image)[None, None], images.shape[-2:])[0, 0]
    views = [view.rot90(turn) for view in (frame, frame.flip(0)) for turn in range(4)]
    assert len(images) == 12
    assert images.shape[-1] in (512, 384, 256)
    for [sample] in images:
        assert any(torch.allclose(sample, view, atol=1e-5) for view in views)
    assert is_plain_adam(run.optimizers[0])
    assert run.optimizers[0].defaults["lr"] == 1e-4
    assert (run.max_epochs, run.datamodule.epoch_samples, run.lr_scheduler_configs) == (200, 48, [])


def test_belt_cyclegan():
    for number, scan in enumerate(draw_tyres(0, 5, 32).scans):
        put(f"data/train{'AAABB'[number]}/{number}.png", to_bytes(scan[0].numpy()))
    run, [batch] = fit_briefly(indzoo.BeltCycleGAN(width=2, blocks=1, tile=32, detector=False), "data", 1)
    assert {key: len(tiles) for key, tiles in batch.items()} == {"scan": 1, "layer": 1}
    assert is_plain_adam(run.optimizers[0])
    assert run.optimizers[0].defaults["betas"] == (0.5, 0.999)
    assert (run.max_epochs, run.num_training_batches) == (200, 3)
    assert rates(run, [0, 0.5, 0.75, 1]) == pytest.approx([2e-4, 2e-4, 1e-4, 0])
    result = indzoo.load("a.safetensors").predict(np.zeros((40, 40)))
    assert result.defects is None
    assert result.to_dict()["defects"] is None
    assert result.plot()


@pytest.mark.parametrize(("norm", "weight"), [("l1", 10), ("l2", 15), ("l2", 20)])
def test_the_identity_loss_is_the_originals_whatever_the_cycle_loss(norm, weight):
    model = indzoo.BeltCycleGAN(width=2, blocks=1, tile=32, cycle_norm=norm, cycle_weight=weight, detector=False)
    scan, layer = torch.rand(2, 1, 1, 32, 32)
    expected = 5 * F.l1_loss(2 * model.generators["layer"](layer) - 1, 2 * layer - 1)
    torch.testing.assert_close(model.losses({"scan": scan, "layer": layer})["identity_layer"], expected)


def test_the_variants_carry_nothing_of_each_other():
    for name in ("ToolSR", "SheetDefectNet", "PoolHED", "BeltCycleGAN"):
        paper, fast = getattr(indzoo, name), getattr(indzoo, f"Fast{name}")
        assert not issubclass(fast, paper)
        assert issubclass(fast, paper.__base__)
    assert not {"alpha", "beta", "imagenet"} & set(indzoo.FastPoolHED(width=6).hparams)
