"""What a user would otherwise pick for a line. All download their weights.

The U-Net needs `pip install segmentation-models-pytorch`. PatchCore is written out here, after Roth et al. (CVPR 2022)
with anomalib's defaults, and AnomalyDINO after Damm et al. (WACV 2025), without its masks and turned copies.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
import onnxruntime
import timm
import torch
from common import QUIET
from lightning import LightningModule, Trainer
from torch import Tensor
from torch.nn import functional as F

from indzoo.camera import Frame
from indzoo.data.sheet.examples import SheetExample
from indzoo.networks.precision import has_fast_bf16

MEAN, SPREAD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 1, 3, 1, 1)


def as_input(frame: Frame, height: int, width: int) -> Tensor:
    pixels = cv2.resize(frame.rgb(), (width, height), interpolation=cv2.INTER_AREA)
    return ((torch.from_numpy(pixels).permute(2, 0, 1)[None] - MEAN) / SPREAD).contiguous(
        memory_format=torch.channels_last
    )


def fastest_precision() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=has_fast_bf16(torch.device("cpu")))


def in_onnx_runtime(network: torch.nn.Module, prepare: Callable[[], Tensor]) -> Callable[[], object]:
    """Prepares an input, and runs the network's export on it."""
    program = torch.onnx.export(network.eval(), (prepare().contiguous(),), input_names=["images"], verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    return lambda: session.run(None, {"images": prepare().contiguous().numpy()})


class PatchCore(torch.nn.Module):
    """wide_resnet50_2 at 256x256, and a greedy 10% coreset of the good parts' patches."""

    def __init__(self) -> None:
        super().__init__()
        self.body = timm.create_model("wide_resnet50_2", pretrained=True, features_only=True, out_indices=(2, 3))
        self.body.eval().to(memory_format=torch.channels_last)
        self.bank = torch.empty(0, 1536)

    def forward(self, image: Tensor) -> Tensor:
        """Returns each patch's squared distance to the nearest good one, which is nearly all of the work."""
        patches = self.features(image)
        return (self.bank.square().sum(1) - 2 * patches @ self.bank.T).amin(1) + patches.square().sum(1)

    @torch.no_grad()
    def patches(self, frame: Frame) -> Tensor:
        return self.features(as_input(frame, 256, 256))

    def features(self, image: Tensor) -> Tensor:
        fine, coarse = (F.avg_pool2d(maps, 3, 1, 1) for maps in self.body(image))
        return torch.cat([fine, F.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)[0].flatten(1).T.float()

    def fit(self, good: list[SheetExample]) -> None:
        patches = torch.cat([self.patches(example.image.frame()) for example in good])
        sketch = (patches @ torch.randn(patches.shape[1], 128)).float()
        norms = sketch.square().sum(1)
        chosen, gaps = [0], torch.full((len(sketch),), math.inf)
        with torch.autocast("cpu", enabled=False):
            for _ in range(len(sketch) // 10 - 1):
                gaps = gaps.minimum(norms - 2 * sketch @ sketch[chosen[-1]] + norms[chosen[-1]])
                chosen.append(int(gaps.argmax()))
        self.bank = patches[chosen]

    def score(self, frame: Frame) -> float:
        """Returns the worst patch's distance, weighted by how alone its nearest good patch is."""
        patches = self.patches(frame)
        gaps, nearest = torch.cdist(patches, self.bank).min(1)
        worst = gaps.argmax()
        support = torch.cdist(self.bank[nearest[worst], None], self.bank)[0].topk(9, largest=False).indices
        weight = 1 - torch.cdist(patches[worst, None], self.bank[support])[0].softmax(0)[0]
        return float(weight * gaps[worst])


class AnomalyDINO:
    """DINOv2-small at about 448x448, and the cosine distance to the nearest of a sample of the good parts' patches."""

    BANK = 30_000

    def __init__(self) -> None:
        self.body = timm.create_model("vit_small_patch14_reg4_dinov2", pretrained=True, dynamic_img_size=True).eval()
        self.bank = torch.empty(0, 384)

    @torch.no_grad()
    def patches(self, frame: Frame) -> Tensor:
        scale = 448 / math.sqrt(math.prod(frame.size))
        tokens = self.body.forward_features(as_input(frame, *(round(side * scale / 14) * 14 for side in frame.size)))
        return F.normalize(tokens[0, self.body.num_prefix_tokens :].float())

    def fit(self, good: list[SheetExample]) -> None:
        patches = torch.cat([self.patches(example.image.frame()) for example in good])
        self.bank = patches[torch.randperm(len(patches))[: self.BANK]]

    def score(self, frame: Frame) -> float:
        """Returns the mean distance of the worst 1% of the patches."""
        distances = 1 - (self.patches(frame) @ self.bank.T).amax(1).float()
        return float(distances.topk(len(distances) // 100).values.mean())


class UNet(LightningModule):
    """A U-Net on ImageNet resnet18 that learns from twelve 128 px crops a step. Frames are shrunk to about `pixels`."""

    def __init__(self, defects: list[str], pixels: float = 150_000) -> None:
        from segmentation_models_pytorch import Unet

        super().__init__()
        self.defects, self.pixels = defects, pixels
        self.network = Unet("tu-resnet18", encoder_weights="imagenet", classes=len(defects))
        self.to(memory_format=torch.channels_last)

    def prepared(self, frame: Frame) -> Tensor:
        scale = min(1, math.sqrt(self.pixels / math.prod(frame.size)))
        return as_input(frame, *(max(4, round(side * scale / 32)) * 32 for side in frame.size))

    def fit(self, examples: list[SheetExample], steps: int) -> None:
        pairs = []
        for example in examples:
            image, masks = self.prepared(example.image.frame())[0], torch.zeros(len(self.defects), *example.image.size)
            for name, (x0, y0, x1, y1), mask, _ in example.marks():
                masks[self.defects.index(name), y0:y1, x0:x1][torch.from_numpy(mask)] = 1
            pairs.append(torch.cat([image, F.interpolate(masks[None], image.shape[1:], mode="area")[0]]))
        flawed, rng = [pair for pair in pairs if pair[3:].any()], np.random.default_rng(torch.initial_seed())

        def crop(round_a_defect: bool) -> Tensor:
            pair = flawed[rng.integers(len(flawed))] if round_a_defect else pairs[rng.integers(len(pairs))]
            points = (pair[3:].sum(0) > 0 if round_a_defect else pair[0].isfinite()).nonzero().numpy()
            top, left = np.clip(rng.choice(points) - rng.integers(16, 112, 2), 0, np.subtract(pair.shape[1:], 128))
            return pair[:, top : top + 128, left : left + 128].flip([axis for axis in (1, 2) if rng.random() < 0.5])

        batches = (torch.stack([crop(place % 2 == 0) for place in range(12)]) for _ in range(steps))
        Trainer(max_steps=steps, accelerator="cpu", **QUIET).fit(self, batches)
        self.eval()

    def training_step(self, batch: Tensor) -> Tensor:
        with fastest_precision():
            logits, masks = self.network(batch[:, :3]).float(), batch[:, 3:]
        overlap = 2 * (logits.sigmoid() * masks).sum((0, 2, 3)) / ((logits.sigmoid() + masks).sum((0, 2, 3)) + 1)
        return F.binary_cross_entropy_with_logits(logits, masks) + 1 - overlap.mean()

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, self.trainer.max_steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    @torch.no_grad()
    def logits(self, frame: Frame) -> np.ndarray:
        """Returns classes x H x W, at the network's resolution."""
        with fastest_precision():
            return self.network(self.prepared(frame))[0].float().numpy()
