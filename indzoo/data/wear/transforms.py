"""Training crops for a rig with few pictures: each wear land is also shown narrower, wider and removed."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from indzoo.augment import ColorJitter, color_jitter
from indzoo.pipelines.wear.land import Sides, axis_of, normal_to, sides_of
from indzoo.pipelines.wear.pipeline import BRIGHTEST
from indzoo.simulate.flaws import add_flaw, log_uniform
from indzoo.simulate.surfaces import draw_surface

EDGE, ELSEWHERE, UNKNOWN = 1, 0, -1
"""The values in a map of where the cutting edge is."""

# Lengths are in pixels at the network's resolution.
_EDGE_REACH, _CLEAR_OF_EDGE = 12, 48
_LAND_SHARE, _NO_TOOL_SHARE = 0.62, 0.08  # of the crops. The rest lie anywhere, but mostly where there is detail
_RESIZED_SHARE, _REMOVED_SHARE = 0.5, 0.1  # of those on a land
_HARD_NEGATIVE_SHARE = 0.4  # of the rest go where the model last came near to marking wear that is not there
_CLIPPED_SHARE = 0.2  # of all crops lose their highlights, as in an overexposed picture
_NEARLY_MARKED = -3.0  # a logit
_SWAY = math.radians(8)
_CELL = 16

JITTER = ColorJitter(
    blur=(0.3, 1.6),
    blur_chance=0.25,
    blur_kernels=(0,),
    gamma=(0.65, 1.5),
    gamma_pivot=0.5,
    gain=(0.6, 1.6),
    shading=(0, 0.35),
    tint=(0.92, 1.08),
    saturation=(0.5, 1.2),
    noise=(0, 0.015),
    noise_chance=0.3,
    max_value=BRIGHTEST,
)
"""Light, colour, focus and noise drift this much over a tool's life, and from one tool to the next."""

type Crop = tuple[np.ndarray, np.ndarray, np.ndarray]
"""An HxWxC picture, the share of each pixel that is worn, and the map of the edge."""


