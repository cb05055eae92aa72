"""Scoring a model on images that it did not learn from."""

from typing import Any

from indzoo.data.base import DataModule
from indzoo.io.files import PathLike
from indzoo.models.base import Model
from indzoo.training.arguments import new_trainer, sorted_out


def test(model: Model[Any], data: DataModule[Any] | PathLike, **options: Any) -> dict[str, float]:
    """The model's scores on the data's test folder, or else on the images that it was not trained on.

    `options` are as for `fit`. A `roi` holds for this test alone. Pictures, such as a confusion matrix, are left in
    `model.pictures`.
    """
    data, camera, options = sorted_out(model, data, options)
    defaults = {"logger": False, "enable_checkpointing": False}
    trainer = new_trainer(defaults | options, mixed_precision=False)
    saved, device = model.camera, model.device
    model.camera = {**saved, **camera}  # type: ignore[typeddict-item]
    try:
        [scores] = trainer.test(model, datamodule=data, verbose=False)
    finally:
        model.camera = saved
        model.to(device)  # the Trainer leaves it on the CPU
    return {name.removeprefix("test_"): value for name, value in scores.items()}


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported
