"""Writing the page itself."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Self

from jinja2 import Environment, PackageLoader, StrictUndefined

from indzoo.io.files import replacing, set_aside, user_path
from indzoo.results.page.pictures import Pictures
from indzoo.results.page.section import Section


class Page:
    """A report page. It takes results into its sections, and is written on leaving `with`, even after an error.

    `failures` may grow until then. An earlier page is kept under another name, with its pictures. A failure to write
    the page goes to `on_error`, or else is raised.
    """

    def __init__(
        self,
        folder: Path,
        title: str,
        failures: Sequence[Exception] = (),
        on_error: Callable[[OSError], None] | None = None,
    ) -> None:
        self.folder, self.title, self.failures, self.on_error = user_path(folder), title, failures, on_error
        self.path = self.folder / "report.html"
        self.pictures = Pictures(self.folder)
        self.sections: list[Section] = []
        set_aside(self.path)  # or, after a kill, it would pass for this run's

    def section(self, title: str = "", words: str = "") -> Section:
        """Adds a section for one model's results. Several are shown as tabs."""
        self.sections.append(Section(self.pictures, title, words))
        return self.sections[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            self._write(stopped=error is not None)
        except OSError as failure:
            if self.on_error:
                self.on_error(failure)
            elif error is None:  # a full disk must not hide the error that stopped the work
                raise
        finally:
            for section in self.sections:
                section.close()

    def _write(self, stopped: bool) -> None:
        loader = PackageLoader(__package__, "")
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        style, script = (loader.get_source(templates, name)[0] for name in ("report.css", "report.js"))
        parts = templates.get_template("report.html.j2").generate(
            page=self, stopped=stopped, made=datetime.now().strftime("%Y-%m-%d %H:%M"), style=style, script=script
        )
        with replacing(self.path) as partial:
            with partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(parts)
            set_aside(self.path)  # another run's
