"""Welds of many processes, drawn one at a time, and the many ways in which a camera may film each."""

from indzoo.data.simulate.welds.filming import film
from indzoo.data.simulate.welds.scenes import draw_scene
from indzoo.data.simulate.welds.sketch import Scene
from indzoo.data.simulate.welds.studio import Studio

__all__ = ["Scene", "Studio", "draw_scene", "film"]
