"""Every model on simulated images, offline."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from lightning import Trainer

import indzoo
from indzoo.io.files import new_outputs
from indzoo.results.figure import save_figure
from indzoo.results.page import Page
from indzoo.weights.catalogue import FAMILIES

_PICTURES, _ON_THE_PAGE = 2, 12


def run_demo(folder: Path) -> Iterator[Path]:
    """Writes a few pictures for each model and last one page for all, and yields each path when it is done."""
    with Page(folder, "Every job, on simulated images") as page:
        for family in FAMILIES:
            model, data = indzoo.load(family.name), getattr(indzoo, family.data).simulated()
            if family.demo_fits:
                quiet = dict.fromkeys(
                    ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
                )
                Trainer(accelerator="cpu", max_epochs=1, **quiet).fit(model, data)  # type: ignore[arg-type]
            section = page.section(family.name, family.job)
            frames = (frame for batch in data.predict_dataloader() for frame in batch)
            for number, result in enumerate(model.stream(islice(frames, _ON_THE_PAGE)), 1):
                section.add(result)
                if number <= _PICTURES:
                    figure = result.plot()
                    figure.suptitle(f"{family.name} {family.job} (simulated)")
                    with new_outputs(folder, f"{family.name}_{number}", [".png"]) as [path]:
                        save_figure(figure, path)
                    yield path
    yield page.path
