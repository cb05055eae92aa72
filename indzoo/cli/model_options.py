"""The command line's options for `fit` and `test`, which depend on the model that it names."""

import inspect
import logging
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import indzoo
from indzoo.cli.parser import Options
from indzoo.loading import refuse_exported, require_pytorch
from indzoo.weights.catalogue import MODEL_CLASSES, family_of


class NamedModel:
    """Weights, which are read once, or a class to start afresh from."""

    def __init__(self, name: str) -> None:
        refuse_exported(name)
        require_pytorch("Training or testing")
        from indzoo.models.loading import model_class, read_weights

        self.name = name
        self.weights = None if name in MODEL_CLASSES else read_weights(name)
        self.kind = model_class(self.weights[0]["class"] if self.weights else name)
        self.data_kind = getattr(indzoo, family_of(self.kind).data)

    def add_options(self, options: Options) -> None:
        """Those of the model, of its data, and of Lightning's Trainer."""
        from lightning import Trainer

        saved = self.weights[0]["arguments"] if self.weights else {}
        options.add(self.kind, self.kind.__name__, skip=["loss"], defaults=saved)
        options.add(self.data_kind, self.data_kind.__name__, skip=["root"])
        options.add(Trainer, "Lightning's Trainer", defaults=dict.fromkeys(inspect.signature(Trainer).parameters))

    def built(self, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The model with its own options, and those for its data and the Trainer."""
        from lightning import seed_everything

        from indzoo.models.loading import rebuild

        own, for_data = (inspect.signature(taker).parameters for taker in (self.kind, self.data_kind))
        arguments = {name: value for name, value in options.items() if name in own}
        others = {name: value for name, value in options.items() if name in for_data or name not in own}
        seed_everything(options.get("seed", 0), verbose=False)
        return rebuild(*self.weights, self.name, arguments) if self.weights else self.kind(**arguments), others


def first_argument(words: Sequence[str]) -> str | None:
    """The first word that is neither an option nor its value."""
    for before, word in pairwise(["", *words]):
        is_value = before.startswith("--") and "=" not in before and before not in ("--help", "--forget")
        if not is_value and not word.startswith("-"):
            return word
    return None


def without_further_data(words: Sequence[str], model: str | None) -> tuple[list[str], list[str]]:
    """Takes B out of `--data A B` and `--data A --data B`. The parser would also take the model in `--data A MODEL`."""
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
    """Its tips are for people who write a Trainer's arguments themselves."""
    from lightning.fabric.utilities.warnings import PossibleUserWarning

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", module="lightning")
