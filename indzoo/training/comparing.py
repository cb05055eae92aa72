"""An earlier model and its successor, side by side on images that neither has learnt from."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from indzoo.data.base import DataModule
from indzoo.errors import InputError, counted
from indzoo.metrics.verdicts import auroc, escapes_at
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
    """It is a share of the images, and lower is better."""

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
        better, worse = (", ".join(f.name for f in self.figures if f.change == own) for own in ("better", "WORSE"))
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
            lines += [f"  {name}" for name in self.newly_wrong[:_MOST_NAMED]] + [f"  and {rest} more"] * (rest > 0)
        if self.images < _FEW_IMAGES:
            lines.append("On so few images, a small difference may be chance.")
        return "\n".join([*lines, self.conclusion()])


class _Answer(NamedTuple):
    name: str
    is_good: bool | None
    passes: bool
    score: float | None
    check: Check


def compare(old: Model[Any], new: Model[Any], data: DataModule[Any]) -> list[Comparison]:
    """`new` was fitted from `old`, so it has a record of the images that either has seen."""
    comparisons, cause = [], "None of the held-out images has a label."
    try:
        data.meet(new, "test")
        comparisons.append(_compared(old, new, data, data.which_are_tested()))
    except InputError as error:
        cause = str(error)
    if data.always_draws:  # most of what it knows comes from the simulator, and can be forgotten too
        simulator: Any = type(data)
        comparisons.append(_compared(old, new, simulator.simulated(_SIMULATED_IMAGES), "simulated"))
    if not any(comparisons):
        raise InputError(cause)
    return [comparison for comparison in comparisons if comparison]


def _compared(old: Model[Any], new: Model[Any], data: DataModule[Any], which: str) -> Comparison | None:
    before, after = _answers(old, data), _answers(new, data)
    if not after:
        return None
    olds, news = _figures(before), _figures(after)
    figures = [Figure(name, olds[name][0], *news[name]) for name in news if name in olds]
    pairs = zip(before, after, strict=True)
    newly_wrong = [f"{now.name} ({now.check.fault})" for then, now in pairs if now.check.fault and not then.check.fault]
    sides = {own.is_good for own in after if own.check.said}
    lacking = "defective" if sides == {True} else "good" if sides == {False} else None
    return Comparison(len(after), which, figures, newly_wrong, lacking)


def _answers(model: Model[Any], data: DataModule[Any]) -> list[_Answer]:
    answers = []
    for frame, expected in data.test_cases(_MOST_IMAGES):
        if expected.is_known:
            result = model.predict(frame)
            view, name = result.view(), str(frame.source or f"image {frame.index + 1}")
            checked = check(result, view, expected)
            answers.append(_Answer(name, expected.is_good, view.verdict == "ok", view.score, checked))
    return answers


def _figures(answers: list[_Answer]) -> dict[str, tuple[float, bool]]:
    """Those that the images allow, each with whether it is an error."""
    if merits := [own.check.merit for own in answers if own.check.merit]:
        return {f"mean {merits[0][0]}": (float(np.mean([value for _, value in merits])), False)}
    figures = {"wrong images": (float(np.mean([bool(own.check.fault) for own in answers])), True)}
    judged = [own for own in answers if own.check.said]
    if not judged:  # its findings are held against marked places
        for name, fault in ("with a missed defect", ESCAPE), ("with a false alarm", FALSE_REJECT):
            figures[name] = float(np.mean([own.check.fault == fault for own in answers])), True
    good, defective = ([own for own in judged if own.is_good is side] for side in (True, False))
    if defective:
        figures["escapes"] = float(np.mean([own.passes for own in defective])), True
    if good:
        figures["false rejects"] = float(np.mean([not own.passes for own in good])), True
    if good and defective:
        of_good, of_defective = (np.array([own.score for own in side]) for side in (good, defective))
        escapes = escapes_at(of_good, of_defective, _FIXED_REJECTS)
        figures[f"escapes at {_FIXED_REJECTS:.0%} false rejects"] = escapes, True
        figures["AUROC"] = auroc(of_good, of_defective), False
    return figures
