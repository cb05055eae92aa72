"""Outlining a wear land with the finder, all of which learns the rig."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from lightning import Callback
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F

from indzoo.camera import Camera, Frame, JobOptions
from indzoo.errors import InputError
from indzoo.exchange import DataRequirements, DatasetInfo, RigStats, WearRequirements
from indzoo.io.sources import read_frames
from indzoo.models.base import Loss, Model, Stage
from indzoo.models.levelling import normalize_exposure_batch
from indzoo.models.loading import load, model_class
from indzoo.models.muon import Muon
from indzoo.models.optimisers import with_schedule
from indzoo.models.tool_sr import SuperResolutionTask
from indzoo.models.training_callbacks import Calibration, HardNegativeMining
from indzoo.networks.pixels import luma, resize
from indzoo.networks.segmenter import Segmenter, pretrained_segmenter
from indzoo.pipelines.base import MAIN
from indzoo.pipelines.wear.land import width_of_mask
from indzoo.pipelines.wear.pipeline import (
    BRIGHTEST,
    FIND,
    SHARPEN,
    WearPipeline,
    confidence_of,
    edge_in_view,
    evidence_of,
)
from indzoo.results.wear import Wear
from indzoo.weights.format import Header

_PIXEL_WEIGHT, _EDGE_WEIGHT = 4.0, 0.3
_TRUNK_RATE = 0.3  # of the head's
# A picture gets a figure if it shows these shares of what the labelled ones do.
_OF_LEAST_EDGE, _OF_USUAL_EDGE, _OF_LEAST_CONFIDENCE = 0.6, 0.2, 0.75


def land_loss(logits: Tensor, cover: Tensor) -> Tensor:
    """Cross-entropy, and Dice a crop at a time so that narrow lands count as much as wide ones."""
    marked, area = logits.sigmoid(), cover.sum((1, 2, 3))
    overlap = 2 * (marked * cover).sum((1, 2, 3)) / (marked.sum((1, 2, 3)) + area + 1)
    return _PIXEL_WEIGHT * F.binary_cross_entropy_with_logits(logits, cover) + ((1 - overlap) * (area > 1)).mean()


class ToolWear(Model[Wear]):
    """Measures flank wear, once it has learnt a rig from about ten labelled pictures.

    A plain DataLoader's batch is (pictures, masks), NCHW in [0, 1]. Such a fit can't teach it to miss a tool.

    Args:
        sharpen: ToolSR weights, by name or file, to enlarge each picture with first. They are saved with this model.
        learning_rate: Muon's highest rate.
        loss: in place of cross-entropy and Dice; called with (logits, the share of each pixel that is worn).
    """

    best_epoch_by = ("val_iou", "max")
    fit_epochs = 6

    def __init__(
        self, sharpen: str | None = None, learning_rate: float = 3e-3, loss: Loss | None = None, pretrained: bool = True
    ) -> None:
        super().__init__()
        sharpen = None if sharpen is None else str(sharpen)
        # From here on, saved weights hold the pretrained network.
        self.save_hyperparameters({"sharpen": sharpen, "learning_rate": learning_rate, "pretrained": False})
        self.network = pretrained_segmenter().requires_grad_(True) if pretrained else Segmenter()
        self.loss = loss or land_loss
        self.sharpener: SuperResolutionTask | None = None
        self.rig: RigStats | None = None

    # Inspecting

    def _known_rig(self) -> RigStats:
        if self.rig is None:
            raise InputError("This ToolWear has learnt no rig yet. Fit it on about ten labelled pictures first.")
        return self.rig

    def find(self, pictures: Tensor) -> dict[str, Tensor]:
        """Of pictures that are resized and levelled already."""
        features = self.network.trunk((pictures if self._known_rig().colour else luma(pictures)).to(self.dtype))
        maps = self.network.head(features)
        return {"flaw": maps.flaw, "kinds": maps.kinds, "look": features[-1][:, :1]}

    def forward(self, images: Tensor) -> Tensor:
        """N x 1 x H x W: the logits that each pixel is worn. This does not sharpen, nor ask if a tool is in view."""
        rig = self._known_rig()
        times, over = (1, int(rig.shrink)) if rig.shrink >= 1 else (round(1 / rig.shrink), 1)
        height, width = ((side * times // over + 15) // 16 * 16 + 16 * (over > 1) for side in images.shape[2:])
        pictures = resize(images if rig.colour else luma(images), (height, width))
        wear = self.find(normalize_exposure_batch(pictures, BRIGHTEST))["flaw"]
        return F.interpolate(wear, images.shape[2:], mode="bilinear")

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"wear": self(images).sigmoid()}

    def stages(self) -> dict[str, Stage]:
        sharpening = self.sharpener.stages() if self.sharpener else {}
        return super().stages() | {FIND: self.find} | {SHARPEN + name: own for name, own in sharpening.items()}

    def stage_channels(self) -> dict[str, int]:
        sharpening = self.sharpener.stage_channels() if self.sharpener else {}
        own = {MAIN: 3, FIND: 3} if self._known_rig().colour else {}
        return own | {SHARPEN + name: count for name, count in sharpening.items()}

    def pipeline(self) -> WearPipeline:
        sharpening = asdict(self.sharpener.pipeline()) if self.sharpener else None
        return WearPipeline(asdict(self._known_rig()), sharpening, self.camera.get("mm_per_pixel"))

    # Saving

    def header(self) -> Header:
        sharpener = self.sharpener and {key: self.sharpener.header()[key] for key in ("class", "arguments", "card")}
        return super().header() | {"rig": self.rig and asdict(self.rig), "sharpener": sharpener}

    def restore(self, header: Header, arguments: Mapping[str, Any]) -> None:
        super().restore(header, arguments)
        if self.hparams["sharpen"] != header["arguments"]["sharpen"]:
            raise InputError(f"These weights learnt with sharpen={header['arguments']['sharpen']}. Fit new ones.")
        self.rig = RigStats(**header["rig"]) if header["rig"] else None
        if stored := header["sharpener"]:
            self._use_sharpener(model_class(stored["class"])(**stored["arguments"]))
            self.get_submodule("sharpener").card = stored["card"]

    def _use_sharpener(self, model: Model[Any]) -> None:
        if not isinstance(model, SuperResolutionTask):
            raise InputError(
                f"sharpen takes ToolSR weights, and {self.hparams['sharpen']} holds a {type(model).__name__}."
            )
        self.sharpener = model.requires_grad_(False).to(self.device)

    # Learning

    def _load_sharpener(self) -> None:
        """Not before a run needs it: saved weights bring their own, and its file may be long gone."""
        if self.hparams["sharpen"] and self.sharpener is None:
            self._use_sharpener(load(self.hparams["sharpen"]))

    def needs(self) -> DataRequirements:
        self._load_sharpener()
        return replace(super().needs(), job=WearRequirements(sharpens=self.sharpener is not None))

    def sharpen_frame(self, frame: Frame) -> np.ndarray:
        assert self.sharpener
        return self.sharpener.inspect([frame], JobOptions())[0].image

    def adapt_to(self, found: DatasetInfo) -> None:
        super().adapt_to(found)
        self.rig = found.job

    def setup(self, stage: str) -> None:
        self._load_sharpener()
        super().setup(stage)

    def configure_callbacks(self) -> list[Callback]:
        return [*super().configure_callbacks(), HardNegativeMining(), Calibration()]

    def mask_logits(self, picture: np.ndarray) -> np.ndarray:
        return evidence_of(self.run_network, picture).flaw[0]

    def calibrate(self, data: Any) -> None:
        if not hasattr(data, "mining_pictures"):
            return
        evidence = [evidence_of(self.run_network, picture) for picture in data.mining_pictures()]
        edges, confidences = list(map(edge_in_view, evidence)), list(map(confidence_of, evidence))
        sure = [value for value in confidences if value >= max(confidences) / 2]
        self.rig = replace(
            self._known_rig(),
            needed_edge=max(1.0, _OF_LEAST_EDGE * min(edges), _OF_USUAL_EDGE * float(np.median(edges))),
            needed_confidence=_OF_LEAST_CONFIDENCE * min(sure),
        )

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        pictures, cover, *edge = batch
        self.rig = self.rig or RigStats(colour=pictures.shape[1] == 3)
        if edge:
            maps = self.find(pictures)
            loss = self.loss(F.interpolate(maps["flaw"], cover.shape[2:], mode="bilinear"), cover)
            loss = loss + _EDGE_WEIGHT * _edge_loss(maps["kinds"], edge[0])
        else:
            loss = self.loss(self(pictures), cover.float())
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        self.rig = self.rig or RigStats(colour=batch[0].shape[1] == 3)  # a sanity check comes before the first step
        self._score("val", *batch)

    def test_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        self._score("test", *batch)

    @torch.compiler.disable
    def _score(self, stage: str, pictures: Tensor, masks: Tensor) -> None:
        """What `predict` gives, in its unit. A picture with no figure counts as if its wear had been missed."""
        options = JobOptions(mm_per_pixel=self.camera.get("mm_per_pixel"), direction=self.camera.get("direction"))
        results = self.inspect(list(read_frames(pictures, Camera())), options)
        for result, mask in zip(results, masks[:, 0].cpu().numpy() > 0.5, strict=True):
            truth, scale = width_of_mask(mask, options.direction), options.mm_per_pixel or 1
            either = np.count_nonzero(mask | result.mask)
            scores = {
                "iou": np.count_nonzero(mask & result.mask) / either if either else result.reason is None,
                f"vb_max_error_{result.unit}": abs((result.vb_max or 0) - truth.most * scale),
                f"vb_mean_error_{result.unit}": abs((result.vb_mean or 0) - truth.mean * scale),
                "not_measured": result.reason is not None,
            }
            named = {f"{stage}_{name}": float(score) for name, score in scores.items()}
            self.log_dict(named, batch_size=1, sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        rate = self.hparams["learning_rate"]
        trunk = {"params": list(self.network.trunk.parameters()), "lr": rate * _TRUNK_RATE}
        optimizer = Muon([{"params": list(self.network.head.parameters())}, trunk], rate)
        return with_schedule(self, optimizer, lambda done: 1 - done, warm_up=0.05)


def _edge_loss(logits: Tensor, edge: Tensor) -> Tensor:
    """`edge` is 1 at the cutting edge, 0 away from it, and -1 where the labels don't tell."""
    edge = F.interpolate(edge, logits.shape[2:], mode="nearest-exact")
    return F.binary_cross_entropy_with_logits(logits, edge.clamp_min(0), (edge >= 0) * (1 + 2 * edge))
