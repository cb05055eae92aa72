"""Welds by what lights them: their own heat, a lamp or the arc. And pictures of other things."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.simulate.welds.metal import Weld, lay_out, solid
from indzoo.simulate.welds.other_things import draw_other_thing
from indzoo.simulate.welds.sketch import Field, NumpyCanvas, Scene, blur, hump, mix, radius, ramp, turned

_NO_POOL = np.float32(-1)


def draw_scene(rng: Generator, size: int = 320, photos: Sequence[Field] = (), empty: float = 0.2) -> Scene:
    """Draws a weld or, with the chance `empty`, cold metal or something else. `photos` are grey bytes with no pool."""
    s = NumpyCanvas(rng, size, photos)
    if s.chance(empty):
        if s.chance(0.22):
            draw = _lamp_lit if s.chance(0.75) else _glowing
            light = draw(s, molten=False).light
        else:
            light = draw_other_thing(s)
        return Scene(light, np.full_like(light, _NO_POOL))
    if s.chance(0.47):
        return _arc_lit(s)
    draw = _lamp_lit if s.chance(0.66) else _glowing
    return draw(s, molten=True)


def _glowing(s: NumpyCanvas, molten: bool) -> Scene:
    """Draws a pool as powder bed, cladding and thermal cameras see it. Its outline is where the glow falls to half."""
    small = s.chance(0.5)
    weld = lay_out(s, s.scale(0.025, 0.1) if small else s.scale(0.08, 0.33), s.chance(0.12), 0.6)
    along, across, level = weld.along, weld.across, weld.level
    light = solid(s, weld, molten) * (s.scale(0.003, 0.1) if s.chance(0.5) else 0) + s.scale(0.002, 0.07)
    if not molten:
        return Scene(light + _spatter(s, weld) * s.uniform(0, 0.25), level)

    # Radiance rises steeply with heat, so the middle is flat only where the sensor is full.
    peak = s.scale(1.1, 6) if s.chance(0.65) else s.uniform(0.4, 1)
    half = min(peak, 1) / 2
    steepness = s.scale(1.6, 5) if small or s.chance(0.4) else s.scale(4, 25)
    glow = peak * np.exp(-math.log(peak / half) * np.clip(1 - level, 0, 20 ** (1 / steepness)) ** steepness)
    if s.chance(0.75):  # the track cools behind it
        track = (
            hump(across / s.uniform(0.5, 1.1)) * ramp(-along, 1) * np.exp(-weld.behind.clip(0, 30) / s.scale(0.7, 9))
        )
        track *= 1 + s.uniform(0, 0.25) * s.wander(weld.behind * s.scale(0.5, 8))
        glow = np.maximum(glow, half * s.uniform(0.15, 1.3) * track)
    glow = np.maximum(glow, half * s.uniform(0, 0.6) * np.exp(level.clip(-9, 0) * s.scale(0.8, 5)))
    glow = glow * np.exp(s.uniform(0, 0.2) * s.texture(along * 0.7, across * 0.7))
    glow = blur(glow, 0.1 * weld.half_width * s.size + 0.3 if small else 0.3)
    level = np.log(glow / half + 0.05) - math.log(1.05)
    if not small and s.chance(0.4):  # liquid radiates less than the oxide and the solid at its rim
        glow *= 1 - s.uniform(0.1, 0.6) * ramp(level - s.uniform(0.1, 0.3), 0.25) * (1 - hump(along * 2, across * 2))
    if not small and s.chance(0.6):
        glow *= np.exp(s.scale(0.03, 0.25) * s.texture(along * s.scale(1.5, 9), across * s.scale(2, 9)))
        islands = ramp(s.texture(along * 4, across * 4) - s.uniform(1, 2.5), 0.3) * ramp(level - 0.1, 0.1)
        glow *= 1 + s.uniform(-0.7, 0.7) * islands
    light = light + glow
    if s.chance(0.55):
        light += half * s.uniform(0.1, 0.6) * _plume(s, weld) * (1 - glow / half).clip(0)
    if s.chance(0.55):
        light += s.scale(0.1, 1.3) * _spatter(s, weld)
    if not small and s.chance(0.3):  # seen through the nozzle, whose wall mirrors the glow
        wall = radius(along + 0.4, across) - s.uniform(1.1, 1.8) * max(weld.front, min(weld.rear, 2.5))
        light += half * s.uniform(0.1, 0.7) * hump(wall / s.scale(0.04, 0.3)) * ramp(s.clouds(3) + 0.7, 2)
    if not small and s.chance(0.2):
        light = mix(light, s.uniform(0, 0.3), _feed_wire(s, weld))
    if s.chance(0.08):  # a thermal camera's false colours, as grey
        palette = cv2.COLORMAP_JET if s.chance(0.4) else cv2.COLORMAP_INFERNO
        light = cv2.applyColorMap((light.clip(0, 1) * 255).astype(np.uint8), palette)
        light = cv2.cvtColor(light, cv2.COLOR_BGR2GRAY).astype(np.float32) / 255
    return Scene(light, level, exposed=True)


def _lamp_lit(s: NumpyCanvas, molten: bool) -> Scene:
    """Draws a weld that a laser or flash outshines. Rough metal scatters the light, and the liquid is a dark mirror."""
    keyhole = s.chance(0.7)
    half_width = s.uniform(0.1, 0.32) if s.chance(0.88) else s.scale(0.035, 0.1)
    weld = lay_out(s, half_width, s.chance(0.7 if keyhole else 0.05), 0.75 if keyhole else 0.5)
    along, across, level = weld.along, weld.across, weld.level
    lamp = s.scale(0.12, 0.7)
    light = lamp * solid(s, weld, molten, milled=0.7 if keyhole else 0.15)
    if molten:
        liquid = lamp * s.scale(0.015, 0.22) * np.exp(s.uniform(0, 0.4) * s.texture(along * s.scale(1, 4), across * 2))
        if s.chance(0.08):  # the lamp lies in the mirror's own direction
            liquid = lamp * s.uniform(1.5, 3) * ramp(level, s.uniform(0.2, 0.7)) ** 4 + liquid
        if not keyhole or s.chance(0.4):
            liquid += _highlights(s, weld)
        if keyhole or s.chance(0.2):  # a churning surface glitters, most along its crest
            crest = (hump(across / s.scale(0.15, 0.55)) + s.scale(0.01, 0.15)) * ramp(level - 0.05, 0.2)
            crest *= np.exp(
                s.uniform(0.3, 1.1) * s.texture(along * 2, across * 2) + along.clip(-9, 0) * s.uniform(0, 0.2)
            )
            glitter = np.exp(s.uniform(0.7, 1.6) * s.clouds(s.scale(40, 150)) - 1.2)
            liquid += crest * (s.scale(0.08, 0.7) * glitter + s.uniform(0, 0.06))
        if keyhole:
            hole = radius(along - s.uniform(0, 0.7) * weld.front, across) / s.scale(0.07, 0.3)
            liquid += s.scale(0.1, 1.5) * (hump(hole) if s.chance(0.6) else hump((hole - 1) * 3))
        light = mix(light, _with_oxide(s, weld, liquid, lamp), ramp(level, s.scale(0.015, 0.12)))
        if keyhole and s.chance(0.4):
            light = mix(light, s.uniform(0, 0.9), s.uniform(0.2, 0.7) * _plume(s, weld).clip(0, 1))
        if s.chance(0.3):
            light += s.scale(0.2, 1.2) * _spatter(s, weld)
    if not keyhole and s.chance(0.75):
        gap = s.uniform(0.2, 1.4)
        if s.chance(0.5):  # its shadow, or its image in the plate
            shadow = _electrode(
                s, -weld.height, weld.side + s.uniform(-0.3, 0.3) * weld.height, gap + s.uniform(0, 0.6)
            )
            light *= 1 - s.uniform(0.6, 1) * shadow * ramp(-level, 0.05)
        light = mix(light, _shine(s, weld) * s.scale(0.02, 1), _electrode(s, weld.height, weld.side, gap))
    if s.chance(0.15):
        light = mix(light, _shine(s, weld), _feed_wire(s, weld))
    if s.chance(0.7):  # stray light hides what is darkest
        light += lamp * s.scale(0.03, 0.3)
    if s.chance(0.15 if keyhole else 0.45):  # the lamp's own spot
        spot = radius((s.x - s.uniform(-0.1, 0.1)) * s.scale(0.7, 1.4), s.y - s.uniform(-0.1, 0.1))
        light *= np.maximum(ramp(s.uniform(0.35, 0.6) - spot, s.scale(0.03, 0.4)), ramp(level + 0.2, 0.4))
    return Scene(light, level)


def _arc_lit(s: NumpyCanvas) -> Scene:
    """Draws a TIG, plasma or wire-fed arc with no lamp. The plate fades away from the arc, and the pool glows."""
    wire_fed = s.chance(0.68)
    half_width = s.uniform(0.14, 0.44) if s.chance(0.88) else s.scale(0.04, 0.12)
    weld = lay_out(s, half_width, s.chance(0.7 if wire_fed else 0.12), 0.3, 0.7 if wire_fed else 1)
    along, across, level, height, side = weld.along, weld.across, weld.level, weld.height, weld.side
    falloff = 1 / (1 + (along * along + across * across) / s.scale(1.2, 14))
    strength = s.scale(0.06, 0.4)
    light = strength * falloff * solid(s, weld, True) ** s.scale(0.15, 1)

    hot = s.chance(0.8 if wire_fed else 0.35)
    swell = s.texture(along * s.scale(0.4, 2), across * s.scale(1, 3))
    liquid = strength * falloff * (s.uniform(0.6, 1.4) if hot else s.scale(0.3, 1.5))
    if hot:
        heat = s.scale(0.03, 0.35) * np.exp(along.clip(-9, 0) * s.uniform(0, 1.3) / weld.rear)
        liquid += heat
        cooling = np.exp(-weld.behind.clip(0, 20) / s.scale(0.3, 4)) * ramp(1 - np.abs(across), 0.2) * ramp(-along)
        light += heat * cooling * s.uniform(0, 0.8)
    liquid *= np.exp(
        s.uniform(0.02, 0.22) * swell + s.uniform(0, 0.07) * s.wander(level * s.scale(4, 16) + 0.5 * swell)
    )
    if wire_fed and s.chance(0.6):  # the crater has a wall of its own, and behind it the metal flows in streaks
        crater = radius((along + s.uniform(-0.2, 0.4)) / s.uniform(0.8, 1.5), across / s.uniform(0.7, 1)) + 0.08 * swell
        flow = s.texture(along * s.scale(0.4, 1.5) + 0.3 * swell, across * s.scale(2, 7) + 0.5 * swell)
        wall = hump((crater - 1) / s.scale(0.06, 0.4)) * ramp(s.clouds(3) + 0.5, 2)
        liquid *= np.exp(
            s.uniform(-0.3, 0.6) * wall + ramp(crater - 1, 0.4) * (s.uniform(-0.6, 0.2) + s.uniform(0, 0.3) * flow)
        )
    if s.chance(0.65):  # oxide and the meniscus catch the light at the rim
        rim = hump((level - 0.03) / s.scale(0.03, 0.15)) * ramp(
            s.clouds(4) + s.uniform(0.2, 1.5) * along.clip(-2, 1) + 0.4, 1.5
        )
        liquid *= 1 + rim * s.uniform(-0.5, 2 if wire_fed else 1) * (1 + s.uniform(0, 0.5) * s.clouds(s.scale(30, 90)))
    if s.chance(0.5):
        liquid += s.scale(0.05, 0.6) * _highlights(s, weld)
    light = mix(light, _with_oxide(s, weld, liquid, 2 * strength), ramp(level, s.scale(0.02, 0.14)))
    if s.chance(0.35):  # cathode spots and frost, just outside
        frost = hump((level + 0.08) / s.scale(0.04, 0.2)) * ramp(s.clouds(s.scale(30, 90)) - s.uniform(0, 1.5))
        light += s.scale(0.03, 0.4) * frost * falloff
    if s.chance(0.25):  # the arc's image in the plate
        light += s.scale(0.03, 0.25) * hump(side / s.uniform(0.3, 0.8)) * ramp(-height, 1) * ramp(-level, 0.1) * falloff
    if not wire_fed and s.chance(0.35):
        light = mix(light, _shine(s, weld) * falloff, _feed_wire(s, weld))
    light = _torch(s, weld, light, wire_fed)
    if s.chance(0.4):
        fume = s.texture(side * 0.4, height * 1.2 + 0.5 * s.clouds(4))
        light += s.scale(0.02, 0.25) * hump(fume / s.scale(0.15, 1)) * ramp(s.clouds(3), 2) * ramp(height, 1)
    if wire_fed and s.chance(0.45):
        light += s.scale(0.2, 1.2) * _spatter(s, weld)
    return Scene(light, level)


def _torch(s: NumpyCanvas, weld: Weld, light: Field, wire_fed: bool) -> Field:
    """Adds the arc, what it burns from, and the drops that cross it. All may be far brighter than the pool."""
    height, side = turned(weld.height, weld.side, s.uniform(-0.3, 0.3))
    gap, power = s.uniform(0.35, 1.2) + (1 - weld.tilt) * s.uniform(0, 1.5), s.scale(0.3, 1.5)
    rise = np.clip(height / gap, 0, 1.15)
    girth = s.uniform(0.4, 1.2) * np.sqrt(np.maximum(1 - s.uniform(0.6, 0.95) * rise ** s.uniform(1, 2), 0.01))
    ends = np.maximum(height - gap, 0) / 0.15 + np.minimum(height, 0) / (s.uniform(0.2, 0.8) * weld.tilt)
    arc = hump((np.abs(side) / girth) ** s.uniform(1, 3), ends) * mix(rise, 1, s.uniform(0.1, 1))
    if s.chance(0.9):  # or else the wire has dipped into the pool, and the arc is out
        light = light + power * arc * s.uniform(0.3, 1) * np.maximum(1 - light / 1.5, 0)
        light += power * s.uniform(0, 0.35) / (1 + (side * side + (height - 0.6 * gap) ** 2) / s.scale(0.15, 2))
    if wire_fed and s.chance(0.75):  # the shielding gas burns as a wider, fainter bell with an edge of its own
        top = gap * s.uniform(1, 1.4)
        bell = s.uniform(0.7, 1.5) * np.maximum(1 - height / top, 0) ** s.uniform(0.3, 0.8) - np.abs(side)
        fading = ramp(height - s.uniform(-0.1, 0.5) * gap, gap) * ramp(top - height, 0.1)
        light = light + power * s.uniform(0.08, 0.45) * ramp(bell + 0.04 * s.clouds(5), s.scale(0.04, 0.4)) * fading
    tip = hump((height - gap) / s.scale(0.1, 0.6)) * power * s.uniform(0, 1)
    if wire_fed:
        thickness = s.uniform(0.06, 0.18)
        wire = ramp(np.minimum(thickness - np.abs(side), height - gap), 0.04)
        light = mix(light, _shine(s, weld) * s.scale(0.05, 0.6) + tip, wire)
        globular, heat = s.chance(0.55), s.uniform(0.5, 1.2) if s.chance(0.8) else s.uniform(0.05, 0.3)
        wobble = s.uniform(0, 0.15) * s.texture(side * 3, height * 3)
        if not globular:  # the tip melts to a neck
            neck = np.minimum(
                thickness * 0.6 * (1 + 3 * wobble) - np.abs(side), 0.2 * gap - np.abs(height - 0.85 * gap)
            )
            light = mix(light, heat, ramp(neck, 0.03))
        for place in [1.0, *(s.uniform(-0.5, 0.9) for _ in range(s.count(0, 2 if globular else 3)))]:
            size = thickness * (s.uniform(1.5, 5.5) if globular else s.uniform(0.5, 1.3))
            stretch = s.scale(0.6, 2.5)
            sideways = side - s.uniform(-1.2, 1.2) * size * (1.3 - place)
            drop = radius(sideways * stretch**0.5, (height - place * gap) / stretch**0.5) / size
            look = heat * (1 + s.uniform(-0.25, 0.25) * drop.clip(0, 1) ** 2 + 0.5 * wobble)
            light = mix(light, look + 0.3 * light, ramp(1 - drop + wobble, s.scale(0.04, 0.25)))
    else:
        light = mix(light, _shine(s, weld) * 0.5 + tip, _electrode(s, height, side, gap))
    if s.chance(0.35):
        mouth = height - gap - s.uniform(0.3, 1.3) - s.uniform(0, 0.2) * side * side
        nozzle = ramp(np.minimum(mouth, s.uniform(0.9, 2) - np.abs(side)), 0.06)
        light = mix(light, s.scale(0.005, 0.1) + s.uniform(0, 0.4) * hump(mouth / 0.15), nozzle)
    return light


def _highlights(s: NumpyCanvas, weld: Weld) -> Field:
    """Draws the liquid's highlights, wherever its slope mirrors a light into the camera."""
    waves, fineness = s.scale(0.02, 0.4), s.scale(1, 4)
    u, v = weld.along * fineness, weld.across * fineness
    half_length = np.where(weld.along > 0, weld.front, weld.rear).astype(np.float32)
    slope_along = weld.along / half_length + waves * s.texture(u, v)
    slope_across = weld.across + waves * s.texture(u, v)
    shine = np.zeros_like(u)
    for _ in range(s.count(1, 3)):
        first = (slope_along - s.uniform(-0.6, 0.6)) / s.scale(0.04, 0.3)
        shine += s.scale(0.3, 3) * hump(first, (slope_across - s.uniform(-0.7, 0.7)) / s.scale(0.04, 0.25))
    return shine


