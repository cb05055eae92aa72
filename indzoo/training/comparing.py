"""An earlier model and its successor, side by side on images that neither has learnt from."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from indzoo.data.base import DataModule
from indzoo.errors import InputError, counted
from indzoo.metrics.verdicts import Judged, PartScores, escapes_at
from indzoo.models.base import Model
from indzoo.results.checking import ESCAPE, FALSE_REJECT, Check, check

_MOST_IMAGES, _SIMULATED_IMAGES = 500, 40
_FEW_IMAGES = 30
_MOST_NAMED = 10
_SAME = 0.002  # figures that differ by less than this share are the same
_FIXED_REJECTS = 0.05


class Figure(NamedTuple):
    name: str
    old: float
    new: float
    is_error: bool
    """Whether it is a share of the images, of which less is better."""

    @property
    def change(self) -> str:
        if abs(self.new - self.old) <= _SAME * max(abs(self.old), abs(self.new)):
            return "same"
        return "better" if (self.new < self.old) == self.is_error else "WORSE"

    def __str__(self) -> str:
        old, new = (f"{value:.1%}" if self.is_error else f"{value:.3f}" for value in (self.old, self.new))
        return f"  {self.name:30}{old:>8}{new:>8}  {self.change}"


@dataclass
class Comparison:
    images: int
    which: str
    figures: list[Figure]
    newly_wrong: list[str]
    """The images that only the new model gets wrong."""
    lacking: str | None = None
    """The kind of part that the images lack, if the model passes parts."""

    def conclusion(self) -> str:
        better = ", ".join(figure.name for figure in self.figures if figure.change == "better")
        worse = ", ".join(figure.name for figure in self.figures if figure.change == "WORSE")
        if self.lacking:
            state = f"WORSE in: {worse}" if worse else "no worse"
            return (
                f"On these the new model is {state}. But none of them is a {self.lacking} part, so it is not known "
                "which model is the better one. Put good and defective parts in a folder named test."
            )
        if better and worse:
            return f"The new model is WORSE in: {worse}. It is better in: {better}."
        if worse:
            return "The new model is WORSE than the old one. Keep the old one, and check the new labels."
        return "The new model is better than the old one." if better else "The new model is as good as the old one."

    def __str__(self) -> str:
        lines = [f"Old and new on the same {counted(self.images, 'image')} ({self.which}):"]
        lines += [f"  {'':30}{'old':>8}{'new':>8}", *map(str, self.figures)]
        if self.newly_wrong:
            rest = len(self.newly_wrong) - _MOST_NAMED
            lines.append("Right before, and wrong now:")
            lines += [f"  {name}" for name in self.newly_wrong[:_MOST_NAMED]]
            if rest > 0:
                lines.append(f"  and {rest} more")
        if self.images < _FEW_IMAGES:
            lines.append("On so few images, a small difference may be chance.")
        return "\n".join([*lines, self.conclusion()])


class _Answer(NamedTuple):
    name: str
    check: Check
    part: Judged | None
    """Its verdict beside its truth, if the model passes whole parts."""


def compare(old: Model[Any], new: Model[Any], data: DataModule[Any]) -> list[Comparison]:
    """Scores both models on held-out images. `new` was fitted from `old`, so it knows which either has seen."""
    comparisons, cause = [], "None of the held-out images has a label."
    try:
        if old.header()["camera"].get("roi") != new.header()["camera"].get("roi"):
            raise InputError("Their rois differ, so they don't see the same pictures. Run `indzoo test` on each.")
        data.meet(new, "test")
        comparisons.append(_compare_on(old, new, data, data.which_are_tested()))
    except InputError as error:
        cause = str(error)
    if data.always_draws:  # most of what it knows comes from the simulator, and can be forgotten too
        simulator: Any = type(data)
        comparisons.append(_compare_on(old, new, simulator.simulated(_SIMULATED_IMAGES), "simulated"))
    if not any(comparisons):
        raise InputError(cause)
    return [comparison for comparison in comparisons if comparison]


def _compare_on(old: Model[Any], new: Model[Any], data: DataModule[Any], which: str) -> Comparison | None:
    before, after = _collect_answers(old, data), _collect_answers(new, data)
    if not after:
        return None
    old_errors, old_merits = _score_answers(before)
    new_errors, new_merits = _score_answers(after)
    old_values = old_errors | old_merits
    figures = [
        Figure(name, old_values[name], value, is_error=name in new_errors)
        for name, value in (new_errors | new_merits).items()
        if name in old_values
    ]
    pairs = zip(before, after, strict=True)
    newly_wrong = [f"{now.name} ({now.check.fault})" for then, now in pairs if now.check.fault and not then.check.fault]
    kinds = {"good" if answer.part.is_good else "defective" for answer in after if answer.part}
    lacking = ({"good", "defective"} - kinds).pop() if len(kinds) == 1 else None
    return Comparison(len(after), which, figures, newly_wrong, lacking)


def _collect_answers(model: Model[Any], data: DataModule[Any]) -> list[_Answer]:
    answers = []
    for frame, expected in data.test_cases(_MOST_IMAGES):
        if not expected.is_known:
            continue
        result = model.predict(frame)
        view, name = result.view(), str(frame.source or f"image {frame.index + 1}")
        part = None
        if expected.label is not None and expected.is_good is not None:
            part = Judged(name, expected.label, expected.is_good, view.score or 0.0, view.verdict, view.words)
        answers.append(_Answer(name, check(result, view, expected), part))
    return answers


def _score_answers(answers: list[_Answer]) -> tuple[dict[str, float], dict[str, float]]:
    """Returns the figures that the images allow, by name: the shares of errors, and those where higher is better."""
    checks = [answer.check for answer in answers]
    if merits := [checked.merit for checked in checks if checked.merit]:
        names, values = zip(*merits, strict=True)
        return {}, {f"mean {names[0]}": float(np.mean(values))}
    faults = [checked.fault for checked in checks]
    errors = {"wrong images": sum(map(bool, faults)) / len(faults)}
    if not any(checked.said for checked in checks):  # its findings are held against marked places
        errors["with a missed defect"] = faults.count(ESCAPE) / len(faults)
        errors["with a false alarm"] = faults.count(FALSE_REJECT) / len(faults)
    parts = PartScores(answer.part for answer in answers if answer.part)
    figures = parts.figures() if parts.judged else {}
    errors |= {name.replace("_", " "): figures[name] for name in ("escapes", "false_rejects") if name in figures}
    if "auroc" not in figures:
        return errors, {}
    escapes = escapes_at(parts.scores(good=True), parts.scores(good=False), _FIXED_REJECTS)
    errors[f"escapes at {_FIXED_REJECTS:.0%} false rejects"] = escapes
    return errors, {"AUROC": figures["auroc"]}
