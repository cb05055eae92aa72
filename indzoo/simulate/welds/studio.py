"""An endless, repeatable supply of simulated frames."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from indzoo.simulate.pool import draw_pools
from indzoo.simulate.welds.filming import film
from indzoo.simulate.welds.scenes import draw_scene
from indzoo.simulate.welds.sketch import Field, Scene

# For each kind of scene: its share of the frames, and how many frames are filmed of each scene.
_KINDS = {"process": (0.62, 6), "close_up": (0.2, 10), "no_pool": (0.18, 5)}
_IN_USE = 500  # scenes of each kind, at about 0.5 MB each


class SceneCache:
    """Draws scenes as a run goes on, and films the newest. `photos` are real grey pictures with no pool in them."""

    def __init__(self, seed: int, photos: Sequence[Field] = ()) -> None:
        self.seed, self.photos = seed, photos
        self.scenes: dict[str, dict[int, Scene]] = {kind: {} for kind in _KINDS}

    def frame(self, rng: Generator, number: int, side: int) -> tuple[Field, Field]:
        """Returns the frame with this place in the run, and its signed distances."""
        kind = str(rng.choice(list(_KINDS), p=[share for share, _ in _KINDS.values()]))
        scene = self._pick(rng, kind, number)
        surround = self._pick(rng, "no_pool", number).light
        return film(rng, scene, side, surround)

    def _pick(self, rng: Generator, kind: str, number: int) -> Scene:
        share, frames_each = _KINDS[kind]
        newest = int(number * share / frames_each + 2 * number**0.5)  # ahead of need, so that a run starts varied
        chosen = int(rng.integers(max(0, newest - _IN_USE), newest + 1))
        kept = self.scenes[kind]
        if chosen not in kept:
            light, level, exposed = self._draw(kind, chosen)
            kept[chosen] = Scene(light.astype(np.float16), level.astype(np.float16), exposed)
            for old in [key for key in kept if key < newest - _IN_USE]:
                del kept[old]
        return kept[chosen]

    def _draw(self, kind: str, number: int) -> Scene:
        rng = np.random.default_rng([self.seed, 3, list(_KINDS).index(kind), number])
        if kind == "close_up":
            image, distance = draw_pools(int(rng.integers(2**62)), 1, empty=0.35)
            return Scene(image[0, 0].numpy(), distance[0, 0].numpy(), exposed=True)
        return draw_scene(rng, photos=self.photos, empty=float(kind == "no_pool"))
