"""The demo, which runs every model on simulated images, offline."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from lightning import Trainer

import indzoo
from indzoo.io.files import new_outputs
from indzoo.results.figure import save_figure
from indzoo.results.page import Page
from indzoo.weights.catalogue import FAMILIES, Family

_PICTURES, _ON_THE_PAGE = 2, 12
_DATA = {"tool-wear": {"size": 256, "seed": 2, "crop": 64, "epoch_samples": 360}}  # a small rig is learnt in seconds
_EPOCHS = {"tool-wear": 3}
_CAMERA = {"tool-wear": {"mm_per_pixel": 0.02, "wear_limit": 0.3}}


def simulated_job(family: Family) -> tuple[Any, Any]:
    """Returns a model, and simulated data that it knows."""
    model = indzoo.load(family.name) if family.weights else getattr(indzoo, family.model)()
    data = getattr(indzoo, family.data).simulated(**_DATA.get(family.name, {}))
    if family.demo_fits:
        quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
        epochs = _EPOCHS.get(family.name, 1)
        Trainer(accelerator="cpu", max_epochs=epochs, **quiet).fit(model, data)  # type: ignore[arg-type]
    return model.eval(), data


def run_demo(folder: Path) -> Iterator[Path]:
    """Writes a few pictures for each model and last one page for all, and yields each path when it is done."""
    with Page(folder, "Every job, on simulated images") as page:
        for family in FAMILIES:
            model, data = simulated_job(family)
            section = page.section(family.name, family.job)
            frames = (frame for batch in data.predict_dataloader() for frame in batch)
            results = model.stream(islice(frames, _ON_THE_PAGE), **_CAMERA.get(family.name, {}))
            for number, result in enumerate(results, 1):
                section.add(result)
                if number <= _PICTURES:
                    figure = result.plot()
                    figure.suptitle(f"{family.name} {family.job} (simulated)")
                    with new_outputs(folder, f"{family.name}_{number}", [".png"]) as [path]:
                        save_figure(figure, path)
                    yield path
    yield page.path
