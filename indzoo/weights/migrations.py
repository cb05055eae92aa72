"""All that converts the files of earlier releases to today's format."""

from typing import Any

# An exported file names its pipeline's class.
_PIPELINES_OF_FORMAT_2 = {
    "Sharpening": "SuperResolutionPipeline",
    "Classifying": "ClassificationPipeline",
    "Finding": "LinePipeline",
    "Measuring": "WearPipeline",
    "RidgeOutlining": "RidgePoolPipeline",
    "DistanceOutlining": "DistancePoolPipeline",
    "TiledSeparating": "TiledBeltPipeline",
    "BlendedSeparating": "BlendedBeltPipeline",
}


def upgrade_pipeline(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns an exported file's pipeline, a `class` with its `settings`, under today's names."""
    return stored | {"class": _PIPELINES_OF_FORMAT_2.get(stored["class"], stored["class"])}
