"""Welds of many processes, drawn one at a time, and the many ways in which a camera may film each."""

from indzoo.simulate.welds.filming import film
from indzoo.simulate.welds.scenes import draw_scene
from indzoo.simulate.welds.sketch import Scene
from indzoo.simulate.welds.studio import SceneCache

__all__ = ["Scene", "SceneCache", "draw_scene", "film"]
