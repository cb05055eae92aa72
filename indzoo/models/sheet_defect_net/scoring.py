"""What a validation or a test makes of `predict`'s results: figures, pictures, and the images that were wrong."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from indzoo.metrics import ClassScores
from indzoo.metrics.verdicts import Truth, VerdictScores
from indzoo.results.checking import NO_CLASS, class_said
from indzoo.results.classified import Classified

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ESCAPES_TO_CHOOSE = (0, 0.01, 0.02, 0.05, 0.1, 0.2)


class Scoring:
    def __init__(self, classes: Sequence[str], normal_class: str | None) -> None:
        self.classes, self.normal_class = list(classes), normal_class
        self.columns = self.classes if normal_class is None else [*classes, NO_CLASS]
        self.names = ClassScores(self.columns)
        self.names.sync_on_compute = self.names._to_sync = False  # every rank scores every image
        self.verdicts = None if normal_class is None else VerdictScores(normal_class)

    def update(self, results: list[Classified], targets: torch.Tensor, truths: list[Truth] | None = None) -> None:
        """Scores a batch by its labels. A label of -1 is a defect of a class that the model does not know."""
        labels = targets.tolist()
        truths = truths or [Truth(self.classes[label]) for label in labels]
        for result, label, truth in zip(results, labels, truths, strict=True):
            if self.verdicts:
                self.verdicts.update(result, truth)
            if label >= 0:
                self.names.update(torch.tensor([self.columns.index(self._said(result, truth))]), torch.tensor([label]))

    def _said(self, result: Classified, truth: Truth) -> str:
        marked = [name for name, _, _ in truth.marks]
        return class_said(result.label, result.verdict == "ok", self.classes, self.normal_class, truth.label, marked)

    def figures(self) -> dict[str, float]:
        figures = self.verdicts.figures() if self.verdicts else {}
        if self.names.update_called:
            figures |= {name: float(value) for name, value in self.names.figures().items()}
        return figures

    def pictures(self, limit: float | None) -> dict[str, Figure]:
        from indzoo.results.figure import confusion_figure, limits_figure

        pictures: dict[str, Figure] = {}
        if self.names.update_called:
            pictures["confusion"] = confusion_figure(self.names.compute().numpy(), self.columns)
        if self.verdicts and "auroc" in self.verdicts.figures():
            pictures["limits"] = limits_figure(*self.verdicts.curve(), limit)
        return pictures

    def in_words(self, limit: float | None) -> str:
        if self.verdicts is None:
            return ""
        lines = []
        for part in self.verdicts.wrong():
            what = f"False reject: {part.name} ({part.reason}" if part.is_good else f"Escape: {part.name} ({part.label}"
            lines.append(f"{what}; score {part.score:.3f})")
        if limit is not None and "auroc" in self.verdicts.figures():
            limits, escapes, rejects = self.verdicts.curve()
            lines += [
                f"The pass limit is {limit:.3f}. On these images, others would give:",
                "  limit   escapes  good not passed",
            ]
            for place in sorted({int(np.searchsorted(escapes, most, "right")) - 1 for most in _ESCAPES_TO_CHOOSE}):
                between = limits[place : place + 2].mean()  # so that it gives the same when it is rounded
                lines.append(f"  {between:.4f}  {escapes[place]:7.1%}  {rejects[place]:15.1%}")
        return "\n".join(lines)
