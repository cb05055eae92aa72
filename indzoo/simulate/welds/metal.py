"""Where the pool lies, and the solid metal around it."""

import math
from typing import NamedTuple

import numpy as np

from indzoo.simulate.welds.sketch import Field, NumpyCanvas, hump, mix, radius, ramp, turned


class Weld(NamedTuple):
    """A pool's place and shape. All lengths but `half_width` are in half-widths of the pool."""

    along: Field  # on the plate, from the heat source, with travel towards +along
    across: Field
    height: Field  # in the picture, from the heat source, towards the torch
    side: Field
    level: Field  # 1 in the pool's middle and 0 on its outline
    behind: Field  # how far the rear edge has moved on since it passed here
    half_width: float  # as a share of the picture
    tilt: float  # how much the view shortens the plate
    front: float
    rear: float


def lay_out(s: NumpyCanvas, half_width: float, fast: bool, flattest: float, steepest: float = 1.0) -> Weld:
    """Lays out a pool with a round front and a tail, long if `fast`, mostly at a tilt between the two given."""
    front, rear = s.uniform(0.8, 1.5), s.scale(3, 11) if fast else s.scale(0.9, 3.3)
    tilt = s.scale(flattest, steepest) if s.chance(0.85) else 1.0
    up = -math.pi / 2 + s.uniform(-0.15, 0.15)
    heading = s.uniform(0, 2 * math.pi) if s.chance(0.3) else math.pi / 2 + s.uniform(-0.12, 0.12)
    room = max(0.08, 0.42 - half_width)
    height, side = turned(s.x - room * s.uniform(-0.8, 0.8), s.y - room * s.uniform(-0.7, 0.7), up)
    lead = min((rear - front) / 2, s.uniform(-0.05, 0.25) / half_width)  # a long tail runs out of the picture
    height, side = height / half_width - lead * tilt * math.cos(heading), side / half_width - lead * math.sin(heading)

    along, across = turned(height / tilt, side, heading)
    if tilt < 0.8:  # the arc digs a crater, and the metal piles up behind it
        dome = s.uniform(0, 0.35) * ramp(-along - s.uniform(0.3, 1.5), 2) * ramp(height, tilt)
        along, across = turned((height - dome * (1 - tilt)) / tilt, side, heading)
    nearer = 1 + s.uniform(0, 0.5) * (1 - tilt) * height * half_width
    along, across = along * nearer, across * nearer
    across = across + s.uniform(-0.015, 0.015) * along * along.clip(-4, 4) + s.uniform(0, 0.04) * s.wander(along * 0.7)

    # A fast pool keeps its breadth for most of its length.
    pointed, full = s.uniform(1.6, 4.5) if fast else s.uniform(1.3, 3), s.uniform(1.7, 2.5)
    ahead = along + (s.uniform(-0.4, 0.4) * across.clip(-1.2, 1.2) if s.chance(0.3) else 0)
    reach = np.where(ahead > 0, np.abs(ahead / front) ** s.uniform(1.9, 2.6), np.abs(ahead / rear) ** pointed)
    breadth = np.abs(across) ** full
    level = 1 - np.sqrt(reach + breadth) + s.scale(0.002, 0.03) * s.texture(along * 2, across * 2)
    behind = -ahead - rear * np.maximum(1 - breadth, 0) ** (1 / pointed)
    return Weld(along, across, height, side, level, behind, half_width, tilt, front, rear)


