"""Default DDP, on two CPU processes. Lightning starts the second by running this file again."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from zoo import NAMES, SMALL_MODELS, WITH_WEAR, small_data, trainer

import indzoo


def empty_labels_on_the_second_rank(run, model, batch, _):
    if run.global_rank == 1 and isinstance(model, indzoo.PoolHED | indzoo.FastPoolHED):
        batch[1].fill_(-20)
    elif run.global_rank == 1 and isinstance(model, indzoo.BeltCycleGAN | indzoo.FastBeltCycleGAN):
        batch["defects"].zero_()


def train_every_model():
    for name in WITH_WEAR:
        model, seen = SMALL_MODELS[name]() if name in NAMES else indzoo.ToolWear(), []
        data = small_data(model, epoch_samples=16)
        watch = LambdaCallback(on_train_batch_start=lambda _, __, batch, ___, seen=seen: seen.append(batch))
        blank = LambdaCallback(on_train_batch_start=empty_labels_on_the_second_rank)
        run = trainer(devices=2, strategy="ddp", callbacks=[watch, blank])
        run.fit(model, data)
        scores = run.test(model, data, verbose=False)[0]
        images = seen[0]["simulated"] if isinstance(seen[0], dict) else seen[0][0]
        model.save(f"{name}-{run.global_rank}.safetensors")
        Path(f"{name}-{run.global_rank}.json").write_text(json.dumps([images.sum().item(), scores]))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ddp")
    subprocess.run([sys.executable, __file__], cwd=folder, check=True, timeout=400)
    return folder


@pytest.mark.parametrize("name", WITH_WEAR)
def test_ranks_see_different_samples_and_agree(runs, name):
    first, second = (indzoo.load(runs / f"{name}-{rank}.safetensors") for rank in (0, 1))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    (sum_0, scores), (sum_1, _) = (json.loads((runs / f"{name}-{rank}.json").read_text()) for rank in (0, 1))
    assert sum_0 != sum_1
    alone = trainer().test(first, small_data(first), verbose=False)[0]
    assert scores == pytest.approx(alone, abs=2e-3, nan_ok=True)


if __name__ == "__main__":
    train_every_model()
