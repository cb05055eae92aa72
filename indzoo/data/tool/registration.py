"""Laying a sharp picture onto its low-resolution partner: shift, turn, scale, lens distortion and brightness.

The low one is only ever cropped, as its blur and noise are what there is to learn. Pictures are HxW float32 in [0, 1].
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from indzoo.camera import Slices
from indzoo.errors import InputError

# Lengths are in low-resolution pixels.
_OFF_SCALE = 1.2  # more than this is another scale, and no slip of the zoom ring
_LEAST_MATCH, _SURE_MATCH = 0.7, 0.95  # correlations of the fine detail
_ALIGNED = 0.25  # a pair that is no further apart than this on average keeps its own pixels
_SAME_LIGHT = 0.015  # and so does one whose brightness is this alike
_FEATURELESS = 0.3 / 255
_LEAST_SIDE, _DISTORTED_SIDE = 16, 128  # of the overlap, and of one in which a lens's distortion can be measured
_FEATURE_SIDE, _LEAST_FEATURES = 800, 8
_MOST_POINTS = 30_000
_BLURS, _ROUNDS = (3.0, 1.5, 0.8), 4
_POWERS = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)]  # of x and y
_AFFINE = 3  # of those terms


class Registered(NamedTuple):
    part: Slices
    """The part of the low picture that both show."""
    sharp: np.ndarray
    """The same view, exactly `scale` times as large."""


class _Warp(NamedTuple):
    """A polynomial from the low picture's pixels to those of the sharp one made `scale` times smaller."""

    terms: np.ndarray
    """10 x 2, in coordinates that run from -1 to 1 over the low picture."""
    size: tuple[int, ...]

    @classmethod
    def from_affine(cls, matrix: np.ndarray, size: tuple[int, ...]) -> _Warp:
        half = (np.array(size[::-1]) - 1) / 2
        terms = np.zeros((len(_POWERS), 2))
        terms[0] = matrix @ [*half, 1]
        terms[1:_AFFINE] = (matrix[:, :2] * half).T
        return cls(terms, size)

    @property
    def zoom(self) -> float:
        return float(np.sqrt(4 * abs(np.linalg.det(self.terms[1:_AFFINE])) / np.prod(np.subtract(self.size, 1))))

    def unit(self, places: np.ndarray, axis: int) -> np.ndarray:
        return 2 * places / (self.size[axis] - 1) - 1

    def maps(self, rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
        """Returns the x and y maps for the given rows and columns."""
        down = np.column_stack([self.unit(rows, 0) ** power for _, power in _POWERS]).astype(np.float32)
        across = np.stack([self.unit(columns, 1) ** power for power, _ in _POWERS]).astype(np.float32)
        return [(down * terms.astype(np.float32)) @ across for terms in self.terms.T]


def register(low: np.ndarray, sharp: np.ndarray, scale: int, origin: tuple[int, int] = (0, 0)) -> Registered:
    """Aligns `sharp` with `low`, or raises an InputError that says why they don't match.

    `origin` is the (x, y) at which `low` was cut out of its picture.
    """
    rows, columns = (side // scale for side in sharp.shape)
    if min(*low.shape, rows, columns) < _LEAST_SIDE // 2:
        raise InputError("is too small to be matched with")
    small = cv2.resize(sharp[: rows * scale, : columns * scale], (columns, rows), interpolation=cv2.INTER_AREA)
    as_given = _Warp.from_affine(np.column_stack([np.eye(2), origin]), low.shape)
    match, warp = _best_warp(low, small, as_given)
    if match < _LEAST_MATCH:
        if low.shape != small.shape or max(_detail(low).std(), _detail(small).std()) > _FEATURELESS:
            raise InputError("does not show the same view as")
        warp = as_given  # two blank pictures match wherever they lie
    if not 1 / _OFF_SCALE < warp.zoom < _OFF_SCALE:
        raise InputError(f"is not {scale} times as fine, but {warp.zoom * scale:.1f} times, as")
    grid = [np.arange(side) for side in low.shape]
    is_aligned = np.hypot(*np.subtract(warp.maps(*grid), as_given.maps(*grid))).mean() < _ALIGNED
    warp = as_given if is_aligned else warp
    part = _overlap(_within(warp.maps(*grid), small))
    if min(low[part].shape) < min(_LEAST_SIDE, *low.shape):
        raise InputError("hardly overlaps")
    if is_aligned:
        left, top = origin
        shared_rows = slice((part[0].start + top) * scale, (part[0].stop + top) * scale)
        shared_columns = slice((part[1].start + left) * scale, (part[1].stop + left) * scale)
        placed = sharp[shared_rows, shared_columns]
    else:
        fine = [(np.arange(span.start * scale, span.stop * scale) + 0.5) / scale - 0.5 for span in part]
        x, y = ((coarse + 0.5) * scale - 0.5 for coarse in warp.maps(*fine))
        placed = cv2.remap(sharp, x, y, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
    return Registered(part, _match_light(low[part], placed))


def _best_warp(low: np.ndarray, small: np.ndarray, as_given: _Warp) -> tuple[float, _Warp]:
    best = -1.0, as_given
    for guess in _guesses(low, small, as_given):
        warp = _refine(low, small, guess)
        match = _correlation(low, small, warp)
        if match > best[0] + 0.01:  # where the picture leaves it open, as along a straight edge, the first guess holds
            best = match, warp
        if best[0] > _SURE_MATCH:
            break
    return best


def _guesses(low: np.ndarray, small: np.ndarray, as_given: _Warp) -> Iterator[_Warp]:
    """Yields first guesses: as they lie, by shared features, as the same view at any size, and by a shift alone."""
    yield as_given
    if (matrix := _affine_from_features(low, small)) is not None:
        yield _Warp.from_affine(matrix, low.shape)
    if low.shape != small.shape:
        stretch = np.divide(small.shape, low.shape)[::-1]
        yield _Warp.from_affine(np.column_stack([np.diag(stretch), stretch / 2 - 0.5]), low.shape)
    common = tuple(slice(min(sides)) for sides in zip(low.shape, small.shape, strict=True))
    shift, _ = cv2.phaseCorrelate(_detail(low[common]), _detail(small[common]))
    yield _Warp.from_affine(np.column_stack([np.eye(2), shift]), low.shape)


def _affine_from_features(low: np.ndarray, small: np.ndarray) -> np.ndarray | None:
    found = []
    for picture in (low, small):
        factor = min(1.0, _FEATURE_SIDE / max(picture.shape))
        shown = cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        shown = np.uint8((shown - shown.min()) / (np.ptp(shown) + 1e-6) * 255)
        points, descriptors = cv2.SIFT.create(2000, contrastThreshold=0.01).detectAndCompute(shown, None)
        if len(points) < _LEAST_FEATURES:
            return None
        found.append((np.array([point.pt for point in points], np.float32) / factor, descriptors))
    (low_points, low_descriptors), (small_points, small_descriptors) = found
    pairs = cv2.BFMatcher().knnMatch(low_descriptors, small_descriptors, k=2)
    clear = np.array(
        [(best.queryIdx, best.trainIdx) for best, second in pairs if best.distance < 0.8 * second.distance]
    )
    if len(clear) < _LEAST_FEATURES:
        return None
    return cv2.estimateAffinePartial2D(low_points[clear[:, 0]], small_points[clear[:, 1]])[0]


def _refine(low: np.ndarray, small: np.ndarray, warp: _Warp) -> _Warp:
    """Improves the warp by Gauss-Newton steps, from blurred to sharp. Brightness, contrast and focus may differ."""
    step = int(np.sqrt(low.size / _MOST_POINTS)) + 1
    rows, columns = (np.arange(1, side - 1, step) for side in low.shape)
    x, y = np.meshgrid(warp.unit(columns, 1), warp.unit(rows, 0))
    basis = np.stack([x**across * y**down for across, down in _POWERS], -1).astype(np.float32)
    for blur in _BLURS:
        wanted = cv2.GaussianBlur(low, (0, 0), blur)[np.ix_(rows, columns)]
        soft = cv2.GaussianBlur(small, (0, 0), blur)
        down, across = np.gradient(soft)
        planes = cv2.merge([soft, cv2.Laplacian(soft, cv2.CV_32F), across, down])
        for _ in range(_ROUNDS):
            maps = warp.maps(rows, columns)
            shared = _within(maps, small, margin=blur)
            if shared.sum() < 4 * len(_POWERS):
                return warp
            count = len(_POWERS) if blur < _BLURS[0] and shared.sum() * step**2 > _DISTORTED_SIDE**2 else _AFFINE
            seen, terms = cv2.remap(planes, maps[0], maps[1], cv2.INTER_LINEAR)[shared], basis[shared]
            light = [seen[:, :2], terms[:, :6]]
            system = np.hstack([*light, seen[:, 2:3] * terms[:, :count], seen[:, 3:] * terms[:, :count]]).astype(float)
            normal = system.T @ system
            damping = 1e-4 * np.diag(normal)[-2 * count :].max() + 1e-9
            normal[np.diag_indices_from(normal)] += np.r_[np.full(8, 1e-9), np.full(2 * count, damping)]
            solution = np.linalg.solve(normal, system.T @ wanted[shared])
            change = solution[-2 * count :].reshape(2, count).T / max(solution[0], 0.2)
            warp = warp._replace(terms=warp.terms + np.pad(change, ((0, len(_POWERS) - count), (0, 0))))
    return warp


def _within(maps: list[np.ndarray], small: np.ndarray, margin: float = -0.01) -> np.ndarray:
    (x, y), (height, width) = maps, small.shape
    return (x >= margin) & (x <= width - 1 - margin) & (y >= margin) & (y <= height - 1 - margin)


def _detail(picture: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), 1) - cv2.GaussianBlur(picture, (0, 0), 3)


def _correlation(low: np.ndarray, small: np.ndarray, warp: _Warp) -> float:
    x, y = maps = warp.maps(*(np.arange(side) for side in low.shape))
    shared = _within(maps, small)
    if shared.sum() < min(low.size, small.size) / 4:
        return -1.0
    placed = cv2.remap(small, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    wanted, seen = _detail(low)[shared], _detail(placed)[shared]
    return float(wanted @ seen / (np.linalg.norm(wanted) * np.linalg.norm(seen) + 1e-12))


def _overlap(shared: np.ndarray) -> Slices:
    """Returns a large box in which all is shared. Its worst side moves in until no side has a gap."""
    left, top, width, height = cv2.boundingRect(shared.view(np.uint8))
    edges = np.array([top, top + height, left, left + width])
    while (box := shared[edges[0] : edges[1], edges[2] : edges[3]]).size:
        filled = [side.mean() for side in (box[0], box[-1], box[:, 0], box[:, -1])]
        if min(filled) == 1:
            break
        worst = int(np.argmin(filled))
        edges[worst] += -1 if worst % 2 else 1
    return slice(int(edges[0]), int(edges[1])), slice(int(edges[2]), int(edges[3]))


def _match_light(low: np.ndarray, sharp: np.ndarray) -> np.ndarray:
    """Returns `sharp` with the exposure, gamma and vignetting of `low`.

    They are fitted on broad areas, so that the contrast that a lens takes from detail stays to be learnt.
    """
    cells = [int(np.clip(side // 8, 2, 64)) for side in low.shape[::-1]]
    wanted, seen = (cv2.resize(picture, cells, interpolation=cv2.INTER_AREA) for picture in (low, sharp))
    if np.sqrt(np.square(wanted - seen).mean()) < _SAME_LIGHT:
        return sharp

    def terms(grey: np.ndarray) -> Iterator[np.ndarray]:
        y, x = ((np.arange(side, dtype=np.float32) + 0.5) / side - 0.5 for side in grey.shape)
        yield from (np.ones_like(grey), grey, grey * grey)
        for shade in (x, y[:, None], x * x, y[:, None] ** 2):
            yield grey * shade

    system = np.column_stack([term.ravel() for term in terms(seen)]).astype(float)
    ridge = 1e-6 * len(system) * np.eye(system.shape[1])
    change = np.linalg.solve(system.T @ system + ridge, system.T @ (wanted - seen).ravel()).astype(np.float32)
    relit = sharp.copy()
    for weight, term in zip(change, terms(sharp), strict=True):
        relit += weight * term
    return relit.clip(0, 1)
