"""A line's fit apart from its gradient steps: filling the memory, scoring the training images, and calibrating.

Every training image is scored as a new one would be: by the decoder that never saw it, and by the memory without the
patches of its own source.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from indzoo.errors import InputError
from indzoo.exchange import SheetInfo
from indzoo.models.base import Loss
from indzoo.models.sheet_defect_net.delegate import SheetSettings
from indzoo.models.sheet_defect_net.pass_limit import choose_limit, fit_scale, what_to_expect
from indzoo.models.sheet_defect_net.plain_loader import read_batch, read_loader, sample_of
from indzoo.models.sheet_defect_net.pseudo_labels import pseudo_mask_from_boxes, pseudo_mask_from_label
from indzoo.models.sheet_defect_net.segmenter import DefectSegmenter, class_numbers, segmentation_loss
from indzoo.networks.segmenter import Maps
from indzoo.pipelines.base import as_batch
from indzoo.pipelines.quality import ranges_of
from indzoo.pipelines.segmentation import peaks_of, segment_tiled
from indzoo.pipelines.sheet.alignment import Pose, learn_alignment
from indzoo.pipelines.sheet.evidence import AREA, DEFECT, FLAW, PATCH, memory_view, summarize
from indzoo.segmentation.crops import CropSampler
from indzoo.segmentation.samples import FOLDS, SegSample, assign_folds, choose_shrink, fingerprint

_ENOUGH_GOOD = 5  # with fewer good parts, the clean areas of outlined frames stand in for them too
_MOST_REMEMBERED = 150  # frames
_JITTER = 8  # pixels; each frame is also remembered shifted by up to this much, half a cell
_NEAR_A_DEFECT = 4  # cells of the decoders' maps
_OUTLINE_DEPTH = 1.5  # logits under its peak, for a defect that is nowhere sure
_TRUSTED_DEVIATION = 1.5  # a spot that is no worse than those of good parts is probably not the defect

type Evidence = dict[str, float]


class LineTraining:
    """What the callbacks of a line's fit work with. It lasts as long as the fit.

    Args:
        segmenter: the networks that are fitted.
        samples: the training and validation samples.
    """

    def __init__(self, segmenter: DefectSegmenter, samples: Sequence[SegSample]) -> None:
        self.segmenter, self.samples = segmenter, samples
        self.by_name = {sample.name: sample for sample in samples}
        self.sources = {source: number for number, source in enumerate(dict.fromkeys(s.source for s in samples))}
        self.distances: dict[str, tuple[dict[str, np.ndarray], Pose]] = {}
        """Each sample's maps of distance from the memory, and its pose, by its name."""

    # A plain DataLoader

    @staticmethod
    def describe_loader(loader: Any, classes: Sequence[str], good: str) -> SheetInfo:
        """Returns what one pass over (images, masks) says of the line."""
        defects = [name for name in classes if name != good]
        # Sorted, so that a shuffled loader gives every process, and a resumed fit, the same folds.
        pairs = sorted(read_loader(loader, good, defects), key=lambda pair: fingerprint(pair[0].pixels))
        frames, truths = zip(*pairs, strict=True)
        sizes = [frame.size for frame in frames]
        shrink = choose_shrink(sizes, (mark for truth in truths for mark in truth.marks), has_unmarked=False)
        colour = any(frame.pixels.ndim == 3 and np.ptp(frame.pixels, axis=2).any() for frame in frames)
        samples = [sample_of(*pair, defects, shrink, colour) for pair in pairs]
        assign_folds(samples, [truth.label for truth in truths])
        exposure = ranges_of(sample.exposure for sample in samples)
        return SheetInfo(classes, good, np.max(sizes, 0).tolist(), colour, exposure, shrink, samples)

    @staticmethod
    def frames_of(batch: Sequence[Tensor], settings: SheetSettings) -> tuple[Any, ...]:
        """Returns (images, masks) as a validation batch: frames, labels and truths."""
        good = str(settings.normal_class)
        defects = [name for name in settings.classes if name != good]
        frames, truths = zip(*read_batch(batch[0], batch[1], good, defects), strict=True)
        return list(frames), torch.tensor([settings.classes.index(truth.label) for truth in truths]), list(truths)

    @torch.compiler.disable
    def crops_of(self, batch: Sequence[Tensor], settings: SheetSettings, seed: int) -> tuple[Tensor, Tensor, Tensor]:
        """Returns (images, masks) as a training batch: crops with made-up flaws, targets and folds.

        An image that was not read at the start may be an augmented copy of any that was, and to learn from it could
        leak that one into its held-out decoder. So a sample that was read takes its place.
        """
        rng = np.random.default_rng([torch.initial_seed(), seed + 1])
        frames, _, _ = self.frames_of(batch, settings)
        stand_ins = rng.integers(len(self.samples), size=len(frames)).tolist()
        samples = [
            self.by_name.get(fingerprint(frame.pixels), self.samples[stand_in])
            for frame, stand_in in zip(frames, stand_ins, strict=True)
        ]
        return CropSampler(samples, self.segmenter.defects).batch(rng)

    # Scoring the samples

    def _as_tensor(self, picture: np.ndarray) -> Tensor:
        return torch.from_numpy(picture).to(self.segmenter.memory.backbone.mean.device)

    def _all_maps(self, sample: SegSample) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mask logits and the class logits of each decoder, and last of their mean."""

        def run(pictures: np.ndarray) -> dict[str, np.ndarray]:
            inputs = self._as_tensor(pictures)
            with torch.autocast(inputs.device.type, enabled=False):  # as `predict` will run it
                features = self.segmenter.backbone(inputs)
                masks, classes = (maps.flatten(0, 1)[None] for maps in self.segmenter.decoders.each_and_mean(features))
            return {"flaw": masks.cpu().numpy(), "kinds": classes.cpu().numpy(), "look": features[-1].cpu().numpy()}

        masks, classes, *_ = segment_tiled(run, sample.picture)
        if not np.isfinite(masks).all():
            raise InputError("Training diverged, so nothing was saved. Try a lower learning_rate.")
        return masks.reshape(FOLDS + 1, -1, *masks.shape[1:]), classes.reshape(FOLDS + 1, -1, *classes.shape[1:])

    def held_out_logits(self, sample: SegSample) -> np.ndarray:
        """Returns the mask logits of the decoder that never saw the sample."""
        return self._all_maps(sample)[0][_held_out(sample)]

    def _describe(self, view: np.ndarray) -> tuple[Tensor, Tensor]:
        pictures = self._as_tensor(as_batch([view]))
        with torch.autocast(pictures.device.type, enabled=False):
            return self.segmenter.memory.describe(pictures)

    def _reference_samples(self) -> list[SegSample]:
        """Returns the samples that show what good parts are like."""
        good = [sample for sample in self.samples if sample.is_good]
        has_enough = sum(sample.fold is not None for sample in good) >= _ENOUGH_GOOD
        return good if has_enough else [sample for sample in self.samples if not sample.image_label]

    def _measure_distances(self) -> None:
        """Fills the memory, unless a checkpoint has, and notes how far each sample is from it."""
        state, memory = self.segmenter.state, self.segmenter.memory
        remembered = [sample for sample in self._reference_samples() if sample.fold is not None]
        remembered = remembered[:: len(remembered) // (_MOST_REMEMBERED + 1) + 1]
        if memory.is_empty:
            state.alignment = learn_alignment([memory_view(s.picture, state.memory_size, None)[0] for s in remembered])
        described = self._fill_memory(remembered) if memory.is_empty else {}
        has_other_sources = len({sample.source for sample in remembered}) > 1
        for sample in self.samples:
            view, pose = memory_view(sample.picture, state.memory_size, state.alignment)
            features = described.pop(sample.name, None) or self._describe(view)
            distances = memory.distances(*features, self.sources[sample.source] if has_other_sources else None)
            self.distances[sample.name] = {name: maps[0, 0].cpu().numpy() for name, maps in distances.items()}, pose

    def _fill_memory(self, samples: Sequence[SegSample]) -> dict[str, tuple[Tensor, Tensor]]:
        """Remembers each sample as it is and slightly shifted. Returns the former's features by name, to use again."""
        state, memory, rng = self.segmenter.state, self.segmenter.memory, np.random.default_rng(0)
        described, rows = {}, []
        for sample in samples:
            view, pose = memory_view(sample.picture, state.memory_size, state.alignment)
            down, right = rng.integers(-_JITTER, _JITTER + 1, 2) / state.memory_size
            described[sample.name] = self._describe(view)
            is_clean = torch.from_numpy(_clean_cells(sample, memory.backbone.grid, pose))[None]
            source = torch.tensor([self.sources[sample.source]])
            rows.append((*described[sample.name], is_clean, source))
            rows.append((*self._describe(Pose(0, right, down).undo(view)), is_clean, source))
        features, thumbnails, is_clean, sources = (torch.cat(column).cpu() for column in zip(*rows, strict=True))
        if not is_clean.any():
            raise InputError("The outlines cover all of the training images. Add some good parts.")
        memory.fit(features, thumbnails, is_clean, sources)
        return described

    def _memory_evidence(self, sample: SegSample, only_clean: bool = False) -> Evidence:
        """Returns the memory's evidence against a sample, or against the areas of it that are labelled clean."""
        distances, pose = self.distances[sample.name]
        evidence = {}
        for name, values in distances.items():
            if only_clean and name in (PATCH, AREA):
                values = values * _clean_cells(sample, values.shape, pose)
            evidence[name] = summarize(name, values)
        return evidence

    # The callbacks' work

    def calibrate(self, loss: Loss) -> Tensor:
        """Sets the scale of the evidence and the pass limit. Returns the samples' mean held-out loss."""
        if not self.distances:
            self._measure_distances()
        peaks, clean_peaks, losses = {}, {}, []
        for sample in self.samples:
            masks, classes = self._all_maps(sample)
            smoothed = np.array([[peaks_of(logits) for logits in maps] for maps in masks])
            is_clean = sample.clean_cells(masks.shape[2:], _NEAR_A_DEFECT)
            peaks[sample] = smoothed.max((2, 3))
            clean_peaks[sample] = smoothed.max((2, 3), where=is_clean, initial=smoothed.min())
            held_out = Maps(*(self._as_tensor(maps[None, _held_out(sample)]) for maps in (masks, classes)))
            targets = self._as_tensor(sample.target.clip(max=classes.shape[1])[None])
            losses.append(segmentation_loss(held_out, class_numbers(targets), loss))

        references = self._reference_samples()
        offsets = np.mean([clean_peaks[sample][:FOLDS] for sample in references], 0)

        def evidence(sample: SegSample, only_clean: bool) -> Evidence:
            as_new = _peaks_as_if_new((clean_peaks if only_clean else peaks)[sample], sample.fold, offsets)
            return dict(zip((FLAW, DEFECT), as_new.tolist(), strict=False)) | self._memory_evidence(sample, only_clean)

        usual = [evidence(sample, only_clean=True) for sample in references]
        if not all(sample.is_good for sample in references):
            usual = _cap_at_median(usual)
        good = {sample.name: evidence(sample, False) for sample in self.samples if sample.is_good}
        defective = {sample.name: evidence(sample, False) for sample in self.samples if not sample.is_good}
        self._set_limit(usual, good, defective)
        return torch.stack(losses).mean()

    def _set_limit(self, usual: list[Evidence], good: dict[str, Evidence], defective: dict[str, Evidence]) -> None:
        state = self.segmenter.state
        state.scale = scale = fit_scale(usual, list(defective.values()))

        def score(evidence: Evidence) -> float:
            return scale.score(scale.deviations(evidence))

        good_scores = {name: score(evidence) for name, evidence in good.items()}
        defective_scores = {name: score(evidence) for name, evidence in defective.items()}
        state.limit = choose_limit([score(evidence) for evidence in usual], list(defective_scores.values()))
        state.expected = what_to_expect(state.limit, good_scores, defective_scores)

    def pseudo_label(self, sample: SegSample) -> np.ndarray:
        """Returns a target for a sample with boxes, or with only a class."""
        masks = self.held_out_logits(sample)
        if not sample.image_label:
            return pseudo_mask_from_boxes(sample, masks[-1])
        if not self.distances:
            self._measure_distances()
        scale = self.segmenter.state.scale
        assert scale is not None
        peaks = {name: float(peaks_of(logits).max()) for name, logits in zip((FLAW, DEFECT), masks, strict=True)}
        deviations = scale.deviations(peaks | self._memory_evidence(sample))
        # The decoders outline more finely than the memory, so they are believed wherever they see the defect.
        trusted = [name for name in (DEFECT, FLAW, PATCH, AREA) if deviations[name] > _TRUSTED_DEVIATION]
        if not trusted:
            return sample.target
        name = max(trusted, key=deviations.__getitem__)
        if name in (DEFECT, FLAW) or FLAW in trusted:
            name = DEFECT if name == DEFECT else FLAW
            level = min(0.0, peaks[name] - _OUTLINE_DEPTH)
            return pseudo_mask_from_label(sample, masks[(FLAW, DEFECT).index(name)], level)
        distances, pose = self.distances[sample.name]
        on_frame = pose.apply(cv2.resize(distances[name], masks[0].shape[::-1]))
        return pseudo_mask_from_label(sample, on_frame, (float(on_frame.max()) + scale.means[name]) / 2)


