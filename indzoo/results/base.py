"""What every result does alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from indzoo.camera import Frame
from indzoo.errors import InputError
from indzoo.images import write_image
from indzoo.io.files import IMAGE_SUFFIXES, PathLike, named_output, new_outputs, user_path
from indzoo.io.sources import is_video
from indzoo.results.drawing import scale_down
from indzoo.results.view import Reading, View

if TYPE_CHECKING:
    from indzoo.results.figure import NotebookFigure

_PLOT_PIXELS = 1600  # a longer side is shrunk first: Matplotlib would need gigabytes for a whole scan


class Summary(Protocol):
    """What a series of results comes to."""

    def add(self, result: Any, /) -> None: ...

    def table(self) -> list[dict[str, Any]]: ...

    def plot(self) -> NotebookFigure: ...


@dataclass(eq=False, repr=False)
class Result:
    """A subclass gives `figures`, `pictures` and `panels`, and for the report page `view`."""

    frame: Frame

    @property
    def source(self) -> Path | None:
        """The file that the image came from."""
        return self.frame.source

    @property
    def index(self) -> int:
        """The image's place in its folder, list or video, from 0."""
        return self.frame.index

    @property
    def time(self) -> float | None:
        """The seconds from the start of the video."""
        return self.frame.time

    def figures(self) -> dict[str, Any]:
        """Returns this kind of result's columns in results.csv."""
        raise NotImplementedError

    def pictures(self) -> dict[str, np.ndarray]:
        """Returns what `save` writes, by the ending of its file name. The first is the main one."""
        raise NotImplementedError

    def panels(self) -> dict[str, np.ndarray]:
        """Returns the 8-bit RGB pictures that `plot` shows, by title."""
        raise NotImplementedError

    def view(self) -> View:
        """Returns what the report page shows of it: verdict, findings, further pictures, and sizes for curves."""
        return View(facts=self.figures())

    def readings(self) -> dict[str, Reading]:
        """Returns the sizes that a summary follows over a series, by the names of their attributes."""
        return {}

    def sizes(self) -> dict[str, float | None]:
        """Returns what it measured of the whole image, by name."""
        return {reading.name: reading.value for reading in self.view().readings}

    def new_summary(self) -> Summary | None:
        """Returns an empty summary, if the series that starts here has one. A video then gets a film too."""
        return None

    def overlay(self) -> np.ndarray:
        """Returns the input in 8-bit RGB, with the findings drawn on it."""
        return self.frame.display()

    def findings(self) -> list[dict[str, Any]]:
        """Returns a row of findings.csv for each thing that was found, if this kind of result lists them."""
        return []

    def to_dict(self) -> dict[str, Any]:
        """Returns the result's row in results.csv."""
        source = str(self.source) if self.source else None
        return {"source": source, "index": self.index, "time": self.time, **self.figures()}

    def save(self, target: PathLike) -> list[Path]:
        """Writes the pictures into a folder under names that are still free, and returns their paths.

        Given the name of an image file instead, it writes the main picture there.
        """
        target = user_path(target)
        if target.suffix.lower() not in IMAGE_SUFFIXES or target.is_dir():
            return self.save_into(target)
        if self.source and target.exists() and self.source.exists() and target.samefile(self.source):
            raise InputError(f"{target} is the input image. Save the result under another name.")
        with named_output(target):
            write_image(target, next(iter(self.pictures().values())))
        return [target]

    def save_into(self, folder: Path) -> list[Path]:
        """Writes the pictures as `save` does, into a folder of any name."""
        stem, pictures = self.source.stem if self.source else "image", self.pictures()
        if not self.source or is_video(self.source):
            stem += f"_{self.index:06d}"
        with new_outputs(folder, stem, [f"_{ending}.png" for ending in pictures]) as paths:
            for path, picture in zip(paths, pictures.values(), strict=True):
                write_image(path, picture)
        return paths

    def plot(self) -> NotebookFigure:
        """Returns a Matplotlib figure of the input and the result. It needs no display."""
        from indzoo.results.figure import side_by_side

        panels = self.panels().items()
        return side_by_side({title: scale_down(panel, _PLOT_PIXELS / max(panel.shape[:2])) for title, panel in panels})

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def __repr__(self) -> str:
        known = (f"{name}={value!r}" for name, value in self.to_dict().items() if value is not None)
        return f"{type(self).__name__}({', '.join(known)})"
