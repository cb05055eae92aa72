"""The command line's options for `fit` and `test`, which depend on the model that it names."""

import inspect
import logging
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import indzoo
from indzoo.cli.parser import CommandParser
from indzoo.loading import refuse_exported, require_pytorch
from indzoo.weights.catalogue import MODEL_CLASSES, family_of


class NamedModel:
    """The model that a command names: weights, which are read only once, or a class to start afresh from."""

    def __init__(self, name: str) -> None:
        refuse_exported(name)
        require_pytorch("Training or testing")
        from indzoo.models.loading import model_class, read_weights

        self.name = name
        self.weights = None if name in MODEL_CLASSES else read_weights(name)
        self.model_class = model_class(self.weights[0]["class"] if self.weights else name)
        self.data_class = getattr(indzoo, family_of(self.model_class).data)

    def add_options(self, parser: CommandParser) -> None:
        """Adds the options of the model, of its data, and of Lightning's Trainer."""
        from lightning import Trainer

        parser.add(self.model_class, skip=["loss", "like_timm"])
        if self.weights:
            parser.show_defaults(self.weights[0]["arguments"])
        parser.add(self.data_class, skip=["root"])
        parser.add(Trainer)

    def build(self, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Returns the model, built with its share of `options`, and the options for its data and the Trainer."""
        from lightning import seed_everything

        from indzoo.models.loading import rebuild

        for_model = inspect.signature(self.model_class).parameters
        for_data = inspect.signature(self.data_class).parameters
        arguments = {name: value for name, value in options.items() if name in for_model}
        others = {name: value for name, value in options.items() if name in for_data or name not in for_model}
        seed_everything(options.get("seed", 0), verbose=False)
        model = rebuild(*self.weights, self.name, arguments) if self.weights else self.model_class(**arguments)
        return model, others


def first_argument(words: Sequence[str]) -> str | None:
    """Returns the first word that is neither an option nor its value."""
    for before, word in pairwise(["", *words]):
        is_value = before.startswith("--") and "=" not in before and before != "--help"
        if not is_value and not word.startswith("-"):
            return word
    return None


def without_further_data(words: Sequence[str], model: str | None) -> tuple[list[str], list[str]]:
    """Returns the words without B, and B, for `--data A B` or `--data A --data B`. `--data A MODEL` keeps its model."""
    kept: list[str] = []
    data: list[str] = []
    in_data = False
    for word in words:
        name, _, value = word.partition("=")
        if name == "--data":
            in_data = True
            data += [value] if value else []
        elif in_data and not word.startswith("--") and (word != model or model in kept or not data):
            data.append(word)
        else:
            in_data = False
            kept.append(word)
    return kept + [f"--data={first}" for first in data[:1]], data[1:]


def quieten_lightning() -> None:
    """Silences Lightning's tips, which are for people who write a Trainer's arguments themselves."""
    from lightning.fabric.utilities.warnings import PossibleUserWarning

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", module="lightning")
