"""LightningCLI, which needs the extra `lightning-cli`. CI installs that for this file alone."""

from importlib.metadata import version
from pathlib import Path

import pytest
import torch
import yaml
from lightning import LightningDataModule, LightningModule
from lightning.pytorch.cli import LightningCLI
from zoo import WITH_WEAR, SpyLoss, example, plain_arguments, plain_loader

import indzoo
from indzoo.images import write_image
from indzoo.networks.segmenter import pretrained_segmenter

pytestmark = pytest.mark.skipif(not version("jsonargparse").startswith("4."), reason="needs jsonargparse 4")


class PlainData(LightningDataModule):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def train_dataloader(self):
        return plain_loader(self.name)

    def val_dataloader(self):
        return plain_loader(self.name)


@pytest.fixture(autouse=True)
def no_arguments(monkeypatch):
    monkeypatch.setattr("sys.argv", ["train.py"])


@pytest.fixture
def sharp_images():
    for number in range(3):
        write_image(f"sharp/{number}.png", example("tool-sr") + number)


def test_a_new_model_trains_from_the_command_line(sharp_images):
    words = "fit --model.layers=1 --data.root=sharp --data.patch=16 --trainer.max_steps=2 --trainer.accelerator=cpu"
    cli = LightningCLI(indzoo.FastToolSR, indzoo.ToolDataModule, args=words.split())
    assert cli.trainer.global_step == 2
    assert cli.model.header()["arguments"] == indzoo.FastToolSR(layers=1).header()["arguments"]


@pytest.mark.parametrize("name", [*WITH_WEAR, "line"])
def test_a_config_starts_from_shipped_weights(name):
    weights, arguments = "sheet-defect-net" if name == "line" else name, plain_arguments(name) | {"learning_rate": 1e-7}
    config = {
        "model": {"weights": weights, "loss": {"class_path": "zoo.SpyLoss"}, "arguments": arguments},
        "data": {"name": name},
        "trainer": {
            "accelerator": "cpu",
            "max_epochs": 1,
            "limit_train_batches": 1,
            "limit_val_batches": 1,
            "num_sanity_val_steps": 0,
            "callbacks": [
                {"class_path": "EarlyStopping", "init_args": {"monitor": "val_loss"}},
                {"class_path": "ModelCheckpoint", "init_args": {"monitor": "val_loss"}},
            ],
        },
    }
    Path("config.yaml").write_text(yaml.safe_dump(config))
    cli = LightningCLI(indzoo.from_weights, PlainData, args=["fit", "--config", "config.yaml"])
    assert isinstance(cli.model.loss, SpyLoss)
    assert cli.model.loss.calls > 0

    start, fitted = indzoo.load(weights), indzoo.load(cli.trainer.checkpoint_callback.best_model_path)
    assert type(fitted) is type(start)
    assert fitted.hparams["learning_rate"] == 1e-7
    assert fitted.hparams.keys() == start.hparams.keys()
    if name == "line":
        start = pretrained_segmenter().trunk
        fitted = fitted.segmenter.backbone
    first_name, first_weight = next(iter(start.named_parameters()))
    torch.testing.assert_close(fitted.get_parameter(first_name), first_weight, rtol=0, atol=1e-5)


def test_a_config_may_name_the_weights_as_it_would_a_class(sharp_images):
    Path("config.yaml").write_text("""
model:
  class_path: indzoo.from_weights
  init_args: {weights: tool-sr-x2, arguments: {learning_rate: 1e-4}}
data:
  class_path: indzoo.ToolDataModule
  init_args: {root: sharp, patch: 16}
trainer: {max_steps: 1, accelerator: cpu}
""")
    modes = {"subclass_mode_model": True, "subclass_mode_data": True}
    cli = LightningCLI(LightningModule, LightningDataModule, args=["fit", "--config", "config.yaml"], **modes)
    assert cli.model.scale == 2
    assert cli.model.hparams["learning_rate"] == 1e-4


def test_a_run_from_shipped_weights_resumes_and_its_checkpoint_opens(sharp_images):
    words = "fit --model.weights=tool-sr-x2 --data.root=sharp --data.patch=16 --data.epoch_samples=4"
    words += " --trainer.accelerator=cpu --trainer.logger=false"
    options = {"model_class": indzoo.from_weights, "datamodule_class": indzoo.ToolDataModule}
    first = LightningCLI(**options, args=f"{words} --trainer.max_epochs=1".split(), save_config_callback=None)
    checkpoint = first.trainer.checkpoint_callback.best_model_path
    assert indzoo.FastToolSR.load_from_checkpoint(checkpoint).hparams == first.model.hparams
    resumed = LightningCLI(**options, args=f"{words} --trainer.max_epochs=2 --ckpt_path={checkpoint}".split())
    assert resumed.trainer.global_step == 2
