"""Packs the layers of ImageNet ConvNeXt-Atto that a line's memory reads. Nothing is trained.

python examples/recipes/memory_backbone.py
"""

from indzoo.networks.part_memory import DEFAULT_BACKBONE, PatchBackbone
from indzoo.weights.catalogue import STARTING_WEIGHTS
from indzoo.weights.format import FORMAT_VERSION, write_weights

CARD = {
    "network": f"{DEFAULT_BACKBONE} from timm, by R. Wightman (Apache-2.0), up to its third stage, in float16",
    "data": "ImageNet-1k, whose terms are non-commercial",
}

layers = PatchBackbone(DEFAULT_BACKBONE, (64, 64), pretrained=True).body
header = {"format": FORMAT_VERSION, "class": "PatchBackbone", "arguments": {}, "card": CARD, "camera": {}, "seen": {}}
write_weights(STARTING_WEIGHTS / "memory-backbone.safetensors", header, layers.half().state_dict())
