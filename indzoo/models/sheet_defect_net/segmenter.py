"""A line's networks: decoders that learn its defects, and a memory of its good parts."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from indzoo.errors import InputError
from indzoo.losses.segmentation import IGNORE
from indzoo.models.base import Loss, Stage
from indzoo.models.levelling import normalize_exposure_batch
from indzoo.models.sheet_defect_net.delegate import Delegate, SheetSettings
from indzoo.networks.fold_ensemble import FoldEnsemble
from indzoo.networks.part_memory import PartMemory, PatchBackbone, memory_size
from indzoo.networks.pixels import luma, resize
from indzoo.networks.segmenter import Backbone, Maps, pretrained_segmenter
from indzoo.pipelines.base import as_batch
from indzoo.pipelines.segmentation import working_size
from indzoo.pipelines.sheet.alignment import Alignment
from indzoo.pipelines.sheet.evidence import DEFECT, EVEN_SUSPICION, FLAW, LAYOUT, WORST_CELLS, EvidenceScale
from indzoo.pipelines.sheet.line import ODDS_SLOPE, REMEMBER, SEGMENT, LinePipeline
from indzoo.segmentation.samples import CLEAN, FOLDS, UNKNOWN, make_sample

_MEMORY_SIDE, _MOST_ENLARGED = 384, 1.5
_NEVER = -30.0  # a logit


@dataclass
class LineState:
    """What a fit finds out about a line, beside its tensors."""

    shrink: int
    window: tuple[int, int]
    """The height and width of the training frames, after shrinking."""
    memory_size: tuple[int, int]
    alignment: Alignment | None = None
    scale: EvidenceScale | None = None
    limit: float = 0.5
    expected: str = ""
    """What the limit will do, in words."""

    @classmethod
    def for_photos(cls, photo_size: tuple[int, int], shrink: int, least_side: int) -> LineState:
        window = working_size(photo_size, shrink)
        side = max(least_side, min(_MEMORY_SIDE, _MOST_ENLARGED * math.sqrt(math.prod(window))))
        return cls(shrink, window, memory_size(window, side))


class DefectSegmenter(Delegate):
    """Gives two kinds of evidence against a part: what it has learnt of defects, and its distance from good parts.

    Only the decoders learn by gradients. `LineTraining` fills the memory, and sets the scale and the limit.

    Args:
        state: the line's sizes.
        defects: how many classes of defect there are.
        backbone: the memory's timm model, or None for the one in the package.
        pretrained: whether to fetch that model's weights.
    """

    def __init__(self, state: LineState, defects: int, backbone: str | None, pretrained: bool) -> None:
        super().__init__()
        self.state, self.defects = state, defects
        self.backbone = Backbone().requires_grad_(False)
        self.decoders = FoldEnsemble(defects, FOLDS)
        self.memory = PartMemory(PatchBackbone(backbone, state.memory_size, pretrained))

    def load_pretrained_decoders(self) -> None:
        """Starts from the packaged segmenter, which marks any flaw."""
        pretrained = pretrained_segmenter()
        self.backbone.load_state_dict(pretrained.trunk.state_dict())
        self.decoders.start_from(pretrained.head)

    @property
    def fitted_limit(self) -> float:
        return self.state.limit

    def header(self) -> dict[str, Any]:
        return {"line": asdict(self.state)}

    # Learning

    def training_loss(self, batch: Sequence[Tensor], loss: Loss, settings: SheetSettings) -> Tensor:
        """Returns the decoders' loss on (crops, targets, folds). Each leaves out the crops of its own fold."""
        crops, targets, folds = batch
        features, numbers = self.backbone(crops), class_numbers(targets)
        outputs, wanted = [], []
        for fold, decoder in enumerate(self.decoders):
            rows = (folds != fold).nonzero()[:, 0]
            if len(rows):
                wanted.append(numbers[rows])
            else:  # it still runs, and learns nothing: several processes each need a gradient of every weight
                rows = rows.new_zeros(1)
                wanted.append(torch.full_like(numbers[rows], IGNORE))
            outputs.append(decoder([layer[rows] for layer in features]))
        maps = Maps(*(torch.cat(column) for column in zip(*outputs, strict=True)))
        return segmentation_loss(maps, torch.cat(wanted), loss)

    def validation_loss(self, batch: Sequence[Any], loss: Loss, settings: SheetSettings) -> Tensor:
        """Returns the mean loss on whole frames, with their labels and truths."""
        if len(batch) != 3:
            raise InputError("A line is validated on batches of (images, masks), or from a SheetDataModule.")
        frames, _, truths = batch
        defects = [name for name in settings.classes if name != settings.normal_class]
        device, losses = self.memory.backbone.mean.device, []
        for frame, truth in zip(frames, truths, strict=True):
            named = [*defects, *{truth.label, *(name for name, _, _ in truth.marks)} - {*settings.classes}]
            sample = make_sample(frame, truth.label, truth.marks, named, self.state.shrink, settings.colour)
            pictures = torch.from_numpy(as_batch([sample.picture])).to(device).float()
            targets = torch.from_numpy(sample.target.clip(max=self.defects + 1))[None].to(device)
            losses.append(segmentation_loss(self.decoders(self.backbone(pictures)), class_numbers(targets), loss))
        return torch.stack(losses).mean()

    # Inspecting

    def segment(self, pictures: Tensor) -> dict[str, Tensor]:
        """Returns the decoders' mean maps of pictures that are shrunk and at the standard exposure."""
        features = self.backbone(pictures)
        masks, classes = self.decoders(features)
        return {"flaw": masks, "kinds": classes, "look": features[-1][:, :1]}

    def stages(self, settings: SheetSettings) -> dict[str, Stage]:
        def run(network: Stage, pictures: Tensor) -> dict[str, Tensor]:
            return network(pictures if settings.colour else luma(pictures))

        return {SEGMENT: partial(run, self.segment), REMEMBER: partial(run, self.memory)}

    def _scale(self) -> EvidenceScale:
        if self.state.scale is None:
            raise InputError("This line's fit did not get as far as its first step. Fit it again.")
        return self.state.scale

    def pipeline(self, settings: SheetSettings) -> LinePipeline:
        return LinePipeline(
            classes=settings.classes,
            normal_class=str(settings.normal_class),
            colour=settings.colour,
            shrink=self.state.shrink,
            window=self.state.window,
            memory_size=self.state.memory_size,
            alignment=self.state.alignment,
            exposure=settings.exposure,
            scale=self._scale(),
            pass_limit=settings.pass_limit or self.state.limit,
            thresholds=settings.thresholds,
        )

    def outputs(self, images: Tensor, settings: SheetSettings) -> dict[str, Tensor]:
        """Returns the pipeline's score in one graph, which neither aligns the part nor checks the light and focus."""
        size = images.shape[2] // self.state.shrink + 1, images.shape[3] // self.state.shrink + 1
        pictures = normalize_exposure_batch(resize(images if settings.colour else luma(images), size))
        masks, classes = self.decoders(self.backbone(pictures))
        peaks = F.avg_pool2d(masks, 3, 1, 1, count_include_pad=False).amax((2, 3))
        values = {FLAW: peaks[:, 0], DEFECT: peaks[:, -1]}
        for name, distances in self.memory(pictures).items():
            cells = distances.flatten(1)
            values[name] = cells.topk(min(WORST_CELLS.get(name, 1), cells.shape[1])).values.mean(1)

        scale = self._scale()
        deviations: dict[str, Any] = scale.deviations(values)  # type: ignore[arg-type]
        squares = torch.stack([(deviations[name] + 1).relu().square() for name in scale.weights], 1)
        together = squares @ squares.new_tensor(list(scale.weights.values()))
        suspicion = together.maximum(scale.least_weight * squares.amax(1)).sqrt()
        score = suspicion / (suspicion + EVEN_SUSPICION)
        defective = torch.sigmoid(ODDS_SLOPE * (score - (settings.pass_limit or self.state.limit)))
        gross = deviations[LAYOUT].relu() / settings.thresholds.gross_deviation
        return {
            "probabilities": frame_probabilities(defective, masks[:, -1:], classes, settings),
            "strangeness": gross if self.defects else gross.maximum(2 * defective),
            "plain": gross < 0,
            "clutter": gross > 1,
            "evidence": masks[:, -1:].sigmoid(),
        }


