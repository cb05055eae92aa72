"""Scoring a model on images that it did not learn from."""

import os
import shlex
import subprocess
from typing import Any

from indzoo.camera import merge_options
from indzoo.data.base import DataModule
from indzoo.data.image_set import Roots
from indzoo.io.files import PathLike, user_path
from indzoo.models.base import Model
from indzoo.results.page import Page
from indzoo.training.arguments import device_after, new_trainer, split_arguments, telling
from indzoo.weights.format import SUFFIX


def test(
    model: Model[Any], data: DataModule[Any] | Roots, out: PathLike | None = None, **options: Any
) -> dict[str, float]:
    """Returns the model's scores on the data's test folder, or else on the images that it was not trained on.

    Given a folder `out`, it writes report.html there, with the wrong images first.

    `options` are as for `fit`. A `roi` holds for this test alone. Pictures, such as a confusion matrix, are left in
    `model.pictures`.
    """
    data, camera, options = split_arguments(model, data, options)
    defaults = {"logger": False, "enable_checkpointing": False}
    trainer = new_trainer(defaults | options, mixed_precision=False)
    saved, device = model.camera, model.device
    model.camera = merge_options(saved, camera)  # type: ignore[assignment]
    try:
        with telling(data, camera):
            [logged] = trainer.test(model, datamodule=data, verbose=False)
        scores = {name.removeprefix("test_"): value for name, value in logged.items()}
        if out is not None and trainer.is_global_zero:
            _write_page(model.to(device_after(trainer)), data, scores, out, camera)
    finally:
        model.camera = saved
        model.to(device)  # the Trainer leaves it on the CPU
    return scores


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported


def _write_page(
    model: Model[Any], data: DataModule[Any], scores: dict[str, float], out: PathLike, camera: dict[str, Any]
) -> None:
    data.meet(model, "test")  # a test in other processes has left this one's DataModule as it was
    given: dict[str, Any] = {"roi": data.roi} | camera
    name = user_path(model.source).name if model.source else type(model).__name__
    with Page(user_path(out), f"Test of {name} on {data.root or 'simulated images'}") as page:
        section = page.section(words=data.summary("test"))
        section.scores, section.pass_limit, section.limit_command = scores, model.limit_in_use(), _limit_command(model)
        for frame, expected in data.test_cases():
            result = model.predict(frame, **given)  # `stream` would follow a pool from image to image
            section.add(result, expected=expected)


def _limit_command(model: Model[Any]) -> str:
    weights = user_path(model.source or f"MODEL{SUFFIX}")
    words = ["indzoo", "limit", str(weights), "--out", str(weights.with_suffix(SUFFIX)), "--pass-limit"]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
