"""Rewriting layers as equal ones that ONNX Runtime has 8-bit kernels for, so that values seldom leave 8 bits.

Those kernels want the channels last, and do only plain convs, with many inputs and a multiple of 16 outputs.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CHANNELS_AT_A_TIME = 16


def rewrite_for_int8(network: nn.Module) -> None:
    """Replaces the layers that have no fast 8-bit kernel, in place."""
    for name, layer in network.named_children():
        if type(layer) is nn.ConvTranspose2d and _is_plain(layer) and layer.kernel_size == layer.stride == (2, 2):
            setattr(network, name, _TransposedAsConv(layer))
        elif type(layer) is nn.Conv2d and _is_plain(layer) and _reads_cells(layer):
            setattr(network, name, _ConvOnCells(layer))
        elif type(layer) is nn.Conv2d and _is_plain(layer) and _is_narrowing(layer):
            setattr(network, name, _WidenedConv(layer))
        else:
            rewrite_for_int8(layer)


def _is_plain(layer: nn.Conv2d | nn.ConvTranspose2d) -> bool:
    return layer.groups == 1 and layer.dilation == (1, 1) and layer.padding_mode == "zeros" and layer.bias is not None


def _reads_cells(conv: nn.Conv2d) -> bool:
    return (conv.kernel_size, conv.stride, conv.padding) == ((12, 12), (4, 4), (4, 4))


def _is_narrowing(conv: nn.Conv2d) -> bool:
    is_usual = (conv.kernel_size, conv.stride, conv.padding) == ((3, 3), (1, 1), (1, 1))
    return is_usual and conv.out_channels < CHANNELS_AT_A_TIME < conv.in_channels


class _RewrittenConv(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.detach().contiguous())
        self.bias = nn.Parameter(bias.detach().contiguous())


class _TransposedAsConv(_RewrittenConv):
    """A 2x2 transposed conv, as a 1x1 conv that gives all four pixels."""

    def __init__(self, layer: nn.ConvTranspose2d) -> None:
        weight = layer.weight.permute(2, 3, 1, 0).flatten(0, 2)
        super().__init__(weight[..., None, None], layer.get_parameter("bias").repeat(4))

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        channels = len(self.bias) // 4
        four = F.conv2d(x, self.weight, self.bias).permute(0, 2, 3, 1)
        rows = four.reshape(-1, width, 2, 2 * channels).transpose(1, 2)
        return rows.reshape(batch, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


class _ConvOnCells(_RewrittenConv):
    """A 12x12 conv of stride 4, as a 3x3 conv on cells of 4x4 pixels. The image's sides must be multiples of 4."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__(F.pixel_unshuffle(conv.weight.contiguous(), 4), conv.get_parameter("bias"))

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        # One axis moves at a time, which is many times faster there.
        rows = x.reshape(-1, height // 4, 4, width).transpose(1, 2)
        cells = rows.reshape(batch, 4 * channels, -1, 4).transpose(1, 2)
        cells = cells.reshape(batch, height // 4, width // 4, 16 * channels).permute(0, 3, 1, 2)
        return F.conv2d(cells, self.weight, self.bias, padding=1)


class _WidenedConv(_RewrittenConv):
    """A last conv with few outputs, filled up with copies that are then dropped."""

    def __init__(self, conv: nn.Conv2d) -> None:
        filled = torch.arange(CHANNELS_AT_A_TIME) % conv.out_channels
        super().__init__(conv.weight[filled], conv.get_parameter("bias")[filled])
        self.outputs = conv.out_channels

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight, self.bias, padding=1)[:, : self.outputs]
