"""Draws docs/overview.png: the four jobs, on simulated images."""

import logging

import numpy as np
from lightning import Trainer
from matplotlib.figure import Figure

import indzoo
from indzoo.data.simulate.pool import draw_pools
from indzoo.data.simulate.sheet import draw_sheet
from indzoo.data.simulate.tool import draw_tool
from indzoo.data.simulate.tyre import draw_tyres

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
tool = indzoo.load("tool-sr").predict(draw_tool(np.random.default_rng(3), 288).reshape(96, 3, 96, 3).mean((1, 3)) / 255)
tyre = indzoo.load("belt-cyclegan").predict(draw_tyres(11, 1, 256, flawed=0.5, belt_only=True).scans[0])
pool = indzoo.load("pool-hed").predict(draw_pools(9, 1, 512, empty=0)[0][0], direction=180)  # along the bead
classifier = indzoo.load("sheet-defect-net")
Trainer(max_epochs=1, logger=False, enable_checkpointing=False).fit(classifier, indzoo.SheetDataModule.simulated())
sheet = classifier.predict(draw_sheet(np.random.default_rng(5), "scratch"))

layer = tyre.defects[0].layer
columns = {
    "ToolSR": (tool.frame.display(), tool.image),
    f"BeltCycleGAN: {layer}": (tyre.overlay(), tyre.layers[layer]),
    f"PoolHED: {pool.width:.1f} px wide": (pool.frame.display(), pool.overlay()),
    f"SheetDefectNet: {sheet.label}": (sheet.frame.display(), sheet.overlay()),
}
figure = Figure(figsize=(11, 5.8), layout="constrained")
for panels, (title, pictures) in zip(figure.subplots(2, 4).T, columns.items(), strict=True):
    panels[0].set_title(title)
    for axes, picture in zip(panels, pictures, strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
        axes.set_axis_off()
figure.savefig("docs/overview.png", dpi=90)
