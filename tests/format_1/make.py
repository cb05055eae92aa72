"""Makes files.tar.xz: small weights and checkpoints of all eight classes, with what they gave.

It must be run with indzoo 0.1.0 (commit 76eb395) on the path, and never again with a later one.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch
from lightning import Trainer

import indzoo

assert indzoo.__version__ == "0.1.0" and not hasattr(indzoo, "test")

MODELS = {
    "FastToolSR": {"features": 8, "layers": 1},
    "ToolSR": {"features": 8, "shrunk": 4, "blocks": 1},
    "FastSheetDefectNet": {"size": 32, "backbone": "ghostnet_050", "pretrained": False},
    "SheetDefectNet": {"size": 32, "width": 4, "blocks": 1},
    "FastPoolHED": {"size": 64, "width": 6},
    "PoolHED": {"size": 64, "width": 0.02},
    "FastBeltCycleGAN": {"width": 4, "tile": 32},
    "BeltCycleGAN": {"width": 2, "blocks": 1, "tile": 32, "history": 2},
}
DATA = {"Tool": {"size": 48, "patch": 8}, "Sheet": {}, "Pool": {"size": 64}, "Belt": {"size": 32}}
QUIET = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)

with (
    tempfile.TemporaryDirectory() as scratch,
    tarfile.open(Path(__file__).with_name("files.tar.xz"), "w:xz") as archive,
):
    for name, arguments in MODELS.items():
        torch.manual_seed(0)
        model = getattr(indzoo, name)(**arguments)
        for weight in model.parameters():
            if weight.numel() > 1000:  # repeating and frozen, so that the archive stays small
                weight.requires_grad_(False).copy_(weight.flatten()[torch.arange(weight.numel()) % 97].view_as(weight))
        job = next(job for job in DATA if job in name)
        data = getattr(indzoo, f"{job}DataModule").simulated(2, batch_size=2, epoch_samples=4, **DATA[job])
        trainer = Trainer(max_epochs=1, accelerator="cpu", **QUIET)
        trainer.fit(model, data)
        model.bit_depth, model.card, model.seen = 12, {"data": "drawn"}, {"0123456789ab": "train"}
        trainer.save_checkpoint(Path(scratch, f"{name}.ckpt"))
        model.save(Path(scratch, f"{name}.safetensors"))
        images = torch.rand(1, 1, 40, 48)
        with torch.no_grad():
            outputs = {key: values.numpy() for key, values in model.eval().outputs(images).items()}
        np.savez(Path(scratch, f"{name}.npz"), images=images.numpy(), **outputs)
    for path in sorted(Path(scratch).iterdir()):
        archive.add(path, path.name)
