"""Welds of many processes, drawn one at a time, and the many ways in which a camera may film each."""

from indzoo.data.simulate.welds.filming import film
from indzoo.data.simulate.welds.scenes import draw_scene
from indzoo.data.simulate.welds.sketch import Scene

__all__ = ["Scene", "draw_scene", "film"]