def frame_probabilities(defective: Tensor, mask_logits: Tensor, classes: Tensor, settings: SheetSettings) -> Tensor:
    """Returns N x classes: each image's chance of being `defective`, shared out by the classes of its worst spots."""
    weights = F.interpolate(mask_logits, classes.shape[2:], mode="bilinear").flatten(2).softmax(2)
    logits = (classes.flatten(2) * weights).sum(2)[:, :-1]
    shares = defective[:, None] * logits.softmax(1) if len(settings.classes) > 1 else logits
    good = settings.classes.index(str(settings.normal_class))
    return torch.cat([shares[:, :good], 1 - defective[:, None], shares[:, good:]], 1)


def class_numbers(targets: Tensor) -> Tensor:
    """Returns N x H x W targets at the maps' half resolution. A cell is flawed if most of its pixels are."""
    corners = torch.stack([targets[:, row::2, column::2] for row in (0, 1) for column in (0, 1)])
    rows, columns = (torch.arange(side, device=targets.device) for side in corners.shape[2:])
    wins_a_tie = (rows[:, None] + columns) % 2  # every other cell, so that outlines neither swell nor shrink
    is_flawed = (corners > CLEAN).sum(0) + wins_a_tie > 2
    others = torch.where((corners == UNKNOWN).any(0), IGNORE, CLEAN)
    return torch.where(is_flawed, corners.amax(0).long(), others)


def segmentation_loss(maps: Maps, targets: Tensor, loss: Loss) -> Tensor:
    """Returns the sum of `loss` on each map, given as logits of good, of each defect class, and of a made-up flaw."""
    masks, classes = maps[0].contiguous(), maps[1].contiguous()  # with few channels, channels last is slow
    good = torch.zeros_like(masks[:, :1])
    total = loss(torch.cat([good, masks[:, :1] + _log_shares(classes, masks)], 1), targets)
    if masks.shape[1] == 1:
        return total
    # The map of labelled defects says nothing of made-up flaws.
    logits = torch.cat([good, masks[:, 1:] + _log_shares(classes[:, :-1], masks), good + _NEVER], 1)
    return total + loss(logits, targets.masked_fill(targets == classes.shape[1], IGNORE))


def _log_shares(classes: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(classes.log_softmax(1), like.shape[2:], mode="nearest")