def plate(s: NumpyCanvas, weld: Weld, milled: float = 0.2) -> Field:
    """Draws the plate's reflectance, about 1 on average: rolled, brushed, milled, powdered or welded before."""
    along, across = weld.along, weld.across
    shade = s.uniform(0, 0.35) * s.clouds(s.scale(2, 8))
    if s.photos and s.chance(0.3):
        photo = np.log(s.photo() + 0.05)
        shade += (photo - photo.mean()) * s.uniform(0.5, 1.5)
    if s.chance(0.6):  # brushed or ground
        u, v = turned(along, across, s.uniform(0, math.pi) if s.chance(0.6) else 0)
        fineness = s.scale(30, 160) * weld.half_width
        shade += s.scale(0.05, 0.5) * s.texture(u * fineness * s.scale(0.02, 0.3), v * fineness)
    if s.chance(milled):  # a cutter leaves bands that glitter or stay dark, and a mark for each tooth
        u, v = turned(along, across, s.uniform(0, math.pi) if s.chance(0.2) else 0)
        bands = s.wander(v * s.scale(1.5, 7)) + s.uniform(0.1, 0.4) * s.texture(u * 0.5, v * 8)
        teeth = np.sin((u + s.uniform(-0.6, 0.6) * v) * s.scale(150, 600) * weld.half_width + 3 * bands)
        lit = ramp(bands - s.uniform(-0.3, 0.9), s.scale(0.5, 2.5))
        shade += s.uniform(1, 4.5) * (lit - 0.7) + lit * (
            s.uniform(0, 1) * teeth + s.uniform(0.1, 0.9) * s.clouds(s.scale(70, 160))
        )
    elif s.chance(0.2):  # earlier tracks or layers lie on one side
        pitch = s.uniform(1.1, 2)
        ridges = np.abs(np.sin(math.pi * (across - 1) / pitch))
        scales = s.wander((along + 0.7 * ridges) * s.scale(3, 12) + 9 * np.floor((across - 1) / pitch))
        shade = mix(shade, s.uniform(0.4, 1.6) * (ridges - 0.6) + s.uniform(0, 0.4) * scales, ramp(across - 0.9, 0.1))
    if s.chance(0.7):  # powder, scale or a laser's speckle
        fineness = s.scale(35, 220) * weld.half_width
        shade += s.scale(0.04, 0.6) * s.texture(along * fineness, across * fineness)
    if s.chance(0.25):  # stains, pits and old spatter
        shade += s.uniform(-1.5, 1.5) * ramp(s.clouds(s.scale(10, 50)) - s.uniform(1.3, 2.3), 0.4)
    if s.chance(max(0.5, milled)):  # the joint: a gap, a groove, or the two walls of a fillet
        offset, gap = across - s.uniform(-0.3, 0.3), s.scale(0.05, 1.0)
        shade += s.uniform(-3.5, 0.6) * ramp(gap - np.abs(offset), s.scale(0.03, 0.3))
        shade += s.uniform(-0.6, 0.6) * ramp(offset, 0.1)
    if s.chance(0.25):  # the plate's own edge, or a clamp
        edge = across * (1 if s.chance(0.5) else -1) - s.uniform(1.2, 3.5)
        shade = mix(shade, s.uniform(-3, 0.7) + 0.3 * s.clouds(6), ramp(edge, s.scale(0.03, 0.4)))
    return np.exp(shade.clip(-5, 2.5))


def solid(s: NumpyCanvas, weld: Weld, molten: bool, milled: float = 0.2) -> Field:
    """Draws the plate, with temper colours and the bead on it."""
    along, across = weld.along, weld.across
    metal = plate(s, weld, milled)
    if s.chance(0.45):
        beside = np.where(along < 0, np.abs(across), radius(along / weld.front, across)) - 1
        beside = np.maximum(beside, 0) if molten else np.abs(np.abs(across) - 1)
        reach = hump(beside / s.scale(0.15, 1.2))
        metal = metal * np.exp(reach * (s.uniform(-1, 0.8) + s.uniform(0, 0.5) * s.wander(beside * s.scale(2, 9))))
    if s.chance(0.2):  # a spot weld, or the first moment of a seam
        return metal
    phase = (weld.behind + 0.02 * s.texture(along * 4, across * 5)) * s.scale(15, 110) * weld.half_width
    shade = s.scale(0.05, 0.7) * s.wander(phase) + s.uniform(0, 0.4) * s.clouds(5) + s.uniform(0, 0.25) * s.clouds(120)
    shade += s.uniform(-0.3, 1.2) * hump((across - s.uniform(-0.6, 0.6)) / s.uniform(0.15, 0.6))  # the crown's shine
    laid = ramp(-along, 0.3) if molten or s.chance(0.4) else 1.0
    cover = ramp(s.uniform(0.92, 1.06) - np.abs(across), s.scale(0.03, 0.2)) * laid
    return mix(metal, s.scale(0.35, 2) * np.exp(shade), cover)
