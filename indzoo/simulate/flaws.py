"""Synthetic flaws, drawn onto any picture: a shape, filled with a change that stands out from the surface's own grain.

Pictures are HxWxC float32 in [0, 1], with one channel or three.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.simulate.canvas import mottle

_LEAST_GRAIN = 0.008  # about two grey levels: nothing fainter is asked of a perfectly calm surface
_LEAST_CHANGE = 0.025
_BLACK = 0.06  # nothing shows on a backdrop as dark as this


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _stroke(points: np.ndarray, widths: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Draws a line of changing width. It is drawn twice as large, so that it can be thinner than a pixel."""
    canvas = np.zeros((2 * size[0], 2 * size[1]), np.uint8)
    corners = (2 * points).astype(int).tolist()
    for start, stop, width in zip(corners, corners[1:], widths, strict=False):
        cv2.line(canvas, start, stop, 255, max(1, round(2 * width)))
    return cv2.resize(canvas, size[::-1], interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def _path(rng: Generator, middle: np.ndarray, length: float, jag: float, bend: float, steps: int = 20) -> np.ndarray:
    start = rng.uniform(0, np.pi) if rng.random() < 0.7 else rng.integers(2) * np.pi / 2 + rng.normal(0, 0.1)
    angles = start + np.cumsum(rng.normal(0, bend, steps)) + rng.normal(0, jag, steps)
    points = np.cumsum(np.stack([np.cos(angles), np.sin(angles)], 1), 0) * length / steps
    return points - points[steps // 2] + middle


def _crack(rng: Generator, size: tuple[int, int], middle: np.ndarray) -> tuple[np.ndarray, float]:
    width = log_uniform(rng, 1.2, 7)
    points = _path(rng, middle, log_uniform(rng, 15 + 6 * width, 220), rng.uniform(0.1, 0.6), rng.uniform(0, 0.2))
    taper = np.linspace(1, rng.uniform(0.2, 1), len(points)) * rng.uniform(0.5, 1.4, len(points))
    return _stroke(points, width * taper, size), width


def _scratch(rng: Generator, size: tuple[int, int], middle: np.ndarray) -> tuple[np.ndarray, float]:
    width = log_uniform(rng, 0.8, 4)
    points = _path(rng, middle, log_uniform(rng, 30, 260), 0, rng.uniform(0, 0.06))
    cover = _stroke(points, np.full(len(points), width), size)
    return cover * np.clip(0.9 + 0.25 * mottle(rng, *size, rng.uniform(3, 15)), 0, 1), width


def _outline(rng: Generator, size: tuple[int, int], middle: np.ndarray, radius: float) -> np.ndarray:
    turns = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    orders = np.arange(2, 9)[:, None]
    ripple = rng.normal(0, rng.uniform(0.1, 0.5), (7, 1)) / orders * np.cos(orders * turns + 7 * rng.random((7, 1)))
    stretch = log_uniform(rng, 1, 1.8)
    points = radius * np.exp(ripple.sum(0)) * (stretch * np.cos(turns) + 1j * np.sin(turns) / stretch)
    points = points * np.exp(1j * rng.uniform(0, np.pi))
    corners = np.stack([points.real, points.imag], 1) + middle
    canvas = cv2.fillPoly(np.zeros(size, np.uint8), [(corners * 8).astype(np.int32)], 255, cv2.LINE_AA, 3)
    return canvas.astype(np.float32) / 255


def _spot(rng: Generator, size: tuple[int, int], middle: np.ndarray) -> tuple[np.ndarray, float]:
    radius = log_uniform(rng, 2.5, 9)
    return _outline(rng, size, middle, radius), 2 * radius


def _patch(rng: Generator, size: tuple[int, int], middle: np.ndarray) -> tuple[np.ndarray, float]:
    radius = log_uniform(rng, 8, 30)
    return _outline(rng, size, middle, radius), 2 * radius


def _chip(rng: Generator, size: tuple[int, int], middle: np.ndarray) -> tuple[np.ndarray, float]:
    """Draws a bite out of the picture's side or corner, where a part's edge often lies."""
    radius = log_uniform(rng, 5, 36)
    axes = rng.permutation(2)
    is_at_corner = rng.random() < 0.3
    for axis in axes if is_at_corner else axes[:1]:
        inset = rng.uniform(0, radius / 2)
        middle[axis] = rng.choice([inset, size[1 - axis] - inset])
    return _outline(rng, size, middle, radius), 1.5 * radius


def _area(rng: Generator, size: tuple[int, int], middle: np.ndarray) -> tuple[np.ndarray, float]:
    if rng.random() < 0.5:
        return _outline(rng, size, middle, rng.uniform(0.2, 0.45) * max(size)), 64
    points = _path(rng, middle, 4 * max(size), 0, rng.uniform(0, 0.15))
    along = points[-1] - points[0]
    away = np.array([-along[1], along[0]]) * rng.choice([-1, 1]) * rng.choice([1, rng.uniform(0.03, 0.15)])
    corners = np.concatenate([points, points[::-1] + away]).astype(np.int32)
    return cv2.fillPoly(np.zeros(size, np.uint8), [corners], 1).astype(np.float32), 64


type Shape = Callable[[Generator, tuple[int, int], np.ndarray], tuple[np.ndarray, float]]
SHAPES: dict[Shape, float] = {_crack: 0.23, _scratch: 0.1, _spot: 0.12, _patch: 0.16, _chip: 0.14, _area: 0.25}
"""Each shape gives a cover in [0, 1] and its width in pixels, and is drawn this often."""


def _grain(grey: np.ndarray, width: float) -> tuple[float, float]:
    """Measures how much the surface varies in features of this width: typically, and in its specks."""
    side = int(np.clip(width * 0.7, 1, 9))
    relief = np.abs(cv2.blur(grey, (side, side)) - cv2.blur(grey, (4 * side + 5, 4 * side + 5)))[::4, ::4]
    ranked = np.sort(relief, axis=None)
    return max(_LEAST_GRAIN, 1.2 * float(ranked[int(0.6 * len(ranked))])), float(ranked[int(0.97 * len(ranked))])


def _shade(rng: Generator, picture: np.ndarray, cover: np.ndarray, strength: float) -> np.ndarray:
    """Makes the picture darker, as most flaws are, or brighter: evenly or mottled."""
    uneven = 1 + rng.uniform(0, 0.5) * mottle(rng, cover.shape[0], cover.shape[1], log_uniform(rng, 2, 16))[..., None]
    if rng.random() < 0.3:
        return picture + strength * uneven * np.minimum(1, 4 * picture)
    level = float((picture[..., 0] * cover).sum() / cover.sum())
    return picture * (1 - np.minimum(0.95, strength / max(level, 0.15) * uneven))


def _emboss(rng: Generator, picture: np.ndarray, cover: np.ndarray, strength: float) -> np.ndarray:
    """Adds a dent or a bump, lit on one side and shaded on the other."""
    depth = cv2.distanceTransform((cover > 0.3).astype(np.uint8), cv2.DIST_L2, 3).clip(0, 40)
    down, right = np.gradient(cv2.GaussianBlur(depth, (0, 0), 0.7 + 0.2 * float(depth.max())))
    angle = rng.uniform(0, 2 * np.pi)
    slope = down * float(np.sin(angle)) + right * float(np.cos(angle))
    return picture + (1.5 * strength * slope / (np.abs(slope).max() + 1e-6))[..., None] * np.minimum(1, 4 * picture)


def _displace(rng: Generator, picture: np.ndarray, cover: np.ndarray, strength: float) -> np.ndarray:
    """Moves, turns and scales the surface, which looks like a feature that is missing, extra or bent."""
    height, width = cover.shape
    move = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), log_uniform(rng, 0.7, 2.5))
    move[:, 2] += rng.uniform(-30, 30, 2)
    return np.atleast_3d(cv2.warpAffine(picture, move, (width, height), borderMode=cv2.BORDER_REFLECT))


