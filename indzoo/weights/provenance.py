"""Where a model's weights come from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from indzoo.weights.format import Header


@dataclass
class Provenance:
    """The card of a model's weights, and the images that they have learnt from."""

    card: dict[str, Any] = field(default_factory=dict)
    """Data, terms and scores."""
    seen: dict[str, str] = field(default_factory=dict)
    """The digest of each image that the model has met, with "train" or "val"."""
    taught: dict[str, str] | None = None
    """The class of each labelled image of a user's latest fit, by its digest. None for new or published weights."""
    taught_from: list[str] = field(default_factory=list)
    """The names of that fit's folders and files, without their paths."""

    @classmethod
    def from_header(cls, header: Header) -> Provenance:
        if is_published(header["card"]):
            return cls(header["card"], header["seen"])
        return cls(header["card"], header["seen"], header["taught"], header["taught_from"])

    def start_training(self) -> None:
        if "scores" in self.card:  # they describe the weights that training is about to change
            self.card = {"fine_tuned_from": {key: value for key, value in self.card.items() if key != "scores"}}
        self.taught = self.taught or {}

    def record_images(self, trained: Iterable[str], validated: Iterable[str]) -> None:
        for digest in validated:
            self.seen.setdefault(digest, "val")  # an image that was once trained on stays so
        self.seen.update(dict.fromkeys(trained, "train"))

    def record_labels(self, labelled: Mapping[str, str], names: Sequence[str]) -> None:
        self.taught, self.taught_from = dict(labelled), list(names)


def is_published(card: Mapping[str, Any]) -> bool:
    """Returns whether the card is that of weights to start from, and not of a user's fit."""
    return "scores" in card and "fine_tuned_from" not in card
