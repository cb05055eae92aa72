"""One model's results, as the data that the page's script reads."""

import json
import math
import os
import tempfile
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from indzoo.images.pixels import to_shown
from indzoo.io.files import fingerprint
from indzoo.io.sources import is_video
from indzoo.results.base import Result
from indzoo.results.checking import ESCAPE, FAULTS, Check, Expected, check
from indzoo.results.page.curves import Curves
from indzoo.results.page.pictures import Pictures
from indzoo.results.view import Choices, Marking, View

_WORST_LAST = (None, "ok", "review", "defect")
_MOST_CHANGES = 100  # of one film's verdict that are listed as images
_FIRST_STEP, _STILLS_A_DOUBLING = 25, 8  # frames between the others; a longer film takes ever longer steps


class Filmed(NamedTuple):
    """Where a result is in its overlay film."""

    film: Path
    seconds: float


class _Stills:
    """Picks the frames of a film that are listed as images too, to be looked at and corrected."""

    def __init__(self) -> None:
        self.frames = self.changes = self.steps = self.next_step = 0
        self.verdict: str | None = None

    def takes(self, verdict: str | None) -> bool:
        changed, is_step = verdict != self.verdict, self.frames == self.next_step
        self.frames += 1
        self.changes += changed
        self.verdict = verdict
        if is_step:
            self.next_step += _FIRST_STEP * 2 ** (self.steps // _STILLS_A_DOUBLING)
            self.steps += 1
        return is_step or (changed and self.changes <= _MOST_CHANGES)


class Section:
    """One model's results. Each image's entry waits in a temporary file, so memory does not grow with their number."""

    def __init__(self, pictures: Pictures, title: str, words: str) -> None:
        self.pictures, self.title, self.words = pictures, title, words
        self.scores: Mapping[str, float] = {}
        """A test's figures."""
        self.pass_limit: float | None = None
        self.limit_command = ""
        """What stores another pass limit, once its value is added."""
        self.cover: str | None = None
        self.images = 0
        self.verdicts: Counter[str | None] = Counter()
        self.choices: list[Choices] = []
        self.curves: dict[Path | None, Curves] = {}
        self.stills: dict[Path, _Stills] = defaultdict(_Stills)
        self.spool = tempfile.TemporaryFile("w+", encoding="ascii")  # noqa: SIM115 (see `close`)

    def add(self, result: Result, filmed: Filmed | None = None, expected: Expected | None = None) -> None:
        view, number = result.view(), self.images
        self.verdicts[view.verdict] += 1
        if filmed is None or self.stills[filmed.film].takes(view.verdict):
            entry = self._entry(result, view)
            if expected and expected.is_known:
                entry |= self._truth_fields(view, expected, check(result, view, expected), entry)
            self.spool.write(_as_json(entry) + "\n")
            self.images += 1
        if view.readings and expected is None:  # test images are in no order
            self._curves_of(result, filmed).add(result.time, filmed.seconds if filmed else number, view.readings)

    def _curves_of(self, result: Result, filmed: Filmed | None) -> Curves:
        source = result.source
        whole = source if source is None or is_video(source) else source.parent
        key = filmed.film if filmed else whole
        if key not in self.curves:
            film = self.pictures.link(filmed.film) if filmed else None
            self.curves[key] = Curves(str(whole or ""), result.time is not None, film)
        return self.curves[key]

    def _entry(self, result: Result, view: View) -> dict[str, Any]:
        frame = result.frame
        shown = to_shown(frame.pixels, frame.white)
        pictures = [[title, self.pictures.add(image)] for title, image in {"input": shown, **view.pictures}.items()]
        thumbnail = self.pictures.add_thumbnail(shown) or pictures[0][1]
        self.cover = self.cover or thumbnail
        readings = {reading.name: reading.in_words() for reading in view.readings}
        how_bad = max((reading.excess for reading in view.readings), default=0) or view.score or 0
        entry = {
            "name": _name_of(result),
            "frame": [*frame.origin, *frame.size[::-1]],
            "pictures": pictures,
            "thumbnail": thumbnail,
            "verdict": view.verdict,
            "label": view.label,
            "score": view.score,
            "rank": _WORST_LAST.index(view.verdict) * 2 + how_bad,
            "words": view.words,
            "facts": {name: value for name, value in {**readings, **view.facts}.items() if value is not None},
            "markings": [_marking_fields(marking) for marking in view.markings],
        }
        return entry | (self._correction_fields(result, view.choices) if view.choices else {})

    def _correction_fields(self, result: Result, choices: Choices) -> dict[str, Any]:
        """Returns what a correction needs: the file and its fingerprint, as cameras use their file names again."""
        file = result.source
        if file is None or is_video(file) or not file.is_file():
            file = self.pictures.add_original(result.frame)
        if choices not in self.choices:
            self.choices.append(choices)
        path = os.path.abspath(file)  # noqa: PTH100 (a link's own name, not its target's)
        return {"choices": self.choices.index(choices), "file": path, "sha256": fingerprint(file)}

    def _truth_fields(self, view: View, expected: Expected, checked: Check, entry: dict[str, Any]) -> dict[str, Any]:
        rank, markings = entry["rank"], list(expected.markings)
        if checked.merit:
            rank = 1 / (1 + checked.merit[1])
            entry["facts"] |= dict([checked.merit])
        elif checked.fault == ESCAPE:
            rank = 1 - (view.score or 0)  # the one that passed most easily is the worst
        if checked.fault:
            rank += 10 * (len(FAULTS) - FAULTS.index(checked.fault))
        if expected.mask is not None and expected.mask.any():
            markings.append(Marking.of_mask("outline", expected.mask, entry["frame"][:2]))
        if expected.picture is not None:
            entry["pictures"].append(["true", self.pictures.add(expected.picture)])
        truth = {
            "label": expected.label,
            "good": expected.is_good,
            "markings": [_marking_fields(marking) for marking in markings],
            "judged": expected.picture is None,  # a picture is better or worse, but never wrong
        }
        return {"rank": rank, "truth": truth | asdict(checked)}

    def head(self) -> str:
        """Returns all but the images, as JSON."""
        return _as_json(
            {
                "id": uuid.uuid4().hex,  # the browser keeps corrections under it
                "total": self.verdicts.total(),
                "verdicts": {verdict: count for verdict, count in self.verdicts.items() if verdict},
                "choices": [asdict(choices) for choices in self.choices],
                "series": [curves.data() for curves in self.curves.values() if curves.count > 1],
                "scores": dict(self.scores),
                "limit": self.pass_limit,
                "command": self.limit_command,
            }
        )

    def entries(self) -> Iterator[str]:
        self.spool.seek(0)
        return iter(self.spool)

    def close(self) -> None:
        with suppress(OSError):  # what it still holds is of no use now
            self.spool.close()


def _name_of(result: Result) -> str:
    if result.source is None:
        return f"image {result.index + 1}"
    return f"{result.source}, frame {result.index}" if is_video(result.source) else str(result.source)


def _marking_fields(marking: Marking) -> dict[str, Any]:
    return vars(marking) | {"outlines": [np.round(outline.astype(float), 1) for outline in marking.outlines]}


def _as_json(data: Any) -> str:
    """Returns JSON on one line of ASCII that is safe inside a script element."""
    return str(htmlsafe_json_dumps(_to_plain(data), json.dumps, separators=(",", ":")))


def _to_plain(value: Any) -> Any:
    """Returns the value without NumPy's types and NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {name: _to_plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_plain(item) for item in value]
    if isinstance(value, float | np.floating):
        return round(float(value), 7) if math.isfinite(value) else None
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
