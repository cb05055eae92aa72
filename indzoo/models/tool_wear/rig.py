"""What ToolWear finds out about its rig during a fit, beside its weights."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from lightning import Callback, Trainer

from indzoo.exchange import RigStats
from indzoo.pipelines.base import Network
from indzoo.pipelines.wear import WearThresholds
from indzoo.pipelines.wear.pipeline import confidence_of, edge_in_view, evidence_of

# A picture gets a figure if it shows these shares of what the labelled ones do.
_SHARE_OF_LEAST_EDGE, _SHARE_OF_USUAL_EDGE, _SHARE_OF_LEAST_CONFIDENCE = 0.6, 0.2, 0.75


class RigFromFirstBatch(Callback):
    """Gives a new model a default rig, in grey or in colour, when a plain DataLoader can't describe one."""

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, *_: Any) -> None:
        if pl_module.rig is None:
            pl_module.rig = RigStats(colour=batch[0].shape[1] == 3)

    def on_validation_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, *_: Any) -> None:
        if trainer.sanity_checking:  # that comes before the first step
            self.on_train_batch_start(trainer, pl_module, batch)


def calibrate_rig(
    rig: RigStats, network: Network, pictures: Iterable[np.ndarray], thresholds: WearThresholds
) -> RigStats:
    """Returns the rig with the cutting edge and the confidence that a figure needs, going by labelled pictures."""
    edges, confidences = [], []
    for picture in pictures:
        evidence = evidence_of(network, picture)
        edges.append(edge_in_view(evidence))
        confidences.append(confidence_of(evidence, thresholds))
    # A new tool has no outline to be sure of.
    least_confidence = min(confidence for confidence in confidences if confidence >= max(confidences) / 2)
    return replace(
        rig,
        needed_edge=max(1.0, _SHARE_OF_LEAST_EDGE * min(edges), _SHARE_OF_USUAL_EDGE * float(np.median(edges))),
        needed_confidence=_SHARE_OF_LEAST_CONFIDENCE * least_confidence,
    )
