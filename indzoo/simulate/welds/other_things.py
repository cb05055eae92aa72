"""Pictures with no weld in them. Most show something round, as that is what passes for a pool."""

import math

import numpy as np

from indzoo.simulate.welds.metal import lay_out, plate
from indzoo.simulate.welds.sketch import Field, NumpyCanvas, blur, hump, mix, radius, ramp, turned


def draw_other_thing(s: NumpyCanvas) -> Field:
    draw = s.rng.choice([_photo, _clutter, _cut_out, _round_part, _stain], p=[0.24, 0.14, 0.28, 0.19, 0.15])
    return draw(s)


def _surface(s: NumpyCanvas) -> Field:
    return s.scale(0.1, 0.6) * plate(s, lay_out(s, s.scale(0.05, 0.3), fast=False, flattest=0.5)) ** s.uniform(0.2, 1)


def _oval(s: NumpyCanvas, size: float, ragged: float) -> tuple[Field, Field, Field]:
    """Returns coordinates in an oval's half-axes, and the distance from its middle, which is 1 on its outline."""
    room = max(0.05, 0.4 - size)
    u, v = turned(s.x - s.uniform(-room, room), s.y - s.uniform(-room, room), s.uniform(0, 2 * math.pi))
    u, v = u / size, v / size * s.scale(1, 1.7)
    return u, v, radius(u, v) + ragged * s.texture(u * s.scale(1, 3), v * s.scale(1, 3))


def _cut_out(s: NumpyCanvas) -> Field:
    """Draws a smooth, matt, rounded thing before a background, such as a fruit, a leaf or a face."""
    u, v, reach = _oval(s, s.uniform(0.15, 0.48), s.uniform(0, 0.1))
    skin = s.uniform(0.35, 0.85) * np.exp(s.uniform(0, 0.3) * u.clip(-1, 1) - s.uniform(0, 0.5) * reach.clip(0, 1) ** 3)
    pattern = np.log(_photo(s) + 0.1)
    where = ramp(s.texture(u * 2, v * 2) - s.uniform(-1, 0.7), 1)
    skin *= np.exp((pattern - pattern.mean()) * s.uniform(0.2, 1.2) * where)
    for _ in range(s.count(0, 5)):
        first = (u - s.uniform(-0.6, 0.6)) / s.scale(0.08, 0.3)
        second = (v - s.uniform(-0.6, 0.6)) / s.scale(0.03, 0.15)
        skin *= 1 - s.uniform(0.3, 0.9) * hump(first + 0.3 * pattern, second + 0.3 * s.clouds(30))
    ground = (_photo(s) if s.chance(0.7) else _clutter(s)) * s.scale(0.35, 1.1)
    return mix(ground, skin, ramp(1 - reach, s.scale(0.015, 0.1)))


def _round_part(s: NumpyCanvas) -> Field:
    """Draws a turned or pressed part under a ring light: a washer, a lid, a bearing."""
    size = s.uniform(0.18, 0.46)
    x, y = ((axis - s.uniform(-0.12, 0.12)) / size for axis in (s.x, s.y))
    reach = radius(x, y)
    warped = reach + s.scale(0.005, 0.1) * s.texture(x * 1.5, y * 1.5) * ramp(0.8 - reach, 0.2)
    face = s.uniform(0.3, 0.85) * np.exp(s.uniform(0.05, 0.4) * s.wander(warped * s.scale(2, 7)))
    face *= 1 - s.uniform(0, 0.8) * ramp(s.uniform(0.1, 0.5) - warped, s.scale(0.02, 0.4))
    face *= np.exp(s.scale(0.01, 0.12) * s.clouds(s.scale(40, 160)) + s.uniform(0, 0.2) * s.texture(x * 2, y * 2))
    for _ in range(s.count(1, 3)):  # grooves and rims
        groove = ramp(s.scale(0.01, 0.06) - np.abs(reach - s.uniform(0.6, 0.97)), 0.02)
        face *= 1 - s.uniform(0.4, 0.95) * groove * ramp(s.texture(x, y) + s.uniform(0, 2))
    for _ in range(s.count(0, 3)):  # holes and marks
        hole = radius((x - s.uniform(-0.5, 0.5)) * s.scale(0.6, 1.6), y - s.uniform(-0.5, 0.5)) / s.uniform(0.06, 0.25)
        face *= 1 - s.uniform(0.6, 1) * ramp(1 - hole, 0.15)
    ground = _surface(s) * s.scale(0.02, 1) if s.chance(0.4) else s.scale(0.003, 0.05) * (1 + hump(reach / 1.3))
    return mix(ground, face, ramp(1 - reach, s.scale(0.01, 0.05)))


def _stain(s: NumpyCanvas) -> Field:
    """Draws a pit, a patch or a drop of dirt on a plate. It is as rough as the plate, and mirrors nothing."""
    light = _surface(s) if s.chance(0.6) else blur(_photo(s), 0.7)
    for _ in range(s.count(1, 2)):
        reach = _oval(s, s.scale(0.025, 0.3), s.uniform(0.02, 0.2))[2]
        patch = light * s.scale(0.2, 0.75) * np.exp(s.uniform(0.03, 0.2) * s.clouds(s.scale(30, 150)))
        light = mix(light, patch, ramp(1 - reach, s.scale(0.03, 0.4)))
    return light


def _photo(s: NumpyCanvas) -> Field:
    if not s.photos:
        return _clutter(s)
    photo = s.photo()
    if s.chance(0.25):
        photo = 1 - photo
    if s.chance(0.3):
        photo = mix(photo, s.photo(), ramp(s.clouds(s.scale(2, 6)), s.scale(0.02, 0.5)))
    return np.maximum(photo.mean() + (photo - photo.mean()) * s.scale(0.8, 2.5), 0)


def _clutter(s: NumpyCanvas) -> Field:
    """Draws things that overlap, many of them round: parts, holes, stains, leaves. None has a weld's marks."""
    weld = lay_out(s, s.scale(0.05, 0.3), fast=False, flattest=0.5)
    light = s.scale(0.02, 0.6) * plate(s, weld) ** s.uniform(0.2, 1)
    surfaces = [s.clouds(s.scale(3, 12)), s.clouds(s.scale(15, 150)), np.log(plate(s, weld))]
    if s.photos:
        surfaces += [4 * (s.photo() - 0.5), 4 * (s.photo() - 0.5)]
    things = int(s.scale(1, 22))
    bent_x, bent_y = (axis + s.scale(0.001, 0.05) * s.clouds(s.scale(3, 14)) for axis in (s.x, s.y))
    for _ in range(things):
        spread = 0.5 if things > 2 else 0.2
        u, v = turned(bent_x - s.uniform(-spread, spread), bent_y - s.uniform(-spread, spread), s.uniform(0, math.pi))
        size = s.scale(0.03, 0.5)
        u, v = u / size, v / size * (s.scale(1, 5) if s.chance(0.6) else 1)
        reach = radius(u, v) if s.chance(0.7) else np.maximum(np.abs(u), np.abs(v))
        shade = s.uniform(0.1, 0.5) * surfaces[s.count(0, len(surfaces) - 1)] + s.uniform(0, 0.5) * u.clip(-1, 1)
        if s.chance(0.3):
            shade += s.uniform(0.1, 0.6) * s.wander((reach if s.chance(0.5) else v) * s.scale(2, 12))
        light = mix(light, s.scale(0.06, 0.8) * np.exp(shade), ramp((1 - reach) * size, s.scale(0.003, 0.02)))
    return light
