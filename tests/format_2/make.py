"""Makes files.tar.xz: small weights, checkpoints and exported files of every kind, with their inputs and results.

It must be run with indzoo 0.2.0 (commit c2e4a87) on the path, and never again with a later one. corrections.xml, beside
this script, was saved in a browser from that release's report on the pictures in the archive's folder `parts`. Its
paths were then changed, as if the pictures had been moved.
"""

import json
import lzma
import os
import tarfile
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
from indzoo.data.simulate.sheet import draw_plain
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback

import indzoo
from indzoo.images import to_bytes
from indzoo.networks.pool_net import PoolNet

assert indzoo.__version__ == "0.2.0"

QUIET = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
TINY_CLASSIFIER = {"size": 64, "backbone": "test_efficientnet", "pretrained": False}
rng = np.random.default_rng(0)


def write(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)


def draw_part(defect):
    """A plate of 272x144 pixels, and the mask of its defect."""
    picture, mask = draw_plain(rng, 144, 272, 0.55), np.zeros((144, 272), np.uint8)
    x, y = int(rng.integers(40, 190)), int(rng.integers(30, 100))
    if defect == "scratch":
        cv2.line(mask, (x, y), (x + 50, y + int(rng.integers(-20, 20))), 255, 3)
    elif defect == "pit":
        cv2.circle(mask, (x, y), 6, 255, -1)
    picture = np.where(mask > 0, picture * (1.6 if defect == "scratch" else 0.3), picture)
    return to_bytes(picture.astype(np.float32)), mask


def make_compressible(trainer, model):
    """Rounds the large weights to 63 levels and freezes them, so that the archive stays small."""
    for weight in model.parameters():
        if weight.numel() > 2000:
            values = weight.detach()
            if isinstance(model, indzoo.FastBeltCycleGAN):  # a million of them, at any width, so these repeat too
                values = values.flatten()[torch.arange(values.numel()) % 97].view(values.shape)
            step = 2 ** (values.abs().flatten(1).amax(1).clamp_min(1e-6) / 31).log2().ceil()
            step = step.view(-1, *[1] * (weight.ndim - 1))
            weight.requires_grad_(False).copy_((values / step).round() * step)


def write_inputs(folder, data, count):
    frames = [frame for batch in data.predict_dataloader() for frame in batch]
    for number, frame in enumerate(frames[:count]):
        write(f"stored/{folder}/{number}.png", to_bytes(frame.grey()))


def store(name, model, data, inputs, epochs=1, **options):
    callbacks = [] if name == "pool" else [LambdaCallback(on_fit_start=make_compressible)]
    trainer = Trainer(max_epochs=epochs, accelerator="cpu", limit_val_batches=0, callbacks=callbacks, **QUIET)
    trainer.fit(model, data)
    if name == "pool":  # the shipped weights have a second network, which no fit keeps
        model.refiner, model.hparams["refiner"] = PoolNet(6, batch_norm=False), True
    model.camera["mm_per_pixel"], model.mixed_precision = 0.05, False
    trainer.save_checkpoint(f"stored/{name}.ckpt")
    model.save(f"stored/{name}.safetensors")
    model.eval().export_onnx(f"stored/{name}.onnx")
    results = [model.predict(path, **options) for path in sorted(Path("stored", inputs).iterdir())]
    rows = [{**result.to_dict(), "source": None, "findings": result.findings()} for result in results]
    Path(f"stored/{name}.json").write_text(json.dumps({"inputs": inputs, "options": options, "rows": rows}, indent=1))
    print(name, *rows, sep="\n  ", flush=True)


def store_sheet_models():
    for number in range(12):
        write(f"good_alone/good/{number}.png", draw_part(None)[0])
        write(f"masks/train/good/{number}.png", draw_part(None)[0])
    for defect in ("pit", "scratch"):
        for number in range(4):
            picture, mask = draw_part(defect)
            write(f"masks/train/{defect}/{number}.png", picture)
            write(f"masks/ground_truth/{defect}/{number}_mask.png", mask)
    parts = [draw_part(defect)[0] for defect in (None, None, "pit", "scratch")]
    stained = cv2.circle(parts[0].copy(), (130, 70), 22, 225, -1)
    for number, picture in enumerate([*parts, stained, parts[1] // 8, cv2.blur(parts[1], (9, 9))]):
        write(f"stored/parts/{number}.png", picture)
    sizes = {"batch_size": 8, "epoch_samples": 640}
    store(
        "line-good",
        indzoo.FastSheetDefectNet(**TINY_CLASSIFIER),
        indzoo.SheetDataModule("good_alone", **sizes),
        "parts",
    )
    store("line-masks", indzoo.FastSheetDefectNet(**TINY_CLASSIFIER), indzoo.SheetDataModule("masks", **sizes), "parts")
    crops = indzoo.SheetDataModule.simulated(6, good=True, **sizes)
    crops.setup("predict")
    write_inputs("crops", crops, 5)
    store("line-crops", indzoo.FastSheetDefectNet(**TINY_CLASSIFIER), crops, "crops")
    store(
        "classifier",
        indzoo.FastSheetDefectNet(**TINY_CLASSIFIER),
        indzoo.SheetDataModule.simulated(6, epoch_samples=64),
        "crops",
    )


def store_other_models():
    def rig():
        return indzoo.WearDataModule.simulated(size=256, seed=2, crop=64, epoch_samples=360)

    write_inputs("tools", rig(), 3)
    store("wear", indzoo.ToolWear(), rig(), "tools", epochs=3)
    indzoo.FastToolSR(scale=2, features=8, layers=1).save("x2.safetensors")
    store("wear-sharpen", indzoo.ToolWear(sharpen="x2.safetensors"), rig(), "tools", epochs=3)
    welds = indzoo.PoolDataModule.simulated(3, size=192, seed=1, batch_size=8, epoch_samples=1200)
    write_inputs("pools", welds, 3)
    store("pool", indzoo.FastPoolHED(size=64, width=6), welds, "pools", threshold=0.0)
    tyres = indzoo.BeltDataModule.simulated(2, size=256, batch_size=4, epoch_samples=200)
    write_inputs("tyres", tyres, 2)
    store("tyre", indzoo.FastBeltCycleGAN(width=4, tile=32), tyres, "tyres")


archive_path = Path(__file__).resolve().with_name("files.tar.xz")
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    torch.manual_seed(0)
    store_sheet_models()
    store_other_models()
    # A wide window lets the files share the tensors that they have in common.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 2**26}]
    with lzma.open(archive_path, "w", filters=filters) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add("stored", ".")
