"""The callbacks that every model brings to a Trainer."""

import json
import signal
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.strategies.launchers.multiprocessing import _MultiProcessingLauncher
from lightning.pytorch.utilities.exceptions import SIGTERMException

from indzoo.models.training_callbacks import datamodule_with
from indzoo.weights.format import KEY

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SECONDS_BETWEEN_SAMPLES = 60  # drawing one takes longer than a short epoch


def log_figure(model: Any, name: str, figure: Figure) -> None:
    """Keeps a picture in the model's `pictures`, and puts it beside the Trainer's logs and into TensorBoard."""
    from indzoo.results.figure import save_figure

    model.pictures[name] = figure
    for logger in model.loggers if model.trainer.is_global_zero else ():
        if isinstance(logger, TensorBoardLogger):
            logger.experiment.add_figure(name, figure, model.global_step, close=False)
        if folder := logger.log_dir or getattr(logger, "save_dir", None):
            save_figure(figure, Path(folder, f"{name}.png"))


class SamplePictures(Callback):
    """Shows the Trainer's logger what the model now makes of one image."""

    def __init__(self) -> None:
        self.next_time = 0.0

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if time.monotonic() > self.next_time and not trainer.sanity_checking:
            self._draw(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._draw(trainer, pl_module)

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        pl_module.found = None  # as its own teardown would have, which an error passes by

    def _draw(self, trainer: Trainer, model: Any) -> None:
        data = datamodule_with(trainer, "sample_frame")
        if data and model.found and trainer.loggers and trainer.is_global_zero:
            [result] = model.predict_batch([data.sample_frame()])  # `predict` might refuse the size of a cut frame
            log_figure(model, "sample", result.plot())
            self.next_time = time.monotonic() + _SECONDS_BETWEEN_SAMPLES


class SeveralProcesses(Callback):
    """Mends what Lightning leaves open when a run has several processes."""

    def __init__(self) -> None:
        self.told_to_stop = False

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        launcher = trainer.strategy.launcher
        if isinstance(launcher, _MultiProcessingLauncher) and launcher.is_interactive_compatible:
            torch.set_num_threads(1)  # a fork would wait for ever on the threads that its parent had

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        """Puts the header into the state dict, which is all that goes back from a forked or spawned process."""

        def add_header(module: Any, state: dict[str, Any], *_: Any) -> None:
            state[KEY] = json.dumps(module.header())

        if stage == "fit" and isinstance(trainer.strategy.launcher, _MultiProcessingLauncher):
            pl_module.register_state_dict_post_hook(add_header)

    def on_sanity_check_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._take_over_sigterm(trainer)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._take_over_sigterm(trainer)

    def _take_over_sigterm(self, trainer: Trainer) -> None:
        """Replaces Lightning's handler, which talks to the other ranks in mid-step and can hang them all."""

        def note(*_: Any) -> None:
            self.told_to_stop = True

        if trainer.world_size > 1 and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, note)  # Lightning puts the earlier one back afterwards

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if trainer.world_size > 1 and trainer.strategy.reduce_boolean_decision(self.told_to_stop, all=False):
            self.told_to_stop = False
            raise SIGTERMException("Training was stopped. Run it again to resume from its last checkpoint.")
