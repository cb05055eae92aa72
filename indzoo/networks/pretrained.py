"""Pretrained networks: those in the package, and timm's, which are the only thing that indzoo ever downloads."""

from typing import Any

from torch import Tensor, nn

from indzoo.errors import InputError
from indzoo.weights.catalogue import STARTING_WEIGHTS
from indzoo.weights.format import SUFFIX, read_tensors


def timm_model(name: str, pretrained: bool, **options: Any) -> nn.Module:
    import timm

    _check_name(name)
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except OSError as error:
        raise InputError(
            f"This needs the ImageNet weights timm/{name} from huggingface.co, and the download failed. To supply "
            f"them by hand, run `hf download timm/{name}` on a connected machine and copy its "
            "~/.cache/huggingface folder to this one."
        ) from error


def takes_any_size(name: str) -> bool:
    """Returns whether a timm model takes images of any size, as a vision transformer does not."""
    import timm

    _check_name(name)
    config = timm.get_pretrained_cfg(name)
    return not (config and config.fixed_input_size)


def packaged_tensors(name: str) -> dict[str, Tensor]:
    """Returns the weights of a network in the package that models start from: "segmenter" or "memory-backbone"."""
    return read_tensors(STARTING_WEIGHTS / f"{name}{SUFFIX}")


def _check_name(name: str) -> None:
    import timm

    if not timm.is_model(name):
        raise InputError(f"timm has no model named {name!r}. `timm.list_pretrained()` lists them.")
