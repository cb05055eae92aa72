"""The weights file: safetensors, with a checksum and a JSON header that says how to rebuild the model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from indzoo.errors import InputError
from indzoo.io.files import PathLike, replacing, user_path
from indzoo.weights.checksum import BLANK, add_checksum, damaged, is_intact

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 3
SUFFIX = ".safetensors"
KEY = "indzoo"  # the header's place in a safetensors file's metadata, and in a Lightning checkpoint

type Header = dict[str, Any]

_UNWRITTEN_TAIL = bytes(4096)  # what an interrupted copy leaves at the end of a file of the right length


def weights_path(path: PathLike) -> Path:
    if Path(path).suffix != SUFFIX:
        raise InputError(f"A weights file's name must end in {SUFFIX}, which {path} does not.")
    return user_path(path)


def check_header(header: Any, name: object) -> Header:
    """Returns the header as it is, if indzoo wrote it in a format that this release reads."""
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise InputError(f"{name} was not saved by indzoo: it holds some other program's weights.")
    if header["format"] > FORMAT_VERSION:
        raise InputError(
            f"{name} was saved by a newer indzoo (format {header['format']}; this one reads up to {FORMAT_VERSION}). "
            "Upgrade indzoo."
        )
    if missing := {"class", "arguments", "card", "seen"} - header.keys():
        raise InputError(f"{name} is damaged: its header lacks {', '.join(sorted(missing))}.")
    return header


def read_header(path: Path) -> Header:
    """Returns a file's header in the format that it was written in; see `migrations.upgrade_header`."""
    return check_header(_metadata(path)[0], path)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Returns an undamaged file's tensors under their stored keys; see `migrations.upgrade_tensors`."""
    from safetensors.torch import load

    data = path.read_bytes()  # read, not mapped: the user may save over this file while the model lives
    header, checksum = _metadata(path)
    tensors = load(data)
    if checksum or check_header(header, path)["format"] > 1:
        sound = is_intact(data, checksum)
    else:  # format 1 has no checksum, so only plain damage shows
        sound = not data.endswith(_UNWRITTEN_TAIL) and all(tensor.isfinite().all() for tensor in tensors.values())
    if not sound:
        raise damaged(path)
    return tensors


def _metadata(path: Path) -> tuple[Any, str]:
    """Returns the header as it was written, and the checksum."""
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
        return json.loads(metadata.get(KEY, "null")), metadata.get("checksum", "")
    except SafetensorError, json.JSONDecodeError:
        raise InputError(f"{path} is cut off or damaged, or is not a weights file.") from None


def write_weights(path: Path, header: Header, tensors: dict[str, Tensor]) -> None:
    from safetensors.torch import save

    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    data = add_checksum(save(plain, {KEY: json.dumps(header), "checksum": BLANK}))
    with replacing(path) as partial:
        partial.write_bytes(data)