def _held_out(sample: SegSample) -> int:
    """Returns which of `_all_maps` never learnt from the sample: its fold's, or for a validation image the mean."""
    return FOLDS if sample.fold is None else sample.fold


def _peaks_as_if_new(peaks: np.ndarray, fold: int | None, offsets: np.ndarray) -> np.ndarray:
    """Returns the peaks that the decoders' mean, which is what `predict` runs, would give had none seen the sample.

    `peaks` has a row for each decoder, and last one for their mean. That mean has learnt from the sample, and so
    flatters. The held-out decoder alone is noisier than the mean, and so peaks higher. So the mean's peak is moved by
    as much as the held-out decoder differs from the others, apart from the `offsets` that each has on any good part.
    """
    if fold is None:
        return peaks[FOLDS]
    levelled = peaks[:FOLDS] - offsets
    return peaks[FOLDS] + levelled[fold] - levelled.mean(0)


def _cap_at_median(evidence: list[Evidence]) -> list[Evidence]:
    """Lowers the decoders' high peaks. What lies round marked defects often holds faint ones that nobody marked."""
    medians = {name: float(np.median([part[name] for part in evidence])) for name in {FLAW, DEFECT} & {*evidence[0]}}
    return [part | {name: min(part[name], median) for name, median in medians.items()} for part in evidence]


def _clean_cells(sample: SegSample, size: tuple[int, ...], pose: Pose) -> np.ndarray:
    """Returns which cells of one of the memory's maps are labelled clean. Those maps are of the aligned part."""
    return pose.undo(sample.clean_cells(size, margin=1).astype(np.float32)) > 0.9
