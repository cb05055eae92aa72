"""ImageNet backbones from timm: the only thing that indzoo ever downloads."""

from typing import Any

from torch import nn

from indzoo.errors import InputError


def timm_model(name: str, pretrained: bool, **options: Any) -> nn.Module:
    import timm

    if not timm.is_model(name):
        raise InputError(f"timm has no model named {name!r}. `timm.list_pretrained()` lists them.")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except OSError as error:
        raise InputError(
            f"This needs the ImageNet weights timm/{name} from huggingface.co, and the download failed. To supply "
            f"them by hand, run `hf download timm/{name}` on a connected machine and copy its "
            "~/.cache/huggingface folder to this one."
        ) from error
