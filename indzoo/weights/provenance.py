"""Where a model's weights come from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Provenance:
    card: dict[str, Any] = field(default_factory=dict)
    """Data, terms and scores."""
    seen: dict[str, str] = field(default_factory=dict)
    """The digest of each image that the model has met, with "train" or "val"."""

    def start_training(self) -> None:
        if "scores" in self.card:  # they describe the weights that training is about to change
            self.card = {"fine_tuned_from": {key: value for key, value in self.card.items() if key != "scores"}}

    def meet(self, trained: Iterable[str], validated: Iterable[str]) -> None:
        for digest in validated:
            self.seen.setdefault(digest, "val")  # an image that was once trained on stays so
        self.seen.update(dict.fromkeys(trained, "train"))
