"""Learning a line: finding its defects pixel by pixel, where the data has good parts or outlines."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F

from indzoo.errors import InputError
from indzoo.exchange import DataRequirements, DatasetInfo
from indzoo.lesson import FOLDS, Lesson
from indzoo.models.base import Stage
from indzoo.models.committee import Committee
from indzoo.models.levelling import normalize_exposure_batch
from indzoo.models.muon import Muon
from indzoo.models.optimisers import with_schedule
from indzoo.models.sheet_defect_net.reviewing import review
from indzoo.models.sheet_defect_net.task import ClassificationTask
from indzoo.networks.pixels import luma, resize
from indzoo.networks.segmenter import Segmenter, pretrained_segmenter
from indzoo.pipelines.base import Pipeline, as_batch
from indzoo.pipelines.segmentation import SegOutput, segment_tiled
from indzoo.pipelines.sheet.line import ANY, FIND, KNOWN, Limits, LinePipeline, logit_of, score_of
from indzoo.results.classified import Classified
from indzoo.weights.format import Header

_ANY_LOOK = {"centre": [0.0], "reach": [1e9]}  # until a fit has seen the frames
_STEPS_BETWEEN_GUESSES = 67  # of where the defects lie that nobody outlined


@dataclass
class Fitted:
    """What `fit` found out about a line, beside its weights."""

    shrink: int
    names_by_window: bool
    """The photos are crops that a defect may fill, which the classifier names better than the heads."""
    limits: tuple[float, ...] = Limits()
    look: dict[str, list[float]] | None = None
    expected: str = ""


class LineTask(ClassificationTask):
    """A classifier until it meets a line's data. A batch is then (pictures, targets, folds); see `Lessons`."""

    finder: Segmenter | None
    committee: Committee | None

    def __init__(self) -> None:
        super().__init__()
        self.finder = self.committee = None
        self.line: Fitted | None = None
        self.needs_review = False

    @property
    def pass_limit(self) -> float | None:
        """A part with a higher score does not pass. It is `fit`'s, until you set one. None unless it learnt a line."""
        chosen = self.hparams["pass_limit"]
        if chosen is None:
            return score_of(Limits(*self.line.limits).passing) if self.line else None
        self._check_limit(chosen)
        return chosen

    @pass_limit.setter
    def pass_limit(self, limit: float | None) -> None:
        if limit is not None:
            self._check_limit(limit)
        self.hparams["pass_limit"] = None if limit is None else float(limit)

    def _check_limit(self, limit: float) -> None:
        if self.line is None:
            raise InputError("Only a model that has learnt a line has a pass_limit. Fit this one on good parts first.")
        if isinstance(limit, str) or not 0 < limit < 1:
            raise InputError(f"pass_limit is a score between 0 and 1, not {limit!r}.")

    def use_line(self, line: Fitted | None) -> None:
        """Makes new heads, which know only what the pretrained finder knows."""
        self.line, self.committee = line, None
        if line and self.finder:
            self.committee = Committee(self.finder.head, len(self.classes) - 1, FOLDS).to(self.temperature.device)
        self.head.requires_grad_(line is None)
        self.network.requires_grad_(line is None and self.hparams["backbone_learning_rate"] > 0)

    # Inspecting

    def find(self, pictures: Tensor, fold: int | None = None) -> dict[str, Tensor]:
        """The finder's maps of pictures that are shrunk and levelled already."""
        assert self.finder and self.committee
        features = self.finder.trunk((pictures if self.hparams["colour"] else luma(pictures)).to(self.dtype))
        maps = self.committee(features, fold)
        return {"flaw": maps.flaw, "kinds": maps.kinds, "look": features[-1]}

    def stages(self) -> dict[str, Stage]:
        return super().stages() | ({FIND: self.find} if self.line else {})

    def forward(self, images: Tensor) -> Tensor:
        if self.line is None or self.line.names_by_window:
            return super().forward(images)
        return self.outputs(images)["probabilities"].clamp_min(1e-30).log()

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        """For a line, a summary of each whole image: the pipeline's own verdict is finer, and checks the frame."""
        if self.line is None or self.line.names_by_window:
            return super().outputs(images)
        height, width = (side // self.line.shrink + 1 for side in images.shape[2:])
        images = resize(images if self.hparams["colour"] else luma(images), (height, width))
        maps = self.find(normalize_exposure_batch(images))
        peaks = F.avg_pool2d(maps["flaw"], 3, 1, 1, count_include_pad=False).amax((2, 3))
        defective = torch.sigmoid(peaks[:, KNOWN] - logit_of(self.pass_limit or 0.5))[:, None]

        evidence = maps["flaw"][:, KNOWN, None]
        weights = F.interpolate(evidence, maps["kinds"].shape[2:], mode="bilinear").flatten(2).softmax(2)
        kinds = (maps["kinds"].flatten(2) * weights).sum(2)
        of_defects = defective * kinds[:, :-1].softmax(1) if len(self.classes) > 1 else kinds[:, :0]
        place = self.classes.index(str(self.normal_class))
        look = {name: images.new_tensor(own) for name, own in (self.line.look or _ANY_LOOK).items()}
        unlikeness = ((maps["look"].mean((2, 3)) - look["centre"]) / look["reach"]).square().mean(1).sqrt()
        novelty = (peaks[:, ANY] - Limits(*self.line.limits).novel).exp()
        return {
            "probabilities": torch.cat([of_defects[:, :place], 1 - defective, of_defects[:, place:]], 1),
            "strangeness": unlikeness.maximum(novelty * (defective[:, 0] < 0.5) if len(self.classes) > 1 else novelty),
            "plain": unlikeness < 0,
            "clutter": unlikeness > 1,
            "evidence": evidence.sigmoid(),
        }

    def pipeline(self) -> Pipeline[Classified]:
        classifying, limit = super().pipeline(), self.pass_limit
        if self.line is None or limit is None:
            return classifying
        return LinePipeline(
            classes=self.classes,
            normal_class=str(self.normal_class),
            shrink=self.line.shrink,
            colour=self.hparams["colour"],
            window=self.window,
            limits=list(self.line.limits),
            pass_limit=limit,
            exposure=self.exposure,
            look=self.line.look,
            naming_side=self.input_side if self.line.names_by_window else None,
        )

    def limit_in_use(self) -> float | None:
        return self.pass_limit

    # Saving

    def header(self) -> Header:
        line = asdict(self.line) | {"limits": list(self.line.limits)} if self.line else None
        return super().header() | {"finder": self.finder is not None, "line": line}

    def restore(self, header: Header, arguments: Mapping[str, Any]) -> None:
        super().restore(header, arguments)
        self.finder = Segmenter().requires_grad_(False).to(self.temperature.device) if header.get("finder") else None
        self.use_line(Fitted(**header["line"]) if header.get("line") and not self.has_new_head else None)

    # Learning

    def needs(self) -> DataRequirements:
        return replace(super().needs(), finds_defects=True)

    def adapt_to(self, found: DatasetInfo) -> None:
        super().adapt_to(found)
        if self.hparams["pass_limit"] is not None:
            print(f"The chosen pass limit {self.hparams['pass_limit']} belongs to the earlier weights, and is dropped.")
            self.pass_limit = None
        if found.line:
            self.finder = self.finder or pretrained_segmenter().to(self.temperature.device)
        # Heads that had learnt these images before would flatter the limit, so every fit starts them anew.
        self.use_line(Fitted(found.line.shrink, found.survey is not None) if found.line else None)

    def on_train_start(self) -> None:
        if (self.line is None) != (self.found is None or self.found.line is None):
            raise InputError(
                "A line is learnt from a SheetDataModule, and a classifier's checkpoint can't resume as one. "
                "Start from `indzoo.load('sheet-defect-net')`."
            )
        super().on_train_start()
        if self.line is None or self.line.names_by_window:
            self.needs_survey = self.global_step == 0  # a resumed run has its head already
            self.survey_if_needed()
        if self.found and self.found.line and self.global_step == 0:
            self._fit_probes(self.found.line.lessons.all)
        self.needs_review = self.line is not None
        self.review_if_needed()

    def _fit_probes(self, lessons: list[Lesson]) -> None:
        """They count for as much as the defects are unmarked. Outlines teach the heads more."""
        assert self.finder and self.committee
        if unmarked := sum(bool(lesson.somewhere) for lesson in lessons):
            pictures = (torch.from_numpy(as_batch([lesson.picture])).float().to(self.device) for lesson in lessons)
            kinds, folds = [lesson.kind for lesson in lessons], [lesson.fold for lesson in lessons]
            strength = unmarked / sum(map(bool, kinds))
            self.committee.fit_probes(map(self.finder.trunk, pictures), kinds, folds, strength)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        if self.finder is None or self.committee is None:
            return super().training_step(batch, batch_idx)
        pictures, targets, folds = batch
        if self.found and self.found.line:
            self.committee.located.fill_(self.found.line.lessons.located)
        loss = self.committee.loss(self.finder.trunk(pictures), targets, folds, self.loss)
        self.log("train_loss", loss, prog_bar=True)
        self.needs_review = True
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        line = self.found.line if self.found else None
        if line and (batch_idx + 1) % _STEPS_BETWEEN_GUESSES == 0 and line.lessons.has_guesses:
            self.review_if_needed()

    def on_validation_start(self) -> None:
        super().on_validation_start()
        self.review_if_needed()

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        self.review_if_needed()

    def on_train_end(self) -> None:
        if self.line and self.trainer.is_global_zero:
            print(self.line.expected)

    @torch.compiler.disable
    def review_if_needed(self) -> None:
        if self.needs_review and self.line and self.found and self.found.line:
            self.needs_review = False
            self.line.limits, self.line.look, self.line.expected = review(
                self.found.line, self._examine, untrained=self.global_step == 0
            )

    def _examine(self, lesson: Lesson, fold: int | None) -> SegOutput:
        evidence = segment_tiled(partial(self._run_head, fold), lesson.picture)
        if not np.isfinite(evidence.flaw).all():
            raise InputError("Training diverged, so nothing was saved. Try a lower line_learning_rate.")
        return evidence

    def _run_head(self, fold: int | None, pictures: np.ndarray) -> dict[str, np.ndarray]:
        with self.inferring(), torch.autocast(self.device.type, enabled=False):  # as `predict` will run it
            outputs = self.find(torch.from_numpy(pictures).to(self.device), fold)
            return {name: values.float().cpu().numpy() for name, values in outputs.items()}

    def line_optimiser(self) -> OptimizerLRScheduler:
        assert self.committee
        return with_schedule(
            self, Muon(self.committee.parameters(), self.hparams["line_learning_rate"]), lambda done: 1 - done, 0.05
        )
