"""All that converts the files of earlier releases to today's format.

`indzoo.load`, `load_from_checkpoint` and resuming all pass a file through `upgrade_header` and `upgrade_tensors`, so
no model knows of any format but the latest. `variant` is the name of indzoo's class that a file's model is, or that a
user's subclass is built on.
"""

import re
from collections.abc import Mapping
from typing import Any

from indzoo.weights.catalogue import MODEL_CLASSES, SHIPPED
from indzoo.weights.format import Header, read_header

# A file of format 1 or 2 that lacks one of these arguments is older than it, and today's default is another network.
_ARGUMENTS_ADDED_BY_FORMAT_3: dict[str, dict[str, Any]] = {
    "FastToolSR": {"hints": False},
    "FastBeltCycleGAN": {"kinds": False, "mends": False},
    "ToolWear": {"pretrained": False},
}

# Format 2 stored no thresholds. When a default changes, its old value goes here, by variant and name.
_THRESHOLDS_OF_FORMAT_2: dict[str, dict[str, Any]] = {}

# The start of a sheet model's keys in formats 1 and 2, and what it is today. Its classifier was the model itself.
_CLASSIFIER_PARTS = ("network.", "space.", "head.", "temperature")
_CLASSIFIER_PREFIXES = {part: f"classifier.{part}" for part in _CLASSIFIER_PARTS}
_LINE_PREFIXES = {part: f"segmenter.classifier.{part}" for part in _CLASSIFIER_PARTS} | {
    "finder.": "segmenter.finder.",
    "committee.": "segmenter.",
}
_GOOD_NAMES_OF_FORMAT_2 = ("good", "ok", "normal", "no_defect", "defect_free")
_SHEET_VARIANTS = ("SheetDefectNet", "FastSheetDefectNet")

# An exported file names its pipeline's class.
_PIPELINES_OF_FORMAT_2 = {
    "Sharpening": "SuperResolutionPipeline",
    "Classifying": "ClassificationPipeline",
    "Finding": "Format2LinePipeline",
    "Measuring": "WearPipeline",
    "RidgeOutlining": "RidgePoolPipeline",
    "DistanceOutlining": "DistancePoolPipeline",
    "TiledSeparating": "TiledBeltPipeline",
    "BlendedSeparating": "BlendedBeltPipeline",
}
_VARIANTS_OF_FORMAT_2_PIPELINES = {
    "Measuring": "ToolWear",
    "RidgeOutlining": "PoolHED",
    "DistanceOutlining": "FastPoolHED",
    "TiledSeparating": "FastBeltCycleGAN",
    "BlendedSeparating": "BeltCycleGAN",
}


def upgrade_header(header: Header, variant: str) -> Header:
    """Returns the header as today's format has it. The one given is left as it is."""
    if header["format"] == 1:
        header = _header_1_to_2(header, variant)
    if header["format"] == 2:
        header = _header_2_to_3(header, variant)
    return header


def upgrade_tensors[TensorT](tensors: Mapping[str, TensorT], old_header: Header, variant: str) -> dict[str, TensorT]:
    """Returns the tensors under today's keys. `old_header` is the one that was stored with them."""
    if old_header["format"] > 2 or variant not in _SHEET_VARIANTS:
        return dict(tensors)
    if old_header.get("line"):
        return {_replace_prefix(key, _LINE_PREFIXES): tensor for key, tensor in tensors.items()}
    # A classifier carried an unused copy of the packaged segmenter.
    used = {key: tensor for key, tensor in tensors.items() if not key.startswith("finder.")}
    return {_replace_prefix(key, _CLASSIFIER_PREFIXES): tensor for key, tensor in used.items()}


def upgrade_pipeline(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns an exported file's pipeline, a `class` with its `settings`, under today's names."""
    upgraded: dict[str, Any] = stored | {"class": _PIPELINES_OF_FORMAT_2.get(stored["class"], stored["class"])}
    if thresholds := _THRESHOLDS_OF_FORMAT_2.get(_VARIANTS_OF_FORMAT_2_PIPELINES.get(stored["class"], "")):
        upgraded["settings"] = upgraded["settings"] | {"thresholds": thresholds}
    return upgraded


def _header_1_to_2(header: Header, variant: str) -> Header:
    arguments = dict(header["arguments"])
    if variant == "FastSheetDefectNet":
        arguments["like_timm"] = False
    if variant == "SheetDefectNet" and "size" in arguments:
        arguments["size"] = _input_side_of_format_1(arguments["size"], arguments.get("window"))
    return header | {"format": 2, "arguments": arguments, "camera": {"bit_depth": header.get("bit_depth")}}


def _input_side_of_format_1(least: int, window: list[int] | None) -> int:
    """Returns the side that the paper's classifier resized to, when its `size` was only the least."""
    longest = max(window or [least])
    side = min(longest, 224) if longest <= 448 else min(longest // 2, 512)
    return max(least, side // 32 * 32)


def _header_2_to_3(header: Header, variant: str) -> Header:
    upgraded = header | {
        "format": 3,
        "arguments": _ARGUMENTS_ADDED_BY_FORMAT_3.get(variant, {}) | header["arguments"],
        "thresholds": _THRESHOLDS_OF_FORMAT_2.get(variant),
    }
    if "taught" not in header:
        upgraded |= {"taught": _guess_taught(header, variant), "taught_from": []}
    return _sheet_2_to_3(upgraded, variant) if variant in _SHEET_VARIANTS else upgraded


def _sheet_2_to_3(header: Header, variant: str) -> Header:
    arguments = dict(header["arguments"])
    good = arguments.get("normal_class")
    if good is None:
        names = arguments.get("classes", ())
        good = next((name for name in names if re.sub("[- ]", "_", name.lower()) in _GOOD_NAMES_OF_FORMAT_2), None)
    header = {"exposure": None, "fitted_with": {"normal_class": None if good is None else str(good)}} | header
    if variant == "SheetDefectNet":
        return header
    if line := header.pop("line", None):
        header["format_2_line"] = line
    header["like_timm"] = arguments.pop("like_timm", True)
    # These had the classifier's defaults, and a line had a rate of its own. None now means the job's default.
    line_rate = arguments.pop("line_learning_rate", 1e-2)
    rate, usual_rate = (line_rate, 1e-2) if line else (arguments.get("learning_rate"), 3e-4)
    arguments["learning_rate"] = None if rate == usual_rate else rate
    if arguments.get("backbone") == "mobilenetv3_small_100.lamb_in1k":
        arguments["backbone"] = None
    return header | {"arguments": arguments}


def _guess_taught(header: Header, variant: str) -> dict[str, str]:
    """Returns the user's labelled images, from the one record that also held those of the shipped weights."""
    if variant not in MODEL_CLASSES or not MODEL_CLASSES[variant].all_labelled or "scores" in header["card"]:
        return {}
    shipped = {digest for path in SHIPPED.values() for digest in read_header(path)["seen"]}
    return {digest: "" for digest, split in header["seen"].items() if split == "train" and digest not in shipped}


def _replace_prefix(key: str, prefixes: Mapping[str, str]) -> str:
    for old, new in prefixes.items():
        if key.startswith(old):
            return new + key.removeprefix(old)
    return key