@dataclass(eq=False)
class WearSample:
    """One picture at the network's resolution, with its exposure normalised."""

    picture: np.ndarray
    """HxWxC float16."""
    cover: np.ndarray
    """HxW uint8: how much of each pixel is worn, up to 255."""

    def __post_init__(self) -> None:
        land = self.cover > 127
        self.points = np.argwhere(land)[:, ::-1].astype(np.int32)
        self.edge = np.full(land.shape, UNKNOWN, np.int8)  # a new tool's label doesn't say where its edge is
        grey = self.picture.mean(2, dtype=np.float32)
        cells = [max(1, side // _CELL) for side in land.shape[::-1]]
        self.detail = cv2.resize(np.abs(grey - cv2.blur(grey, (5, 5))), cells, interpolation=cv2.INTER_AREA)
        self.false_alarms = np.zeros_like(self.detail)
        if len(self.points):
            self.axis = axis_of(self.points)
            self.sides = _smooth(sides_of(self.points, self.axis))
            self._mark_edge(land)

    def _mark_edge(self, land: np.ndarray) -> None:
        """Marks the edge along the land. Its line beyond the land's ends stays unknown, as the edge may go on there."""
        line = land.astype(np.uint8)
        reach = self.axis * sum(land.shape)
        ends = np.rint([self.points.mean(0) - reach, self.points.mean(0) + reach]).astype(int).tolist()
        cv2.line(line, ends[0], ends[1], 1)
        self.edge[cv2.distanceTransform(1 - line, cv2.DIST_L2, 3) > _CLEAR_OF_EDGE] = ELSEWHERE
        self.edge[cv2.distanceTransform((~land).view(np.uint8), cv2.DIST_L2, 3) < _EDGE_REACH] = EDGE

    def land_point(self, rng: Generator) -> np.ndarray:
        """Draws a point on the land. Half are spread evenly along the edge, so that narrow parts get their turn."""
        if rng.random() < 0.5:
            return self.points[rng.integers(len(self.points))]
        place = rng.integers(len(self.sides.along))
        along, near, far = (values[place] for values in self.sides)
        return self.axis * along + normal_to(self.axis) * (near + far) / 2

    def point_beyond(self, rng: Generator) -> np.ndarray:
        """Draws a point past an end of the land, where the unworn edge glints and is most easily taken for wear."""
        end = int(rng.choice([0, -1]))
        along, near, far = (values[end] for values in self.sides)
        along += (1 if end else -1) * rng.uniform(0, max(_CLEAR_OF_EDGE, len(self.sides.along) / 3))
        point = self.axis * along + normal_to(self.axis) * (near + far) / 2
        return point.clip(0, self.cover.shape[::-1])

    def any_point(self, rng: Generator) -> np.ndarray:
        """Draws a point anywhere, but mostly where there is detail."""
        return _draw_cell_centre(rng, self.detail + self.detail.mean() / 2 + 1e-6)

    def note_false_alarms(self, logits: np.ndarray) -> None:
        """Records where the model nearly marked wear. The land's rim is left out, as labels differ there anyway."""
        away = cv2.resize(self.edge, logits.shape[::-1], interpolation=cv2.INTER_NEAREST) != EDGE
        alarms = (logits > _NEARLY_MARKED) & away
        self.false_alarms = cv2.resize(alarms.astype(np.float32), self.detail.shape[::-1], interpolation=cv2.INTER_AREA)


def _draw_index(rng: Generator, odds: np.ndarray) -> int:
    flat = odds.ravel().astype(float)
    return int(rng.choice(len(flat), p=flat / flat.sum()))


def _draw_cell_centre(rng: Generator, odds: np.ndarray) -> np.ndarray:
    """Returns the (x, y) in pixels of a cell that is drawn with these odds."""
    row, column = np.unravel_index(_draw_index(rng, odds), odds.shape)
    return (np.array([column, row]) + 0.5) * _CELL


def _smooth(sides: Sides) -> Sides:
    near, far = (cv2.blur(side[None], (9, 1), borderType=cv2.BORDER_REPLICATE)[0] for side in (sides.near, sides.far))
    return Sides(sides.along, near, far)


def directions_vary(pictures: list[WearSample]) -> bool:
    """Whether the edge lies differently from picture to picture."""
    doubled = [complex(*sample.axis) ** 2 for sample in pictures if len(sample.points)]
    return bool(doubled) and abs(sum(doubled)) / len(doubled) < math.cos(4 * _SWAY)


def random_crop(rng: Generator, pictures: list[WearSample], side: int, any_direction: bool) -> Crop:
    """Draws a training crop: on a land, which may be resized or removed, of no tool at all, or anywhere else."""
    chosen = pictures[rng.integers(len(pictures))]
    kind = rng.random()
    worn = [sample for sample in pictures if len(sample.points)]
    if kind >= _LAND_SHARE + _NO_TOOL_SHARE:
        chosen, point = _draw_background_point(rng, pictures, chosen)
    elif len(chosen.points):
        point = chosen.land_point(rng)
    else:  # a new edge, if the tool is held as the worn ones were
        point = worn[rng.integers(len(worn))].land_point(rng) if rng.random() < 0.7 else chosen.any_point(rng)
    grid = _draw_grid(rng, point, side, any_direction)
    is_on_land = kind < _LAND_SHARE and len(chosen.points) > 0
    if is_on_land:
        grid = _stretch_along_edge(rng, grid, point, chosen.axis)
    change = rng.random()
    if is_on_land and change < _RESIZED_SHARE + _REMOVED_SHARE:
        grid = _resize_land(rng, grid, chosen, removed=change < _REMOVED_SHARE)
    picture, cover, edge = _sample_grid(chosen, grid)
    if _LAND_SHARE <= kind < _LAND_SHARE + _NO_TOOL_SHARE:
        picture, cover, edge = _draw_without_tool(rng, picture), np.zeros_like(cover), np.full_like(edge, ELSEWHERE)
    picture = color_jitter(rng, picture, JITTER)
    if rng.random() >= 1 - _CLIPPED_SHARE:
        picture = picture.clip(0, 1)
    return picture, cover, edge


def _draw_background_point(
    rng: Generator, pictures: list[WearSample], chosen: WearSample
) -> tuple[WearSample, np.ndarray]:
    alarms = np.array([sample.false_alarms.sum() for sample in pictures])
    if alarms.any() and rng.random() < _HARD_NEGATIVE_SHARE:
        chosen = pictures[_draw_index(rng, alarms)]
        return chosen, _draw_cell_centre(rng, chosen.false_alarms)
    if len(chosen.points) and rng.random() < 0.4:
        return chosen, chosen.point_beyond(rng)
    return chosen, chosen.any_point(rng)


def _draw_grid(rng: Generator, point: np.ndarray, side: int, any_direction: bool) -> np.ndarray:
    """Returns side x side x 2 coordinates: where in the picture each pixel of the crop comes from."""
    angle = rng.uniform(-math.pi, math.pi) if any_direction else rng.triangular(-1.5, 0, 1.5) * _SWAY
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    turn = turn * np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.05, 0.05, (2, 1)))
    if any_direction and rng.random() < 0.5:
        turn[0] *= -1
    x, y = np.arange(side) - side * rng.uniform(0.2, 0.8, (2, 1))
    return (x[None, :, None] * turn[0] + (y[:, None, None] * turn[1] + point)).astype(np.float32)


