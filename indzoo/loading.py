"""Opening a model of either kind. Only weights and checkpoints import PyTorch."""

from importlib.util import find_spec
from typing import Any

from indzoo.errors import InputError
from indzoo.io.files import PathLike, user_path


def load(source: PathLike, **arguments: Any) -> Any:
    """Returns the model in a shipped weights file (see `list_weights`), or a .safetensors, .ckpt or .onnx file.

    It is on the CPU. `arguments` replace saved ones, such as `learning_rate`. No pickled code runs and nothing is
    downloaded. An exported file needs no PyTorch, and can only `predict` and `stream`.
    """
    if not is_exported(source):
        require_pytorch(f"Opening {source}")
        from indzoo.models import loading

        return loading.load(source, **arguments)
    if arguments:
        raise InputError(f"An exported file's {', '.join(arguments)} can't be changed. Load its weights, and export.")
    from indzoo.pipelines.exported import Exported

    return Exported(user_path(source))


def is_exported(source: PathLike) -> bool:
    return user_path(source).suffix.lower() == ".onnx"


def refuse_exported(source: PathLike) -> None:
    if is_exported(source):
        raise InputError(f"{source} is an exported file, which can only predict. Give the weights that it came from.")


def require_pytorch(doing: str) -> None:
    if find_spec("torch") is None:
        raise InputError(f"{doing} needs PyTorch, which is not installed. Here, only an exported .onnx file can run.")
