"""Classification figures, all from one confusion matrix."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics.classification import MulticlassConfusionMatrix


class ClassScores(MulticlassConfusionMatrix):
    """`compute` gives the confusion matrix, truth by rows; `figures` what follows from it."""

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__(len(classes))
        self.classes = list(classes)

    def figures(self) -> dict[str, Tensor]:
        """Returns accuracy over images, macro F1, and each class's figures. Classes with no images are left out."""
        matrix = self.compute().float()
        right, true, predicted = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
        by_class = {
            "recall": right / true,
            "precision": right / predicted.clamp_min(1),
            "f1": 2 * right / (true + predicted),
        }
        figures = {"accuracy": right.sum() / true.sum(), "macro_f1": by_class["f1"][true > 0].mean()}
        for place in torch.nonzero(true).flatten():
            figures |= {f"{figure}/{self.classes[place]}": values[place] for figure, values in by_class.items()}
        return figures