def _refinish(rng: Generator, picture: np.ndarray, cover: np.ndarray, strength: float) -> np.ndarray:
    """Polishes the grain away, or brings it out."""
    smooth = np.atleast_3d(cv2.blur(picture, (11, 11)))
    gain = rng.uniform(0, 0.5) if rng.random() < 0.4 else rng.uniform(1.7, 3.5)
    return smooth + gain * (picture - smooth) + strength * rng.uniform(-0.7, 0.7) * np.minimum(1, 4 * picture)


def _roughen(rng: Generator, picture: np.ndarray, cover: np.ndarray, strength: float) -> np.ndarray:
    noise = mottle(rng, cover.shape[0], cover.shape[1], log_uniform(rng, 1.5, 8), log_uniform(rng, 0.3, 4))[..., None]
    return picture + strength * (0.7 * noise + rng.uniform(-1, 0.5)) * np.minimum(1, 4 * picture)


def _grind(rng: Generator, picture: np.ndarray, cover: np.ndarray, strength: float) -> np.ndarray:
    """Adds the parallel marks of a grinder, a brush or a roll. They mostly run with the part's grain."""
    grey = picture[..., 0]
    along_rows = np.abs(np.diff(grey, axis=0)).mean() > np.abs(np.diff(grey, axis=1)).mean()
    height, width = cover.shape
    grain, length = log_uniform(rng, 1, 4), log_uniform(rng, 40, 400)
    if along_rows == (rng.random() < 0.8):
        marks = mottle(rng, height, width, grain, length / grain)
    else:
        marks = mottle(rng, height, width, length, grain / length)
    return picture + strength * (rng.uniform(0.5, 1.5) * marks[..., None] + rng.uniform(-1, 1.5)) * 2 * picture