def _stretch_along_edge(rng: Generator, grid: np.ndarray, point: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Makes the crop longer or shorter along the edge, and sometimes mirrors it along the edge."""
    factor = log_uniform(rng, 0.7, 1.8) * (-1 if rng.random() < 0.3 else 1)
    return grid + ((grid - point) @ axis * (factor - 1))[..., None].astype(np.float32) * axis.astype(np.float32)


def _draw_width_factors(rng: Generator, along: np.ndarray) -> np.ndarray:
    """Draws the factor by which a land is widened at each place along the edge: uneven, and sometimes with a notch."""
    notch = np.exp(-np.square((along - rng.uniform(along.min(), along.max())) / log_uniform(rng, 6, 50)))
    knots = np.arange(along.min(), along.max(), rng.uniform(8, 30))
    ragged = np.interp(along, knots, rng.normal(1, rng.uniform(0, 0.07), len(knots)))
    factors = log_uniform(rng, 0.45, 1.5) * ragged
    notch_depth = rng.uniform(0, 0.7)
    return factors * (1 + notch * notch_depth) if rng.random() < 0.5 else factors


def _resize_land(rng: Generator, grid: np.ndarray, worn: WearSample, removed: bool) -> np.ndarray:
    """Makes the land wider, narrower or nothing. What lies on both sides of it moves up unchanged."""
    normal = normal_to(worn.axis).astype(np.float32)
    along, across = grid @ worn.axis.astype(np.float32), grid @ normal
    factor = 0 if removed else _draw_width_factors(rng, along)
    middle = np.interp(along, worn.sides.along, (worn.sides.near + worn.sides.far) / 2)
    half = np.interp(along, worn.sides.along, (worn.sides.far - worn.sides.near) / 2)
    if removed:
        half += 1.5  # with its blurred rim
    half = half * (1 - np.abs(along - along.clip(*worn.sides.along[[0, -1]])) / _CLEAR_OF_EDGE).clip(0)
    within = ((across - middle) / (factor * half + 1e-3)).clip(-1, 1)
    return grid + ((1 - factor) * half * within).astype(np.float32)[..., None] * normal


def _sample_grid(worn: WearSample, grid: np.ndarray) -> Crop:
    """Samples the picture and its targets. The border is repeated, as a mirror would show an edge with a kink."""
    last = np.array(worn.cover.shape[::-1]) - 1
    x, y = grid[..., 0], grid[..., 1]
    corner = (np.array([x.min(), y.min()]) - 2).clip(0, last).astype(int)
    left, top = corner
    right, bottom = (np.array([x.max(), y.max()]) + 3).clip(corner, last).astype(int) + 1
    grid = grid - corner.astype(np.float32)

    def remap(plane: np.ndarray, interpolation: int) -> np.ndarray:
        part = plane[top:bottom, left:right].astype(np.float32)
        return cv2.remap(part, grid, None, interpolation, borderMode=cv2.BORDER_REPLICATE)

    picture = np.atleast_3d(remap(worn.picture, cv2.INTER_CUBIC))
    return picture, remap(worn.cover, cv2.INTER_LINEAR) / 255, remap(worn.edge, cv2.INTER_NEAREST)


def _draw_without_tool(rng: Generator, picture: np.ndarray) -> np.ndarray:
    """Returns the picture far out of focus, or a picture of something else altogether."""
    side, _, channels = picture.shape
    if rng.random() < 0.4:
        return np.atleast_3d(cv2.GaussianBlur(picture, (0, 0), log_uniform(rng, 2.5, 8)))
    other = np.atleast_3d(draw_surface(rng, side))[..., :channels].astype(np.float32)
    for _ in range(rng.integers(3)):
        other = add_flaw(rng, other)[0]
    return other * np.float32(0.45 / max(float(other.mean()), 0.1)) * np.ones(channels, np.float32)
