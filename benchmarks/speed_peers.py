"""Each model's whole `predict` beside the network alone of what a user would pick instead. Run it on an idle machine.

python benchmarks/speed_peers.py DATA

Both get the same image and the same precision, and a peer gets its faster memory layout. Its weights don't bear on its
time, so they are random. The U-Net needs `pip install segmentation-models-pytorch`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import timm
import torch
from baselines import IMDN, PlainCycleGenerator, PlainHED, PlainToolSR
from common import run, table
from speed_inference import Size, picture
from timing import DEVICE, run_isolated, seconds

import indzoo
from indzoo.images import to_grey
from indzoo.memory import keep_freed_memory
from indzoo.networks.precision import has_fast_bf16


def unet() -> torch.nn.Module:
    from segmentation_models_pytorch import Unet

    return Unet("tu-resnet18", encoder_weights=None, in_channels=1)


class Match(NamedTuple):
    name: str
    size: Size
    peer: str
    network: Callable[[], torch.nn.Module]
    works_at: Size | None = None
    """The peer's own input size, if it resizes the image."""
    passes: int = 1


MOBILENET = partial(timm.create_model, "mobilenetv3_small_100", in_chans=1)
MATCHES = [
    Match("tool-sr", (400, 533), "IMDN", IMDN),
    Match("sheet-defect-net", (128, 128), "resnet18", partial(timm.create_model, "resnet18", in_chans=1)),
    Match("sheet-defect-net", (128, 128), "mobilenetv3_small", MOBILENET),
    Match("pool-hed", (800, 1280), "a U-Net on resnet18 at 256x160", unet, (160, 256)),
    Match("pool-hed", (800, 1280), "the same at 640x384, which sees the pool as finely", unet, (384, 640)),
    Match("belt-cyclegan", (256, 1280), "the paper's generator, once a layer", PlainCycleGenerator, passes=3),
    Match("tool-sr-paper", (400, 533), "the same network, written plainly", PlainToolSR),
    Match("pool-hed-paper", (384, 384), "the same network, written plainly", partial(PlainHED, 0.25)),
    Match(
        "belt-cyclegan-paper", (256, 1280), "the same network, written plainly", partial(PlainCycleGenerator, width=16)
    ),
]


def our_seconds(data: Path, match: Match, bf16: bool) -> float:
    keep_freed_memory(everything=True)
    model, image = indzoo.load(match.name).to(DEVICE), to_grey(picture(data, match.name, match.size))
    model.mixed_precision = bf16
    return seconds(lambda: model.predict(image), 0.5)


def peer_seconds(match: Match, bf16: bool) -> float:
    keep_freed_memory(everything=True)
    network = match.network().eval().to(DEVICE)
    image = torch.rand(1, 1, *(match.works_at or match.size))
    times = []
    for layout in (torch.contiguous_format, torch.channels_last):
        network.to(memory_format=layout)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=bf16):
            times.append(seconds(lambda: network(image.to(DEVICE)).cpu(), 0.3, long=1))
    return min(times) * match.passes


def peers(data: Path) -> None:
    rows: dict[str, dict] = {}
    for match in MATCHES:
        row = rows[f"{match.name}, {match.size[1]}x{match.size[0]}, against {match.peer}"] = {}
        for precision in ("float32", "bf16") if has_fast_bf16(torch.device(DEVICE)) else ("float32",):
            ours = run_isolated(our_seconds, data, match, precision == "bf16")
            theirs = run_isolated(peer_seconds, match, precision == "bf16")
            row |= {
                f"{precision}: ms": ours * 1e3,
                f"{precision}: peer": theirs * 1e3,
                f"{precision}: times faster": theirs / ours,
            }
    table(rows, 1)


if __name__ == "__main__":
    run(__doc__, peers=peers)
