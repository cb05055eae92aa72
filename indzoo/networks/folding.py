"""Merging batch norms into convs: faster, and a handful of images can't upset their statistics."""

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def fold_batch_norms(network: nn.Module, probe: Tensor) -> None:
    """Folds each batch norm into its conv, in place. The network is run on `probe`, to see which follows which."""
    last_conv: nn.Conv2d | None = None
    last_output: Tensor | None = None
    pairs: dict[nn.Module, nn.Conv2d] = {}

    def watch(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        nonlocal last_conv, last_output
        if isinstance(module, nn.Conv2d):
            last_conv, last_output = module, output
        elif last_conv is not None and inputs[0] is last_output:
            pairs[module] = last_conv

    hooks = [m.register_forward_hook(watch) for m in network.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
    network(probe)
    for hook in hooks:
        hook.remove()
    for parent in list(network.modules()):
        for name, norm in parent.named_children():
            if norm in pairs:
                fused = fuse_conv_bn_eval(pairs[norm], norm)  # type: ignore[arg-type]
                pairs[norm].weight, pairs[norm].bias = fused.weight, fused.bias
                setattr(parent, name, getattr(norm, "act", nn.Identity()))  # timm's norms carry their activation
