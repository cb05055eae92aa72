"""Outlining a wear land and its cutting edge with a pretrained segmenter, all of which learns the rig."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from lightning import Callback
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F

from indzoo.camera import Camera, Frame, JobOptions
from indzoo.camera.options import TRAINED_SIZES
from indzoo.errors import InputError
from indzoo.exchange import DataRequirements, DatasetInfo, RigStats, WearRequirements
from indzoo.io.sources import read_frames
from indzoo.losses import cutting_edge_loss, land_loss
from indzoo.models.base import Loss, Model, Stage
from indzoo.models.levelling import normalize_exposure_batch
from indzoo.models.loading import load, model_class
from indzoo.models.masks import as_cover
from indzoo.models.muon import Muon
from indzoo.models.optimisers import with_schedule
from indzoo.models.tool_wear.rig import RigFromFirstBatch, calibrate_rig
from indzoo.models.training_callbacks import Calibration, HardNegativeMining
from indzoo.networks.pixels import luma, resize
from indzoo.networks.segmenter import Segmenter, pretrained_segmenter
from indzoo.pipelines.base import MAIN
from indzoo.pipelines.segmentation import STRIDE
from indzoo.pipelines.wear import WearPipeline, WearThresholds
from indzoo.pipelines.wear.land import width_of_mask
from indzoo.pipelines.wear.pipeline import BRIGHTEST, FIND, SHARPEN, evidence_of
from indzoo.results.wear import Wear
from indzoo.weights.catalogue import family_of
from indzoo.weights.format import Header

_EDGE_WEIGHT = 0.3
_BACKBONE_RATE = 0.3  # as a share of the decoder's
_EDGE_UNKNOWN = -1


class ToolWear(Model[Wear]):
    """Measures flank wear, once it has learnt a rig from about ten labelled pictures.

    A plain DataLoader's batch is (pictures, masks), with pictures NCHW in [0, 1]. That has no labels of the cutting
    edge, so only a WearDataModule teaches it to notice that no tool is in view.

    Args:
        sharpen: ToolSR weights, by name or file, to enlarge each picture with first. They are saved with this model.
        learning_rate: Muon's highest rate.
        loss: in place of cross-entropy and Dice; called with (logits, the share of each pixel that is worn).
        pretrained: whether a new model starts from the shipped segmenter, or from random weights.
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
        self.thresholds = WearThresholds()
        self.sharpener: Model[Any] | None = None
        self.rig: RigStats | None = None

    # Inspecting

    def _known_rig(self) -> RigStats:
        if self.rig is None:
            raise InputError("This ToolWear has learnt no rig yet. Fit it on about ten labelled pictures first.")
        return self.rig

    def working_pictures(self, images: Tensor) -> Tensor:
        """Returns the images at the network's resolution, with their exposure normalised."""
        rig = self._known_rig()
        height, width = (_working_side(side, rig.shrink) for side in images.shape[2:])
        pictures = resize(images if rig.colour else luma(images), (height, width))
        return normalize_exposure_batch(pictures, BRIGHTEST)

    def segment(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits of the land, at stride 2, and of the cutting edge, at stride 8, in working pictures."""
        land, edge = self.network((pictures if self._known_rig().colour else luma(pictures)).to(self.dtype))
        return land, edge

    def forward(self, images: Tensor) -> Tensor:
        """Returns N x 1 x H x W logits that a pixel is worn. This does not sharpen, nor ask if a tool is in view."""
        land, _ = self.segment(self.working_pictures(images))
        return F.interpolate(land, images.shape[2:], mode="bilinear")

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"wear": self(images).sigmoid()}

    def stages(self) -> dict[str, Stage]:
        stages = super().stages() | {FIND: self._segment_for_pipeline}
        return stages | _for_sharpener(self.sharpener.stages()) if self.sharpener else stages

    def _segment_for_pipeline(self, pictures: Tensor) -> dict[str, Tensor]:
        """Returns `segment`'s maps under the names that `segment_tiled` and exported files use."""
        land, edge = self.segment(pictures)
        return {"flaw": land, "kinds": edge, "look": edge[..., ::2, ::2]}  # the last is required, and never read

    def stage_channels(self) -> dict[str, int]:
        channels = {MAIN: 3, FIND: 3} if self._known_rig().colour else {}
        return channels | _for_sharpener(self.sharpener.stage_channels()) if self.sharpener else channels

    def pipeline(self) -> WearPipeline:
        return WearPipeline(
            rig=asdict(self._known_rig()),
            sharpening=asdict(self.sharpener.pipeline()) if self.sharpener else None,
            saved_scale=None if TRAINED_SIZES in self.camera else self.camera.get("mm_per_pixel"),
            thresholds=self.thresholds,
        )

    # The sharpener

    def sharpen_frame(self, frame: Frame) -> np.ndarray:
        """Returns the frame's pixels, enlarged by the sharpener."""
        assert self.sharpener
        [sharpened] = self.sharpener.inspect([frame], JobOptions())
        return sharpened.image

    def _load_sharpener(self) -> None:
        """Opens `sharpen` only once a run needs it: saved weights bring their own, and its file may be long gone."""
        if self.hparams["sharpen"] and self.sharpener is None:
            self._use_sharpener(load(self.hparams["sharpen"]))

    def _use_sharpener(self, model: Model[Any]) -> None:
        if family_of(type(model)).model != "ToolSR":
            name = self.hparams["sharpen"]
            raise InputError(f"sharpen takes ToolSR weights, and {name} holds a {type(model).__name__}.")
        self.sharpener = model.requires_grad_(False).to(self.device)

    # Saving

    def header(self) -> Header:
        header = super().header() | {"rig": asdict(self.rig) if self.rig else None, "sharpener": None}
        if self.sharpener:
            inner = self.sharpener.header()
            header["sharpener"] = {key: inner[key] for key in ("class", "arguments", "card")}
        return header

    def restore(self, header: Header, arguments: Mapping[str, Any]) -> None:
        super().restore(header, arguments)
        if self.hparams["sharpen"] != header["arguments"]["sharpen"]:
            raise InputError(f"These weights learnt with sharpen={header['arguments']['sharpen']}. Fit new ones.")
        self.rig = RigStats(**header["rig"]) if header["rig"] else None
        if stored := header["sharpener"]:
            sharpener = model_class(stored["class"])(**stored["arguments"])
            sharpener.card = stored["card"]
            self._use_sharpener(sharpener)

    # Learning

    def needs(self) -> DataRequirements:
        self._load_sharpener()
        return replace(super().needs(), job=WearRequirements(sharpens=self.sharpener is not None))

    def check_options(self, names: Iterable[str]) -> None:
        WearPipeline(rig={}).check_options(names, JobOptions())  # it may have learnt no rig yet

    def adapt_to(self, found: DatasetInfo) -> None:
        super().adapt_to(found)
        self.rig = found.job

    def setup(self, stage: str) -> None:
        self._load_sharpener()
        super().setup(stage)

    def configure_callbacks(self) -> list[Callback]:
        return [*super().configure_callbacks(), RigFromFirstBatch(), HardNegativeMining(), Calibration()]

    def mask_logits(self, picture: np.ndarray) -> np.ndarray:
        """Returns the land's logits in a whole working picture, for `HardNegativeMining`."""
        return evidence_of(self.run_network, picture).flaw[0]

    def calibrate(self, data: Any) -> None:
        """Sets how much cutting edge and confidence a picture needs for a figure, for `Calibration`."""
        if self.found:  # a plain DataLoader has not taught it the cutting edge
            self.rig = calibrate_rig(self._known_rig(), self.run_network, data.mining_pictures(), self.thresholds)

    def as_training_batch(self, images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns a plain DataLoader's batch in the form of a WearDataModule's."""
        cover = as_cover(masks)
        return self.working_pictures(images), cover, torch.full_like(cover, _EDGE_UNKNOWN)

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        pictures, cover, true_edge = batch if len(batch) == 3 else self.as_training_batch(*batch)
        land, edge = self.segment(pictures)
        land = F.interpolate(land, cover.shape[2:], mode="bilinear")
        loss = self.loss(land, cover) + _EDGE_WEIGHT * cutting_edge_loss(edge, true_edge)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        images, masks = batch
        self.log_val_loss(self.loss(self(images), as_cover(masks)), len(images))
        self._score("val", images, masks)

    def test_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        images, masks = batch
        self._score("test", images, masks)

    @torch.compiler.disable
    def _score(self, stage: str, images: Tensor, masks: Tensor) -> None:
        """Scores what `predict` gives, in its unit. A picture with no figure counts as if its wear had been missed."""
        options = JobOptions(mm_per_pixel=self.camera.get("mm_per_pixel"), direction=self.camera.get("direction"))
        scale = options.mm_per_pixel or 1
        results = self.inspect(list(read_frames(images, Camera())), options)
        for result, mask in zip(results, as_cover(masks)[:, 0].cpu().numpy() > 0.5, strict=True):
            truth = width_of_mask(mask, options.direction)
            union = np.count_nonzero(mask | result.mask)
            scores = {
                "iou": np.count_nonzero(mask & result.mask) / union if union else result.reason is None,
                f"vb_max_error_{result.unit}": abs((result.vb_max or 0) - truth.most * scale),
                f"vb_mean_error_{result.unit}": abs((result.vb_mean or 0) - truth.mean * scale),
                "not_measured": result.reason is not None,
            }
            named = {f"{stage}_{name}": float(score) for name, score in scores.items()}
            self.log_dict(named, batch_size=1, sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        rate = self.hparams["learning_rate"]
        decoder = {"params": list(self.network.head.parameters())}
        backbone = {"params": list(self.network.trunk.parameters()), "lr": rate * _BACKBONE_RATE}
        return with_schedule(self, Muon([decoder, backbone], rate), lambda done: 1 - done, warm_up=0.05)


def _working_side(side: int, shrink: float) -> int:
    """Returns a multiple of the network's stride, in whole-number arithmetic that an exported graph can hold."""
    if shrink <= 1:
        return (side * round(1 / shrink) + STRIDE - 1) // STRIDE * STRIDE
    return (side // int(shrink) + STRIDE - 1) // STRIDE * STRIDE + STRIDE  # never 0, however small the image


def _for_sharpener[T](by_stage: dict[str, T]) -> dict[str, T]:
    return {SHARPEN + stage: value for stage, value in by_stage.items()}