def _with_oxide(s: NumpyCanvas, weld: Weld, liquid: Field, brightness: float) -> Field:
    if s.chance(0.5):
        return liquid
    skin = s.texture(weld.along * s.scale(1.5, 5), weld.across * s.scale(2.5, 8)) + 0.2 * s.clouds(80)
    cover = ramp(skin - s.uniform(1.3, 2.3), 0.3) if s.chance(0.6) else hump(skin / 0.2) * ramp(s.clouds(6) - 0.5)
    return mix(liquid, brightness * s.scale(0.3, 2), cover * s.uniform(0.3, 1))


def _electrode(s: NumpyCanvas, height: Field, side: Field, gap: float) -> Field:
    girth = np.minimum((height - gap) * s.uniform(0.25, 0.7) + 0.04, s.uniform(0.15, 0.7))
    return ramp(np.minimum(girth - np.abs(side), height - gap), s.scale(0.03, 0.15))


def _feed_wire(s: NumpyCanvas, weld: Weld) -> Field:
    length, side = turned(weld.along, weld.across, s.uniform(-0.9, 0.9))
    return ramp(np.minimum(s.uniform(0.08, 0.3) - np.abs(side), length - s.uniform(0, 0.8)), 0.05)


def _shine(s: NumpyCanvas, weld: Weld) -> Field:
    """Draws the streaks on a round tool."""
    return s.scale(0.04, 0.4) * np.exp(s.uniform(0.1, 0.7) * s.texture(weld.height * 0.7, weld.side * 6))