def _break_off(rng: Generator, picture: np.ndarray, cover: np.ndarray, strength: float) -> np.ndarray:
    """Shows a rough face of fracture in shadow, or the backdrop behind it."""
    height, width = cover.shape
    rough = mottle(rng, height, width, log_uniform(rng, 2, 12), log_uniform(rng, 0.3, 3))[..., None]
    return picture * rng.uniform(0.1, 0.7) * (1 + rng.uniform(0, 0.4) * rough)


def _tint(rng: Generator, picture: np.ndarray, cover: np.ndarray, strength: float) -> np.ndarray:
    if picture.shape[2] == 1:
        return _shade(rng, picture, cover, strength)
    tint = rng.standard_normal(3, dtype=np.float32)
    return picture * (1 + tint / np.abs(tint).max() * min(0.8, 0.1 + 2 * strength))


type Fill = Callable[[Generator, np.ndarray, np.ndarray, float], np.ndarray]
_THIN_FILLS: dict[Fill, float] = {_shade: 0.7, _emboss: 0.15, _tint: 0.15}
_BROAD_FILLS: dict[Fill, float] = {
    _shade: 0.22,
    _emboss: 0.07,
    _tint: 0.1,
    _displace: 0.15,
    _refinish: 0.2,
    _roughen: 0.13,
    _grind: 0.05,
    _break_off: 0.08,
}
_FILLS_BY_SHAPE: dict[Shape, dict[Fill, float]] = {
    _area: {_shade: 0.15, _tint: 0.05, _displace: 0.1, _refinish: 0.3, _roughen: 0.05, _grind: 0.35},
    _chip: {_break_off: 0.65, _shade: 0.2, _roughen: 0.15},
}
_BROAD = 14  # pixels; a narrower flaw has no texture of its own


def _stands_out(before: np.ndarray, after: np.ndarray, mask: np.ndarray, grain: float) -> bool:
    """Whether the level or the texture changed. Swapping grain for like grain changes pixels, but nothing to see."""
    change = np.atleast_3d(cv2.blur(after - before, (5, 5)))[mask]
    if np.abs(change).max(1).mean() > max(1.5 * _LEAST_CHANGE, 2 * grain):
        return True
    for axis in (0, 1):
        old, new = (np.abs(np.gradient(image[..., 0], axis=axis))[mask].mean() + 0.003 for image in (before, after))
        if max(old / new, new / old) > 1.5:
            return True
    return False


def add_flaw(rng: Generator, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns the picture with a flaw, its mask, and its shape's place in SHAPES. The mask is empty if none shows."""
    size = picture.shape[0], picture.shape[1]
    grey = np.ascontiguousarray(picture[..., picture.shape[2] // 2])
    for _ in range(3):
        kind = int(rng.choice(len(SHAPES), p=list(SHAPES.values())))
        shape = list(SHAPES)[kind]
        cover, width = shape(rng, size, rng.uniform(0.05, 0.95, 2) * size[::-1])
        mask = cover > 0.3
        if not 10 < mask.sum() < 0.75 * mask.size:
            continue
        grain, specks = _grain(grey, width)
        # The smaller a flaw, the more it must stand out: a surface has many faint specks of its own.
        least = grain * (1.4 + 30 / float(np.sqrt(mask.sum())))
        if shape is _spot:
            least = max(least, 2.5 * specks, 0.08)
        strength = min(0.5, least * log_uniform(rng, 1, 3) * rng.choice([1, 1, 1, 3]))
        fills = _FILLS_BY_SHAPE.get(shape, _BROAD_FILLS if width > _BROAD else _THIN_FILLS)
        fill = list(fills)[rng.choice(len(fills), p=list(fills.values()))]
        soft = cv2.GaussianBlur(cover, (0, 0), 0.4 + rng.random() ** 2 * min(0.25 * width, 3))[..., None]
        paint = fill(rng, picture, cover, float(strength))
        flawed = np.clip(picture + (paint - picture) * soft, 0, 1).astype(np.float32)
        if width > _BROAD:
            mask &= cv2.blur(np.maximum(grey, flawed[..., 0]), (5, 5)) > _BLACK
            shows = mask.sum() > 30 and _stands_out(picture, flawed, mask, grain)
        else:
            shows = np.abs(flawed - picture)[mask].max(1).mean() > max(_LEAST_CHANGE, 0.6 * least)
        if shows:
            if width < 3:  # a hairline is marked as people mark it, a little wider than it is
                mask = cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
            return flawed, mask, kind
    return picture, np.zeros(size, bool), 0
