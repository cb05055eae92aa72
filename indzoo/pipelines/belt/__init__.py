"""BeltCycleGAN's pipelines: from a scan as it comes to its layers, their geometry, its defects and a verdict."""

from indzoo.pipelines.belt.pipeline import BlendedSeparating, TiledSeparating

__all__ = ["BlendedSeparating", "TiledSeparating"]