def _plume(s: NumpyCanvas, weld: Weld) -> Field:
    """Draws the vapour that leaves the heat source, mostly backwards."""
    out, side = turned(weld.along, weld.across, math.pi + s.uniform(-1, 1) * (3 if s.chance(0.4) else 0.4))
    reach = s.scale(1.5, 8)
    spread = s.uniform(0.4, 1) + s.uniform(0, 0.3) * np.abs(out)
    puffs = np.exp(s.uniform(0.1, 0.4) * s.texture(out * 0.8, side * 0.8))
    return hump(side / spread, out / reach) * ramp(out, 1) * puffs


def _spatter(s: NumpyCanvas, weld: Weld) -> Field:
    """Draws the drops and powder that fly from the heat source, as streaks."""
    row, column = np.unravel_index(np.argmin(np.abs(weld.height) + np.abs(weld.side)), weld.level.shape)
    sparks, streak = np.zeros(weld.level.shape, np.uint8), s.scale(0.02, 0.5)
    for _ in range(int(s.scale(1, 40))):
        bearing, flight = s.uniform(0, 2 * math.pi), s.scale(0.06, 0.6) * s.size
        start, end = (
            (round(column + far * math.cos(bearing)), round(row + far * math.sin(bearing)))
            for far in (flight, flight * (1 + streak * s.uniform()))
        )
        thickness = max(1, round(s.scale(0.02, 0.25) * min(weld.half_width, 0.1) * s.size))
        cv2.line(sparks, start, end, s.count(60, 255), thickness, cv2.LINE_AA)
    return blur(sparks.astype(np.float32) / 160, s.scale(0.5, 2.5))
