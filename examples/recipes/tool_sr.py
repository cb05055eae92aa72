"""Trains tool-sr, tool-sr-x2, tool-sr-x4 or tool-sr-paper. DATA holds the folders tools, optics and x-sdd.

python examples/recipes/tool_sr.py tool-sr --data DATA --start earlier.safetensors
python examples/recipes/tool_sr.py tool-sr-x2 --data DATA --start out/tool-sr.safetensors

The shipped tool-sr went on from that of indzoo 0.1.0, and then once more with --epochs 4 --seed 2. x2 and x4 went on
from it. From scratch, give --epochs 250. The shipped tool-sr-paper learnt from mills, inserts and drawn tools alone.
"""

from itertools import chain
from pathlib import Path

import numpy as np
from common import parse_options, train

import indzoo
from indzoo.camera import Frame
from indzoo.data.store import StoredImage
from indzoo.data.tool.datamodule import ToolExample
from indzoo.simulate.tool import draw_glints, draw_tool

EPOCHS = {"tool-sr": 7, "tool-sr-x2": 2, "tool-sr-x4": 2, "tool-sr-paper": 150}
SCALES = {"tool-sr-x2": 2, "tool-sr-x4": 4}
# Of the training patches. Drawn tools add the crisp outlines of a backlit set-up, and glints a hard light.
SHARES = {"mills": 0.36, "inserts": 0.17, "prints": 0.12, "lens": 0.1, "strip": 0.03, "drawn": 0.04, "glints": 0.18}
CARD = {
    "recipe": "examples/recipes/tool_sr.py",
    "data": "Real: 20 micrographs of six milling tools from the Nonastreda and Mudestreda samples (H. Truchan, "
    "Z. Ahmadi et al., Data in Brief 2025, doi 10.1016/j.dib.2025.111905; GitHub hubtru/Impala and hubtru/Minape); "
    "217 of turning inserts (GitHub khazzan/toolwearID); the training pairs of postcards through a zoom lens from "
    "City100 (C. Chen et al., CVPR 2019; GitHub ngchc/CameraSR); hot-rolled strip from X-SDD (X. Feng, X. Gao, L. Luo, "
    "Symmetry 13(4):706, 2021). Simulated: 48 end mills and 96 glinting surfaces. Made small by random cameras: blur, "
    "noise and JPEG.",
    "terms": "Weights: Apache-2.0. Milling tools: repositories MIT (copyright 2024 hubtru), Nonastreda reported as "
    "CC BY 4.0; a third-party listing gives Mudestreda's own record as GPL-3.0-or-later. Inserts: Apache-2.0. "
    "City100: repository MIT. X-SDD: repository Apache-2.0.",
    "limits": "It restores edges and texture that the input hints at, and leaves out what it does not. It does not "
    "undo defocus or motion blur. Through a real lens it gains less than on pictures that software made small, until "
    "it is fitted on pairs from that lens.",
}


def read(folder: Path) -> list[ToolExample]:
    data = indzoo.ToolDataModule(folder)
    data.setup()
    return [example for split in data.splits.values() for example in split]


def mixture(folder: Path, scale: int) -> dict[str, list[ToolExample]]:
    rng = np.random.default_rng(0)
    tools, pairs = read(folder / "tools/train"), read(folder / "optics/train")
    return {
        "mills": [tool for tool in tools if tool.image.path.name.startswith("mill")],
        "inserts": [tool for tool in tools if tool.image.path.name.startswith("insert")],
        "prints": [ToolExample(pair.image) for pair in pairs],
        "lens": pairs if scale == 3 else [],
        "strip": [strip for strip in read(folder / "x-sdd/train") if min(strip.image.size) >= 128][::4],
        "drawn": [ToolExample(StoredImage.of(Frame(draw_tool(rng)))) for _ in range(48)],
        "glints": [ToolExample(StoredImage.of(Frame(draw_glints(rng)))) for _ in range(96)],
    }


class Mixed(indzoo.ToolDataModule):
    """Each kind of picture gets its share of the patches, however many of it there are."""

    def mix(self, folder: Path) -> None:
        self.kinds = {name: examples for name, examples in mixture(folder, self.scale).items() if examples}
        self.splits = {"train": list(chain(*self.kinds.values())), "val": read(folder / "tools/val"), "test": []}

    def prepare(self, stage: str | None) -> None:
        super().prepare(stage)
        detail = np.diff(self.cumulative_detail, prepend=0)
        by_kind = np.split(detail, np.cumsum([len(examples) for examples in self.kinds.values()])[:-1])
        shares = [SHARES[name] * values / values.sum() for name, values in zip(self.kinds, by_kind, strict=True)]
        self.cumulative_detail = np.cumsum(np.concatenate(shares))


if __name__ == "__main__":
    options = parse_options(__doc__, EPOCHS)
    scale = SCALES.get(options.name, 3)
    model = (
        indzoo.ToolSR() if options.paper else indzoo.FastToolSR(scale, learning_rate=4e-4 if options.start else 1e-3)
    )
    if options.start and options.paper:
        model = indzoo.load(options.start)
    elif options.start:
        earlier = indzoo.load(options.start)
        model.network.start_from(earlier.network)
        model.provenance = earlier.provenance
    data = Mixed(
        None,
        scale,
        degradation="camera",
        vary=True,
        flips=True,
        patch=40,
        batch_size=16,
        epoch_samples=16_000,
        num_workers=options.workers,
        seed=options.seed,
    )
    data.mix(options.data)
    train(model, data, options, CARD, {"learning_rate": 1e-3}, gradient_clip_val=0.5)
