"""The weights file: safetensors, with a JSON header that says how to rebuild the model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from indzoo.errors import InputError
from indzoo.io.files import PathLike, replacing

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
KEY = "indzoo"  # the header's place in a safetensors file's metadata, and in a Lightning checkpoint

Header = dict[str, Any]


def weights_path(path: PathLike) -> Path:
    if Path(path).suffix != SUFFIX:
        raise InputError(f"A weights file's name must end in {SUFFIX}, which {path} does not.")
    return Path(path)


def checked_header(header: Any, name: object) -> Header:
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise InputError(f"{name} was not saved by indzoo: it holds some other program's weights.")
    if header["format"] > FORMAT_VERSION:
        raise InputError(
            f"{name} was saved by a newer indzoo (format {header['format']}; this one reads up to {FORMAT_VERSION}). "
            "Upgrade indzoo."
        )
    if missing := {"class", "arguments", "card", "bit_depth", "seen"} - header.keys():
        raise InputError(f"{name} is damaged: its header lacks {', '.join(sorted(missing))}.")
    return header


def read_header(path: Path) -> Header:
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {}).get(KEY, "null"))
    except (SafetensorError, json.JSONDecodeError):
        raise InputError(f"{path} is cut off or damaged, or is not a weights file.") from None
    return checked_header(header, path)


def write_weights(path: Path, header: Header, tensors: "dict[str, Tensor]") -> None:
    from safetensors.torch import save

    data = save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, {KEY: json.dumps(header)})
    with replacing(path) as partial:
        partial.write_bytes(data)
