"""Pretrains the segmenter that lines start from, to mark made-up flaws on drawn surfaces and on real photographs.

python examples/recipes/segmenter.py indzoo/weights/start/segmenter.safetensors --data tools/train
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from lightning import LightningModule, Trainer, seed_everything
from torch.utils.data import DataLoader

from indzoo.camera import Camera
from indzoo.io.files import find_files
from indzoo.losses import DefectSegmentationLoss
from indzoo.models.muon import Muon
from indzoo.models.sheet_defect_net.segmenter import class_numbers, segmentation_loss
from indzoo.networks.segmenter import Segmenter
from indzoo.simulate.flaws import SHAPES, add_flaw, log_uniform
from indzoo.simulate.surfaces import draw_surface
from indzoo.weights.format import FORMAT_VERSION, write_weights

CARD = {
    "recipe": "examples/recipes/segmenter.py",
    "data": "Made-up flaws, three quarters on drawn surfaces and the rest on 237 real photographs of tools: Nonastreda "
    "and Mudestreda samples (H. Truchan, Z. Ahmadi et al., Data in Brief 2025; GitHub hubtru/Impala and hubtru/Minape) "
    "and turning inserts (GitHub khazzan/toolwearID).",
    "terms": "Mills: repositories MIT, Nonastreda reported as CC BY 4.0. Inserts: Apache-2.0. Backbone: timm's "
    "mobilenetv4_conv_small.e2400_r224_in1k (R. Wightman; trained on ImageNet-1k), Apache-2.0.",
}
BATCHES = [(12, 128), (12, 128), (6, 192), (3, 256)]  # crops and their side, in turn


class Batches:
    def __init__(self, photos: list[np.ndarray], steps: int) -> None:
        self.photos, self.steps = photos, steps

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        rng = np.random.default_rng(step)
        count, side = BATCHES[step % len(BATCHES)]
        pictures, targets = zip(*(self.sample(rng, side) for _ in range(count)), strict=True)
        return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2), torch.from_numpy(np.stack(targets))

    def sample(self, rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
        picture = self.photo(rng, side) if rng.random() < 0.25 else draw_surface(rng, side)
        if rng.random() < 0.6:
            picture = picture.mean(2, keepdims=True)
        target = np.zeros((side, side), np.int8)
        for _ in range(rng.choice([0, 1, 1, 1, 1, 2])):
            picture, mask, kind = add_flaw(rng, picture)
            target[mask] = kind + 1
        # The lens and the sensor come last, so that a flaw is no sharper or cleaner than its surroundings.
        picture = np.atleast_3d(cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.2, 0.9)))
        picture = picture + rng.standard_normal((side, side, 1), dtype=np.float32) * log_uniform(rng, 0.001, 0.015)
        return np.broadcast_to(picture.clip(0, 1), (side, side, 3)), target

    def photo(self, rng: np.random.Generator, side: int) -> np.ndarray:
        photo = self.photos[rng.integers(len(self.photos))]
        span = min(round(side * log_uniform(rng, 0.8, 2)), *photo.shape[:2])
        top, left = (rng.integers(length - span + 1) for length in photo.shape[:2])
        crop = cv2.resize(photo[top : top + span, left : left + span], (side, side)).astype(np.float32) / 255
        return np.rot90(crop * min(3, rng.uniform(0.3, 0.55) / (float(crop.mean()) + 0.01)), rng.integers(4)).clip(0, 1)


class Pretraining(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.segmenter = Segmenter(len(SHAPES), imagenet=True)
        torch.nn.init.constant_(self.segmenter.head.flaw.bias, -3)
        self.recent: list[float] = []

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor], step: int) -> torch.Tensor:
        pictures, targets = batch
        loss = segmentation_loss(
            self.segmenter(pictures), class_numbers(targets), DefectSegmentationLoss(class_weight=0.3)
        )
        self.recent.append(loss.item())
        if len(self.recent) == 200:
            print(f"step {step + 1}: loss {np.mean(self.recent):.3f}, {time.process_time():.0f} CPU s", flush=True)
            self.recent.clear()
        return loss

    def configure_optimizers(self):
        # The backbone learns slowly, and so keeps most of what ImageNet taught it about things that we can't draw.
        # With its norms folded in, its layers differ widely in scale, so each has a rate in proportion.
        groups = [{"params": list(self.segmenter.head.parameters()), "lr": 8e-3}]
        for weights in self.segmenter.trunk.parameters():
            groups.append({"params": [weights], "lr": 8e-3 * float(weights.detach().std())})
        optimizer = Muon(groups, 0)
        rates, steps = [group["lr"] for group in groups], self.trainer.max_steps
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, rates, steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def save(trained: dict[str, torch.Tensor], path: Path, training: str) -> None:
    """Writes the segmenter without its class outputs: the shapes of made-up flaw were only there to learn from."""
    segmenter = Segmenter()
    segmenter.load_state_dict({name: value for name, value in trained.items() if "kinds" not in name}, strict=False)
    header = {"format": FORMAT_VERSION, "class": "Segmenter", "arguments": {}, "camera": {}, "seen": {}}
    write_weights(path, header | {"card": CARD | {"training": training}}, segmenter.state_dict())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("weights", type=Path, help="the file to write")
    parser.add_argument("--data", type=Path, required=True, help="a folder of photographs")
    parser.add_argument("--steps", type=int, default=3000)
    options = parser.parse_args()
    seed_everything(0)
    photos = [(Camera().capture(path).rgb() * 255).astype(np.uint8) for path in find_files(options.data)]
    model = Pretraining()
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    trainer = Trainer(max_steps=options.steps, devices=1, gradient_clip_val=2, **quiet)
    trainer.fit(model, DataLoader(Batches(photos, options.steps), batch_size=None))
    save(model.segmenter.state_dict(), options.weights, f"{options.steps} steps, {time.process_time():.0f} s of CPU")
