"""What the recipes of the shipped weights share."""

import argparse
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch
from lightning import seed_everything
from timm.optim import Muon

import indzoo
from indzoo.data.base import DataModule
from indzoo.models.base import Model
from indzoo.models.optimisers import with_schedule


def parse_options(
    description: str | None, epochs: dict[str, int], needs_data: bool = True, parts: Collection[str] = ()
) -> argparse.Namespace:
    """Reads a recipe's command line. `epochs` gives the shipped run's length for each weights name."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=epochs)
    if needs_data:
        parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder for NAME.safetensors")
    parser.add_argument("--epochs", type=int, help="fewer than the shipped run's, for a trial")
    parser.add_argument("--start", help="weights to go on from, for a second run at a lower rate")
    if parts:
        parser.add_argument("--part", choices=parts, help="train only this part of the --start weights")
    parser.add_argument("--seed", type=int, help="another for each further run, so that it draws other samples")
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    options.epochs = options.epochs or epochs[options.name]
    options.paper = options.name.endswith("-paper")
    if getattr(options, "part", None) and (options.paper or not options.start):
        parser.error("--part needs --start, and is for the fast variant")
    if options.seed is None:
        options.seed = 1 if options.start else 0
    seed_everything(options.seed)
    return options


def use_muon(model: Model[Any], weight_decay: float = 0.05) -> None:
    """Trains the inner conv weights with Muon and the rest with AdamW. From scratch that beats Adam step for step.

    It is timm's Muon, which trained the shipped weights. `indzoo.models.muon` has no weight decay, and less momentum.
    """

    def configure() -> Any:
        inner, rest = [], []
        for weight in model.parameters():
            (inner if weight.ndim == 4 and min(weight.shape[:2]) >= 16 else rest).append(weight)
        groups = [{"params": inner}, {"params": rest, "use_fallback": True}]
        optimizer = Muon(groups, model.hparams["learning_rate"], weight_decay, nesterov=True, betas=(0.9, 0.99))
        return with_schedule(model, optimizer, warm_up=0.03)

    model.configure_optimizers = configure


def train(
    model: Model[Any],
    data: DataModule[Any],
    options: argparse.Namespace,
    card: dict[str, Any],
    fine_tuning: dict[str, Any] | None = None,
    half: bool = False,
    finish: Callable[[], None] | None = None,
    **trainer_options: Any,
) -> None:
    """Trains, and saves the weights with their card. A user's own fit then has the arguments `fine_tuning`."""
    path = options.out / f"{options.name}.safetensors"
    earlier = f"{model.card['training']}; then " if options.start else ""
    started = time.monotonic()
    # Validating once keeps the last, fully annealed weights: a small validation set would pick among epochs by luck.
    defaults = {"check_val_every_n_epoch": options.epochs, "log_every_n_steps": 100, "benchmark": True}
    trainer = indzoo.fit(
        model,
        data,
        path,
        max_epochs=options.epochs,
        enable_progress_bar=sys.stdout.isatty(),
        **defaults | trainer_options,
    )
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    model.card = card | {
        "training": f"{earlier}{trainer.global_step} steps of {data.batch_size} at a rate of "
        f"{model.hparams['learning_rate']}, {time.monotonic() - started:.0f} s on {hardware}"
    }
    if finish:
        finish()
    model.hparams.update(fine_tuning or {})
    model.save(path, half=half)
    print(path, model.card["training"], {name: round(float(v), 4) for name, v in trainer.callback_metrics.items()})
