"""LightningCLI, which needs the extra `lightning-cli`. CI installs that for this file alone."""

from importlib.metadata import version

import pytest
from lightning.pytorch.cli import LightningCLI
from zoo import example

import indzoo
from indzoo.images import write_image

pytestmark = pytest.mark.skipif(not version("jsonargparse").startswith("4."), reason="needs jsonargparse 4")


def test_a_model_trains_from_the_command_line(monkeypatch):
    monkeypatch.setattr("sys.argv", ["train.py"])
    for number in range(3):
        write_image(f"sharp/{number}.png", example("tool-sr") + number)
    words = "fit --model.layers=1 --data.root=sharp --data.patch=16 --trainer.max_steps=2 --trainer.accelerator=cpu"
    cli = LightningCLI(indzoo.FastToolSR, indzoo.ToolDataModule, args=words.split())
    assert cli.trainer.global_step == 2
