"""Turning and shifting a part to where good parts lie on average, so that places can be compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

_THUMBNAIL_SIDE = 64
_ANGLE_STEP = 5.0  # degrees; the best angle is interpolated between steps
_ANGLE_SPANS = (0, 15, 45, 180)  # degrees either way, tried in turn
_SHIFT_MARGIN = 0.03  # of the frame, beyond the shifts that good parts show
_RANGE_MARGIN = 0.15  # of the good parts' range of each, as new ones reach further than a few dozen did
_MOST_PICTURES = 60
# Parts are aligned if their thumbnails then correlate this well, and clearly better than with less freedom.
_ALIKE, _CLEAR_GAIN = 0.7, 0.2


class Pose(NamedTuple):
    angle: float = 0.0
    """In degrees, anticlockwise."""
    right: float = 0.0
    """The shift, as a share of the frame's width."""
    down: float = 0.0

    def undo(self, picture: np.ndarray) -> np.ndarray:
        """Returns the picture with its part moved to the usual place."""
        return self._warp(picture, cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)

    def apply(self, picture: np.ndarray) -> np.ndarray:
        """Returns a map of an aligned picture, moved back onto the frame. It is 0 where it doesn't reach."""
        return self._warp(picture, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT)

    def _warp(self, picture: np.ndarray, flags: int, border: int) -> np.ndarray:
        if not any(self):
            return picture
        height, width = picture.shape[:2]
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), self.angle, 1)
        matrix[:, 2] += self.right * width, self.down * height
        return cv2.warpAffine(picture, matrix, (width, height), flags=flags, borderMode=border).reshape(picture.shape)


@dataclass(frozen=True)
class Alignment:
    """Finds a part's pose within the range that good parts show. One outside it stays askew, and so stands out."""

    reference: Sequence[Sequence[float]]
    """The mean thumbnail of the aligned good parts."""
    lowest: Sequence[float]
    """The least of each field of a `Pose`."""
    highest: Sequence[float]

    def pose_of(self, picture: np.ndarray) -> Pose:
        """Returns the pose of the part in an HxWxC picture."""
        return self.match(_thumbnail(picture))

    def match(self, thumbnail: np.ndarray) -> Pose:
        """Returns the pose at which the reference correlates best with a thumbnail."""
        angles, spectra, allowed = self._search
        height, width = thumbnail.shape
        correlations = np.fft.irfft2(np.fft.rfft2(thumbnail) * spectra, thumbnail.shape)
        turn, row, column = np.unravel_index(np.where(allowed, correlations, -np.inf).argmax(), correlations.shape)
        angle = angles[turn]
        if 0 < turn < len(angles) - 1:
            angle += _ANGLE_STEP * _peak_offset(correlations[:, row, column], turn)
        right = np.fft.fftfreq(width)[column] + _peak_offset(correlations[turn, row], column) / width
        down = np.fft.fftfreq(height)[row] + _peak_offset(correlations[turn, :, column], row) / height
        return Pose(float(angle), float(right), float(down))

    @cached_property
    def _search(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The angles to try, the turned reference's spectrum at each, and which shifts are allowed."""
        lowest, highest, reference = Pose(*self.lowest), Pose(*self.highest), np.array(self.reference, np.float32)
        steps = np.arange(math.floor(lowest.angle / _ANGLE_STEP), math.ceil(highest.angle / _ANGLE_STEP) + 1)
        angles = steps * _ANGLE_STEP
        spectra = np.fft.rfft2([Pose(angle).apply(reference) for angle in angles]).conj()
        down, right = np.meshgrid(*map(np.fft.fftfreq, reference.shape), indexing="ij")
        allowed = (lowest.right <= right) & (right <= highest.right) & (lowest.down <= down) & (down <= highest.down)
        return angles, spectra, allowed


def learn_alignment(pictures: Sequence[np.ndarray]) -> Alignment | None:
    """Returns how to align good parts, from pictures of one size. None if they lie still, or have no common shape."""
    thumbnails = [_thumbnail(picture) for picture in pictures[:: len(pictures) // _MOST_PICTURES + 1]]
    if len(thumbnails) < 4:
        return None
    best, best_agreement = None, _agreement(thumbnails)
    for span in _ANGLE_SPANS:
        if best_agreement > 1 - _CLEAR_GAIN:
            break
        reference = thumbnails[0]
        for _ in range(2):  # the first round's mean is a better reference than any one part
            search = Alignment(reference.tolist(), (-span, -0.5, -0.5), (span, 0.5, 0.5))
            poses = [search.match(thumbnail) for thumbnail in thumbnails]
            aligned = [pose.undo(thumbnail) for pose, thumbnail in zip(poses, thumbnails, strict=True)]
            reference = np.mean(aligned, 0)
        agreement = _agreement(aligned)
        if agreement > max(_ALIKE, best_agreement + _CLEAR_GAIN):
            margin = np.array([_ANGLE_STEP if span else 0, _SHIFT_MARGIN, _SHIFT_MARGIN])
            margin += _RANGE_MARGIN * np.ptp(poses, axis=0)
            lowest, highest = np.min(poses, 0) - margin, np.max(poses, 0) + margin
            best = Alignment(reference.astype(float).round(5).tolist(), lowest.tolist(), highest.tolist())
            best_agreement = agreement
    return best


def _thumbnail(picture: np.ndarray) -> np.ndarray:
    """Returns the picture's edges and shapes without its shading, small and with a norm of 1."""
    height, width, _ = picture.shape
    scale = _THUMBNAIL_SIDE / math.sqrt(height * width)
    size = max(4, round(width * scale)), max(4, round(height * scale))
    grey = np.atleast_3d(cv2.resize(picture, size, interpolation=cv2.INTER_AREA)).mean(2)
    shapes = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 6)
    return shapes / max(float(np.linalg.norm(shapes)), 1e-6)


def _agreement(thumbnails: Sequence[np.ndarray]) -> float:
    """Returns the mean correlation between two different thumbnails."""
    count = len(thumbnails)
    return float(np.square(np.sum(thumbnails, 0)).sum() - np.square(thumbnails).sum()) / (count * (count - 1))


def _peak_offset(values: np.ndarray, place: int | np.intp) -> float:
    """Returns how far beside `place` a parabola through it and its neighbours has its top."""
    before, at, after = values.take([place - 1, place, place + 1], mode="wrap")
    return float(np.clip((after - before) / max(2 * (2 * at - before - after), 1e-9), -0.5, 0.5))
