"""Cords as peaks in the spectra of square patches. Frequencies are in cycles a pixel, as (down, across)."""

from typing import NamedTuple

import cv2
import numpy as np

_WIDEST_PITCH = 1 / 3  # of a patch's side; anything slower is tread or shading
_SMOOTHING = 0.6  # in pitches: enough to drop the cords' harmonics, and little enough to follow a shoulder's curve
_FAINT = 0.1  # of the cords' mean power


class Peaks(NamedTuple):
    """The highest peak of each patch."""

    down: np.ndarray
    across: np.ndarray
    power: np.ndarray

    @property
    def pitch(self) -> np.ndarray:
        return 1 / np.hypot(self.down, self.across)


def spread_out(first: int, last: int, side: int, most: int) -> np.ndarray:
    """Returns the starts of up to `most` patches of `side`, evenly between `first` and `last`."""
    count = min(most, max(1, round((last - first) / side * 1.5)))
    return np.unique(np.linspace(first, last - side, count).round().astype(int))


def frequencies(side: int) -> tuple[np.ndarray, np.ndarray]:
    return np.fft.fftfreq(side)[:, None], np.fft.fftfreq(side)[None]


def power_of(patches: np.ndarray) -> np.ndarray:
    """Returns the N x side x side power spectra, with nothing where no cord could be."""
    side = patches.shape[1]
    window = np.outer(np.hanning(side), np.hanning(side)).astype(np.float32)
    power = np.empty(patches.shape, np.float32)
    for patch, spectrum in zip(patches, power, strict=True):
        transform = cv2.dft((patch - patch.mean()) * window, flags=cv2.DFT_COMPLEX_OUTPUT)
        spectrum[:] = transform[..., 0] ** 2 + transform[..., 1] ** 2
    power[:, np.hypot(*frequencies(side)) * side * _WIDEST_PITCH < 1] = 0
    return power


def near_upright(side: int, degrees: float) -> np.ndarray:
    """Marks the frequencies of cords that lie within this angle of the rows."""
    down, across = frequencies(side)
    return np.abs(across) <= np.abs(down) * np.tan(np.radians(degrees))


def strongest(power: np.ndarray, among: np.ndarray | bool = True) -> Peaks:
    """Returns each patch's highest peak, placed between the bins by a parabola through the logarithms."""
    count, side, _ = power.shape
    patches = np.arange(count)
    rows, columns = np.divmod((power * among).reshape(count, -1).argmax(1), side)

    def frequency(place: np.ndarray, step_down: int, step_across: int) -> np.ndarray:
        before, at, after = (
            np.log(power[patches, (rows + n * step_down) % side, (columns + n * step_across) % side] + 1e-12)
            for n in (-1, 0, 1)
        )
        offset = ((after - before) / np.maximum(2 * (2 * at - before - after), 1e-6)).clip(-0.5, 0.5)
        return np.fft.fftfreq(side)[place] + offset / side

    down, across = frequency(rows, 1, 0), frequency(columns, 0, 1)
    blank = (down == 0) & (across == 0)
    return Peaks(np.where(blank, 1 / side, down), across, power[patches, rows, columns])


def count_cords(patch: np.ndarray, near: tuple[float, float]) -> tuple[float, float]:
    """Returns the mean pitch and angle of cords that curve and crowd. A peak gives those of their straightest part.

    With a wave of a frequency `near` theirs taken out, what is left of their phase turns slowly, and is summed.
    The angle is in degrees from the vertical, below 90 for cords like /.
    """
    pitch = 1 / np.hypot(*near)
    down, across = (
        np.exp(-2j * np.pi * frequency * np.arange(side)).astype(np.complex64)
        for frequency, side in zip(near, patch.shape, strict=True)
    )
    planes = ((patch - patch.mean()) * down[:, None] * across).view(np.float32).reshape(*patch.shape, 2)
    cell = max(1, int(pitch / 2))
    cells = cv2.resize(planes, None, fx=1 / cell, fy=1 / cell, interpolation=cv2.INTER_AREA)
    slow = cv2.GaussianBlur(cells, (0, 0), _SMOOTHING * pitch / cell, borderType=cv2.BORDER_CONSTANT)
    waves = slow.view(np.complex64)[..., 0]
    steps = waves[1:] * waves[:-1].conj(), waves[:, 1:] * waves[:, :-1].conj()
    frequency = np.add(near, [_mean_turn(step) / cell for step in steps])
    return float(1 / np.hypot(*frequency)), float(np.degrees(np.arctan2(*frequency)) % 180)


def _mean_turn(steps: np.ndarray) -> float:
    """Returns the mean step of phase in cycles. Other cords have no say, and the cut ones at the ends have little."""
    weights = np.minimum(np.abs(steps), _FAINT * np.abs(steps).mean()) + 1e-20
    return float(np.average(np.angle(steps), weights=weights * np.hanning(len(steps) + 2)[1:-1, None])) / (2 * np.pi)
