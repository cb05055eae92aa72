"""A camera's view of a scene. A view costs far less than a scene, so each scene is filmed many times."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.geometry import FAR
from indzoo.simulate.welds.sketch import Field, NumpyCanvas, Scene, blur, radius, resize

FAR_SHARE = 0.12  # of views are from so far that the scene is only a patch
CLOSE_SHARE = 0.5  # of the others are framed on the pool
_FEWEST_PIXELS = 11  # that a pool spans


def film(rng: Generator, scene: Scene, side: int, surround: Field | None = None) -> tuple[Field, Field]:
    """Returns a frame in [0, 1] and its signed distances to the outline. A far view may show `surround` too."""
    s = NumpyCanvas(rng, side)
    light, level = scene.light.astype(np.float32), scene.level.astype(np.float32)
    if s.chance(FAR_SHARE):
        light, level = _view_from_afar(s, light, level, surround)
    else:
        light, level = _view_closely(s, light, level)
    image = _through_sensor(s, light, scene.exposed)
    distance = signed_distance(level)
    turns = s.count(0, 3) if s.chance(0.6) else 0
    flip = 1 if s.chance(0.5) else -1
    return np.rot90(image, turns)[:, ::flip], np.rot90(distance, turns)[:, ::flip]


def signed_distance(level: Field) -> Field:
    """Returns the pixels to a smooth field's zeros, positive inside: sub-pixel near them, and cut off at FAR."""
    mask = (level > 0).astype(np.uint8)
    if not mask.any():
        return np.full_like(level, -FAR)
    within, without = (cv2.distanceTransform(m, cv2.DIST_L2, 5) for m in (mask, 1 - mask))
    coarse = np.where(mask, within - 0.5, 0.5 - without).clip(-FAR, FAR)
    slope_y, slope_x = np.gradient(level)
    fine = (level / np.maximum(radius(slope_x, slope_y), 1e-6)).clip(coarse - 0.6, coarse + 0.6)
    return np.where(np.abs(coarse) < 4, fine, coarse)


def _view_closely(s: NumpyCanvas, light: Field, level: Field) -> tuple[Field, Field]:
    size = len(light)
    left, top, width, height = cv2.boundingRect((level > 0).astype(np.uint8))
    too_small = max(width, height) * s.size / size < _FEWEST_PIXELS
    if width and (too_small or s.chance(CLOSE_SHARE)):
        extent = np.maximum([width, height], max(width, height) / s.uniform(1, 2)) * s.scale(1.25, 2.6)
        extent = extent.clip(size / 8, size)
        middle = np.array([left + width / 2, top + height / 2]) + extent * s.rng.uniform(-0.12, 0.12, 2)
    elif width:
        extent = np.array([s.uniform(0.85, 1), s.uniform(0.6, 1)]) * size
        middle = np.array([s.uniform() * size, (s.uniform() * size + 2 * top + height) / 3])
    elif s.chance(0.25):  # a search closes in on whatever stands out
        small = resize(light, 32)
        _, _, _, most_salient = cv2.minMaxLoc(np.abs(blur(small, 0.8) - blur(small, 3)))
        middle = (np.array(most_salient) + 0.5) * size / 32
        extent = np.array([1, s.uniform(0.65, 1)]) * size * s.scale(0.12, 0.6)
    else:
        extent = np.array([s.uniform(0.75, 1), s.uniform(0.65, 1)]) * size
        middle = s.rng.uniform(0.4, 0.6, 2) * size
    middle = middle.clip(extent / 2, size - extent / 2)
    angle = s.uniform(-0.3, 0.3) if s.chance(0.4) else 0
    axes = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * extent / s.size
    warp = np.column_stack([axes, middle - 0.5 - axes.sum(1) * (s.size - 1) / 2])
    if extent.mean() > 1.3 * s.size:
        light = blur(light, 0.35 * extent.mean() / s.size)
    flags, shape = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (s.size, s.size)
    light, level = (
        cv2.warpAffine(f, warp, shape, flags=flags, borderMode=cv2.BORDER_REPLICATE) for f in (light, level)
    )
    return light, level


def _view_from_afar(s: NumpyCanvas, light: Field, level: Field, surround: Field | None) -> tuple[Field, Field]:
    pool = max(cv2.boundingRect((level > 0).astype(np.uint8))[2:]) / len(level)
    smallest = min(0.8, max(0.08, _FEWEST_PIXELS / s.size / pool)) if pool else 0.1
    width = round(s.size * s.scale(smallest, 0.9))
    height = round(width * s.uniform(0.65, 1))
    top, left = s.count(0, s.size - height), s.count(0, s.size - width)
    borders = ((top, s.size - height - top), (left, s.size - width - left))
    light, level = (cv2.resize(field, (width, height), interpolation=cv2.INTER_AREA) for field in (light, level))
    if s.chance(0.3) and max(level[[0, -1]].max(), level[:, [0, -1]].max()) < 0:
        return np.pad(light, borders, "edge"), np.pad(level, borders, "edge")
    around = np.full_like(s.x, s.uniform(0, 0.7) ** 2 if s.chance(0.5) else float(np.median(light)))
    if surround is not None and s.chance(0.5):
        around = resize(surround.astype(np.float32), s.size) * s.scale(0.1, 1)
    around[top : top + height, left : left + width] = light
    return around, np.pad(level, borders, constant_values=-float(np.abs(level).mean()))


def _through_sensor(s: NumpyCanvas, light: Field, exposed: bool) -> Field:
    side = round(s.scale(48, s.size)) if s.chance(0.12) else s.size  # a tiny sensor, or a few pixels of a large one
    light = resize(light, side)
    if exposed:
        image = (light * s.uniform(0.85, 1.15)).clip(0, 1) ** s.scale(0.85, 1.2)
    else:
        light = blur(light, s.scale(0.3, 1.3)) * s.scale(0.6, 1.9)
        image = light.clip(0, 1) ** s.scale(0.6, 1.3)
        if s.chance(0.4):  # a logarithmic sensor
            knee = s.scale(0.05, 1)
            image = (np.log1p(light.clip(0) / knee) / math.log1p(s.uniform(1, 2) / knee)).clip(0, 1)
    if s.chance(0.4):  # a colour cast, a filter or a poor exposure leaves only part of the grey range
        image = image * s.scale(0.35, 1) + s.uniform(0, 0.35) ** 2
    noise = s.scale(0.001, 0.015 if exposed else 0.04)
    image = image + noise * s.grain(side, side) * np.sqrt(image + 0.1)
    if s.chance(0.25):
        image += s.scale(0.001, 0.008) * s.grain(side, 1)
    pixels = (image.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    if s.chance(0.1):  # a clock or a maker's name
        text = "".join(map(chr, s.rng.integers(48, 123, s.count(3, 12))))
        corner = (s.count(0, side // 2), round(side * (0.07 if s.chance(0.5) else 0.97)))
        font, font_scale, grey = s.count(0, 4), side * s.uniform(0.001, 0.0025), s.count(70, 255)
        cv2.putText(pixels, text, corner, font, font_scale, grey, 1, cv2.LINE_AA)
    if s.chance(0.25):
        _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, s.count(35, 95)])
        pixels = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)
    return resize(pixels.astype(np.float32) / 255, s.size)
