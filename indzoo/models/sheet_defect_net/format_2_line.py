"""The networks of a line that release 0.2.0 fitted. They are frozen: they predict, and a fit replaces them."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.errors import InputError
from indzoo.models.base import Loss, Stage
from indzoo.models.levelling import normalize_exposure_batch
from indzoo.models.sheet_defect_net.classifier import TextureClassifier
from indzoo.models.sheet_defect_net.delegate import Delegate, SheetSettings
from indzoo.models.sheet_defect_net.segmenter import frame_probabilities
from indzoo.networks.pixels import luma, resize
from indzoo.networks.segmenter import Backbone, Decoder, Segmenter
from indzoo.pipelines.sheet.format_2_line import ANY, FIND, KNOWN, Format2LinePipeline, Limits, logit_of, score_of

_FOLDS, _REACH = 3, 3.0


class _Probe(nn.Module):
    """A linear map of where a frame looks like each class's whole frames."""

    weight: Tensor
    bias: Tensor
    gain: Tensor

    def __init__(self, kinds: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(max(1, kinds), sum(Backbone.widths[1:]), 1, 1))
        self.register_buffer("bias", torch.zeros(max(1, kinds)))
        self.register_buffer("gain", torch.tensor(0.0))

    def forward(self, patches: Tensor) -> Tensor:
        """Returns N x 1 x H/16 x W/16 logits, none above 0: the map is so coarse that it would swell any outline."""
        deviations = F.conv2d(patches, self.weight, self.bias).amax(1, keepdim=True)
        return self.gain * (deviations.clamp(-_REACH, _REACH) - _REACH)


class Format2Line(Delegate):
    """`line` is the header's record of the fit. The `classifier` names the defects of a line of small crops."""

    located: Tensor

    def __init__(self, classifier: TextureClassifier, classes: int, line: Mapping[str, Any]) -> None:
        super().__init__()
        self.line, self.classifier, self.finder = dict(line), classifier, Segmenter()
        self.heads = nn.ModuleList(Decoder(maps=2, kinds=classes) for _ in range(_FOLDS))
        self.probes = nn.ModuleList(_Probe(classes - 1) for _ in range(_FOLDS))
        self.register_buffer("located", torch.tensor(0.0))

    @property
    def fitted_limit(self) -> float:
        return score_of(Limits(*self.line["limits"]).passing)

    def header(self) -> dict[str, Any]:
        return self.classifier.header() | {"format_2_line": self.line}

    def validation_loss(self, batch: Sequence[Any], loss: Loss, settings: SheetSettings) -> Tensor:
        raise InputError("A line of release 0.2.0 has no validation loss. Test it, or fit it again.")

    def find(self, pictures: Tensor) -> dict[str, Tensor]:
        features = self.finder.trunk(pictures)
        flaw, kinds = (torch.stack(maps).mean(0) for maps in zip(*(head(features) for head in self.heads), strict=True))
        known = anything = flaw[:, 1:]
        if kinds.shape[1] > 1:
            is_real = kinds[:, :-1].logsumexp(1, keepdim=True) - kinds.logsumexp(1, keepdim=True)
            known = flaw[:, :1] + F.interpolate(is_real, flaw.shape[2:], mode="bilinear")
            patches = torch.cat([F.avg_pool2d(features[1].float(), 3, 2, 1), features[2]], 1)
            patches = F.avg_pool2d(patches, 3, 1, 1, count_include_pad=False)
            likeness = torch.stack([probe(patches) for probe in self.probes]).mean(0)
            known = anything + self.located**4 * (known - anything)
            known = known + F.interpolate(likeness, flaw.shape[2:], mode="bilinear")
        return {"flaw": torch.cat([known, anything], 1), "kinds": kinds, "look": features[-1]}

    def stages(self, settings: SheetSettings) -> dict[str, Stage]:
        return {FIND: lambda pictures: self.find(pictures if settings.colour else luma(pictures))}

    def forward(self, images: Tensor, settings: SheetSettings) -> Tensor:
        return self.classifier(images, settings) if self.line["names_by_window"] else super().forward(images, settings)

    def outputs(self, images: Tensor, settings: SheetSettings) -> dict[str, Tensor]:
        if self.line["names_by_window"]:
            return self.classifier.outputs(images, settings)
        size = images.shape[2] // self.line["shrink"] + 1, images.shape[3] // self.line["shrink"] + 1
        maps = self.find(normalize_exposure_batch(resize(images if settings.colour else luma(images), size)))
        peaks = F.avg_pool2d(maps["flaw"], 3, 1, 1, count_include_pad=False).amax((2, 3))
        defective = torch.sigmoid(peaks[:, KNOWN] - logit_of(settings.pass_limit or self.fitted_limit))
        centre, reach = (images.new_tensor(self.line["look"][name]) for name in ("centre", "reach"))
        unlikeness = ((maps["look"].mean((2, 3)) - centre) / reach).square().mean(1).sqrt()
        novelty = (peaks[:, ANY] - Limits(*self.line["limits"]).novel).exp()
        evidence = maps["flaw"][:, KNOWN, None]
        return {
            "probabilities": frame_probabilities(defective, evidence, maps["kinds"], settings),
            "strangeness": unlikeness.maximum(novelty * (defective < 0.5) if len(settings.classes) > 1 else novelty),
            "plain": unlikeness < 0,
            "clutter": unlikeness > 1,
            "evidence": evidence.sigmoid(),
        }

    def pipeline(self, settings: SheetSettings) -> Format2LinePipeline:
        return Format2LinePipeline(
            classes=settings.classes,
            normal_class=str(settings.normal_class),
            shrink=self.line["shrink"],
            colour=settings.colour,
            window=settings.window,
            limits=list(self.line["limits"]),
            pass_limit=settings.pass_limit or self.fitted_limit,
            exposure=settings.exposure,
            look=self.line["look"],
            naming_side=self.classifier.input_side(settings) if self.line["names_by_window"] else None,
            quality=settings.thresholds.quality,
        )
