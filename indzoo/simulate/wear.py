"""One cutting edge of an end mill on a measuring rig, with a wear land whose size is known exactly."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from indzoo.images import to_bytes
from indzoo.simulate.canvas import Canvas, bell, inside, turned

_PROFILE_POINTS = 2048


class Mill(NamedTuple):
    picture: np.ndarray
    """8-bit grey."""
    mask: np.ndarray
    vb_max: float
    vb_mean: float


@dataclass(frozen=True)
class SimulatedRig:
    """What stays the same from picture to picture. Its seed picks the edge's direction and curve, and the light."""

    seed: int = 0
    size: int = 384

    def draw(self, rng: Generator, wear: float, tool: bool = True) -> Mill:
        """Draws a tool. `wear` runs from 0 for a new one to 1, where the land is about a tenth of the picture wide."""
        rig = Canvas(self.seed, 1, self.size, self.size)
        c = Canvas.single(rng, self.size, self.size)
        along, behind = self._coordinates(rig, c)
        places = torch.linspace(0, self.size * float(rig.uniform(0.55, 0.7)), _PROFILE_POINTS).view(1, 1, 1, -1)
        profile = _profile(rig, c, places, wear * self.size * 0.08)
        width = torch.from_numpy(np.interp(along, places.flatten(), profile.flatten(), left=0, right=0)).float()
        land = (inside(width - behind) * inside(behind) * width.clamp(max=1)) * tool

        backdrop = rig.uniform(0.05, 0.8) * (1 + 0.12 * rig.clouds(3) + 0.04 * c.clouds(4))
        flank, worn = self._metal(rig, c, along, behind)
        picture = backdrop.lerp(flank, inside(behind.minimum(along + 0.15 * behind)) * tool).lerp(worn, land)
        dust = inside(c.mottle(5) - 2.9, 0.3)
        picture = picture.lerp(c.uniform(0.6, 1), dust) * c.scale(0.85, 1.15) * (1 + 0.06 * c.clouds(2))
        picture = c.blurred(picture, rig.uniform(0.6, 1.1)) + c.grain() * rig.uniform(0.004, 0.015)
        widths = profile[profile > 0] * tool
        most, mean = (float(widths.max()), float(widths.mean())) if len(widths) else (0.0, 0.0)
        return Mill(to_bytes(picture[0, 0].numpy()), land[0, 0].numpy() > 0.5, most, mean)

    def _coordinates(self, rig: Canvas, c: Canvas) -> tuple[Tensor, Tensor]:
        """Returns the distances along the edge from the tip, and behind it. Seen close up, its helix is an arc."""
        angle = rig.uniform(0, 2 * math.pi) + c.uniform(-0.05, 0.05)
        x, y = (axis + self.size * c.uniform(-0.04, 0.04) for axis in (c.x, c.y))
        u, v = turned(x, y, angle)
        v = v * rig.sign() + 0.05 * self.size
        radius, side = self.size * rig.scale(1.5, 20), rig.sign()
        to_centre = radius - side * v
        return radius * torch.atan2(u, to_centre) + 0.32 * self.size, side * (radius - torch.hypot(u, to_centre))

    def _metal(self, rig: Canvas, c: Canvas, along: Tensor, behind: Tensor) -> tuple[Tensor, Tensor]:
        """Draws the ground flank with the relief behind it, and the land, which is scored square to the edge."""
        lean, pitch = rig.uniform(0.4, 1.2), rig.uniform(1.5, 4)
        marks = c.wander(turned(along, behind, lean)[0] / pitch) * (1 + 0.4 * c.mottle(14))
        level = rig.uniform(0.25, 0.55)
        flank = level + marks * rig.uniform(0.02, 0.07) + 0.02 * c.mottle(2)
        flank = flank + c.uniform(0, 0.3) * bell((along / self.size - c.uniform(0, 0.8)) * 6, behind / self.size * 4)
        flank = flank.lerp(flank * rig.uniform(0.3, 0.8), inside(behind - self.size * rig.uniform(0.16, 0.25)))
        flank = flank + rig.uniform(0, 0.3) * inside(1 - behind)  # even a new edge glints
        worn = torch.where(rig.chance(0.7) > 0, level + rig.uniform(0.2, 0.45), level * rig.uniform(0.3, 0.55))
        return flank, worn * (1 + 0.1 * c.wander(along / 2) + 0.06 * c.mottle(3) + 0.06 * c.wander(along / 40))


def _profile(rig: Canvas, c: Canvas, places: Tensor, width: float) -> Tensor:
    """Draws the land's width along the edge: uneven, wider at the tip or the depth of cut, and sometimes broken."""
    share = places / places.max()
    uneven = 1 + 0.1 * c.wander(share * 6) + 0.03 * c.wander(share * 22)
    profile = uneven * (1 + rig.uniform(-0.5, 0.5) * (share - 0.5))
    profile = profile + c.chance(0.4) * c.uniform(0.2, 0.5) * bell((share - c.uniform(0.7, 0.85)) / 0.05)  # a notch
    gap = c.chance(0.25) * (1.5 - ((share - c.uniform(0.3, 0.6)) / 0.05).abs()).clamp(0, 1)
    return width * profile * ((1 - share) * 12).clamp(max=1).sqrt() * (1 - gap)
