"""How a model is written to a weights file or a Lightning checkpoint, and restored from one."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, ClassVar, Self

import torch
from lightning import LightningModule
from torch import nn

from indzoo.camera import CameraOptions
from indzoo.errors import InputError
from indzoo.io.files import PathLike, user_path
from indzoo.pipelines.base import from_settings
from indzoo.weights.catalogue import variant_of
from indzoo.weights.checksum import check_archive
from indzoo.weights.format import FORMAT_VERSION, KEY, Header, check_header, weights_path, write_weights
from indzoo.weights.migrations import upgrade_header, upgrade_tensors
from indzoo.weights.provenance import Provenance

_LOSS_KEYS = "loss."


class SaveableModule(LightningModule):
    """The part of a model that saves it. All that is no tensor goes through `header` and comes back in `restore`."""

    tied_arguments: ClassVar[tuple[str, ...]] = ()
    """The arguments that training sets, or without which the weights mean something else. They come with those."""

    def __init__(self) -> None:
        super().__init__()
        self.camera: CameraOptions = {}
        """The set-up that is saved with the weights, such as `roi`, and so the defaults of `predict`."""
        self.provenance = Provenance()
        self.thresholds: Any = None
        """The constants that decide its verdicts, as a frozen dataclass, or None. They are saved with the weights."""

    @property
    def card(self) -> dict[str, Any]:
        """Where the weights come from: data, terms and scores."""
        return self.provenance.card

    @card.setter
    def card(self, card: dict[str, Any]) -> None:
        self.provenance.card = card

    def save(self, path: PathLike, half: bool = False) -> None:
        """Writes one file that `indzoo.load` opens. `half` rounds the parameters to float16, halving its size."""
        tensors = self.state_dict()
        if half:
            tensors |= {name: parameter.half() for name, parameter in self.named_parameters()}
        write_weights(weights_path(path), self.header(), _without_loss(tensors))

    def header(self) -> Header:
        """Returns all that rebuilds the model, but for its tensors, as plain JSON values."""
        header = {
            "format": FORMAT_VERSION,
            "class": type(self).__name__,
            # LightningCLI adds private entries, which are no arguments.
            "arguments": {name: value for name, value in self.hparams.items() if not name.startswith("_")},
            "card": self.card,
            "camera": {name: value for name, value in self.camera.items() if value is not None},
            "thresholds": None if self.thresholds is None else asdict(self.thresholds),
            "seen": self.provenance.seen,
            "taught": self.provenance.taught,
            "taught_from": self.provenance.taught_from,
        }
        # NumPy values among the arguments would save well and then be refused by a weights-only load.
        return json.loads(json.dumps(header, default=lambda value: value.tolist()))

    def restore(self, header: Header, arguments: Mapping[str, Any]) -> None:
        """Takes on a header of today's format. `arguments` are the stored ones, with any that the user replaced."""
        self.provenance = Provenance.from_header(header)
        self.camera = header["camera"]
        if self.thresholds is not None:
            self.thresholds = from_settings(type(self.thresholds), header["thresholds"] or {})
        self.hparams.update({name: arguments[name] for name in self.tied_arguments if name in arguments})

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        tensors = _without_loss(state_dict)
        if KEY in tensors:  # from a process that a notebook started; see SeveralProcesses
            header = json.loads(tensors.pop(KEY))
            self.restore(header, header["arguments"])
        if isinstance(self.loss, nn.Module):  # weights load with any loss, or none
            for key, present in self.loss.state_dict(prefix=_LOSS_KEYS).items():
                tensors[key] = state_dict.get(key, present)
        return super().load_state_dict(tensors, strict, assign)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        if isinstance(checkpoint_path, str | os.PathLike):
            check_archive(user_path(checkpoint_path))
            # Lightning builds the model before any hook runs, so it needs the upgraded arguments now.
            kwargs = _arguments_to_supply(user_path(checkpoint_path), variant_of(cls)) | kwargs
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = self.header()
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = dict(checkpoint[KEY]["arguments"])

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored, variant = check_header(checkpoint.get(KEY), "This checkpoint"), variant_of(type(self))
        checkpoint["state_dict"] = upgrade_tensors(checkpoint["state_dict"], stored, variant)
        other_tensors = _without_loss(checkpoint["state_dict"]).keys() != _without_loss(self.state_dict()).keys()
        if stored["class"] != type(self).__name__ and other_tensors:
            raise InputError(f"This checkpoint holds a {stored['class']}. Open it with that class or `indzoo.load`.")
        # Lightning has put the keywords of `load_from_checkpoint` among these.
        given = checkpoint.get(self.CHECKPOINT_HYPER_PARAMS_KEY, stored["arguments"])
        arguments = upgrade_header(stored | {"arguments": given}, variant)["arguments"]
        self.restore(upgrade_header(stored, variant), arguments)


def _arguments_to_supply(path: Path, variant: str) -> dict[str, Any]:
    """Returns the arguments of a checkpoint's upgraded header that Lightning would not find, or would find outdated."""
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        header = checkpoint[KEY]
    except OSError, RuntimeError, KeyError, UnpicklingError:  # it is remote, or Lightning will say what is wrong
        return {}
    found = checkpoint.get(LightningModule.CHECKPOINT_HYPER_PARAMS_KEY, {})
    arguments = upgrade_header(check_header(header, path), variant)["arguments"]
    return {name: value for name, value in arguments.items() if name not in found or found[name] != value}


def _without_loss(tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(_LOSS_KEYS)}
