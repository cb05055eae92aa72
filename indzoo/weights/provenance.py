"""Where a model's weights come from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from indzoo.weights.catalogue import SHIPPED
from indzoo.weights.format import Header, read_header


@dataclass
class Provenance:
    card: dict[str, Any] = field(default_factory=dict)
    """Data, terms and scores."""
    seen: dict[str, str] = field(default_factory=dict)
    """The digest of each image that the model has met, with "train" or "val"."""
    taught: dict[str, str] | None = None
    """The class of each labelled image of a user's latest fit, by its digest. None for new or published weights."""
    taught_from: list[str] = field(default_factory=list)
    """The names of that fit's folders and files, without their paths."""

    @classmethod
    def of(cls, header: Header, all_labelled: bool) -> Provenance:
        """`all_labelled` says whether every image that its job learns from has a label."""
        card, seen = header["card"], header["seen"]
        if "scores" in card and "fine_tuned_from" not in card:
            return cls(card, seen)
        if "taught" in header:
            return cls(card, seen, header["taught"], header["taught_from"])
        # Format 1 kept one record, of the user's images and of those that the shipped weights had learnt.
        shipped = {digest for path in SHIPPED.values() for digest in read_header(path)["seen"]}
        own = [digest for digest, split in seen.items() if split == "train" and digest not in shipped]
        return cls(card, seen, dict.fromkeys(own if all_labelled else (), ""))

    def start_training(self) -> None:
        if "scores" in self.card:  # they describe the weights that training is about to change
            self.card = {"fine_tuned_from": {key: value for key, value in self.card.items() if key != "scores"}}
        self.taught = self.taught or {}

    def meet(self, trained: Iterable[str], validated: Iterable[str]) -> None:
        for digest in validated:
            self.seen.setdefault(digest, "val")  # an image that was once trained on stays so
        self.seen.update(dict.fromkeys(trained, "train"))

    def teach(self, labelled: Mapping[str, str], names: Sequence[str]) -> None:
        self.taught, self.taught_from = dict(labelled), list(names)
