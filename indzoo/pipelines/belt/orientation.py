"""How a scan came: as a negative, on its side, or finer than the networks need. And the way to their terms and back."""

from dataclasses import dataclass

import cv2
import numpy as np

from indzoo.camera import Box, Frame
from indzoo.images import to_grey
from indzoo.pipelines.belt.spectra import frequencies, near_upright, power_of, spread_out, strongest
from indzoo.pipelines.belt.thresholds import DEFAULTS, BeltThresholds

_PATCH, _SMALLEST_PATCH = 128, 32
_PATCHES_EACH_WAY = 9
_FINE_SCAN = 2000  # from this shorter side on, cords may be so far apart that a patch must be twice as large
_FEWEST_CORDS = 4  # in a patch
# The bands of frequency on either side of a peak, as factors of its frequency.
_BESIDE = np.array([np.linspace(0.5, 0.85, 7), np.linspace(1.15, 1.7, 7)])


@dataclass(frozen=True)
class ScanOrientation:
    carcass_pitch: float | None = None
    """In the scan's pixels; None if there is no carcass, and so no tyre."""
    belt_pitch: float = np.inf
    """The pitch of the finer belts, if any are in view."""
    negative: bool = False
    is_clear: bool = True
    sideways: bool = False
    shrink: int = 1

    @property
    def is_upright(self) -> bool:
        return not self.negative and not self.sideways and self.shrink == 1

    def upright(self, frame: Frame) -> Frame:
        """Returns the scan with dark cords, running down, at a pitch that the networks know."""
        if self.is_upright:
            return Frame(frame.pixels, frame.white)
        pixels = to_grey(frame.pixels)
        pixels = pixels.astype(np.float32, copy=False) if pixels.dtype.kind == "f" else pixels
        if self.sideways:
            pixels = cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE)  # a mirror would swap the two belts
        if self.shrink > 1:
            below, beside = (-side % self.shrink for side in pixels.shape)
            pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
            pixels = cv2.resize(pixels, None, fx=1 / self.shrink, fy=1 / self.shrink, interpolation=cv2.INTER_AREA)
        return Frame(frame.white - pixels if self.negative else pixels, frame.white)

    def upright_box(self, frame: Frame, box: Box) -> Box:
        """Returns where a box of the whole image lies in the upright scan."""
        rows, columns = frame.part_of(box)
        x0, y0, x1, y1 = columns.start, rows.start, columns.stop, rows.stop
        if self.sideways:
            x0, y0, x1, y1 = frame.size[0] - y1, x0, frame.size[0] - y0, x1
        return x0 // self.shrink, y0 // self.shrink, -(-x1 // self.shrink), -(-y1 // self.shrink)

    def layer_in(self, frame: Frame, layer: np.ndarray) -> np.ndarray:
        """Returns a layer of the upright scan, turned and sized like the frame."""
        if self.shrink > 1:
            height, width = frame.size[::-1] if self.sideways else frame.size
            layer = cv2.resize(layer, None, fx=self.shrink, fy=self.shrink, interpolation=cv2.INTER_CUBIC)
            layer = layer[:height, :width].clip(0, 1)
        return np.rot90(layer) if self.sideways else layer

    def box_in(self, frame: Frame, box: Box) -> Box:
        """Returns where a box of the upright scan lies in the whole image."""
        height, width = frame.size[::-1] if self.sideways else frame.size
        x0, y0, x1, y1 = (min(edge * self.shrink, end) for edge, end in zip(box, (width, height) * 2, strict=True))
        if self.sideways:
            x0, y0, x1, y1 = y0, width - x1, y1, width - x0
        return frame.box_of((slice(y0, y1), slice(x0, x1)))


def find_orientation(frame: Frame, thresholds: BeltThresholds = DEFAULTS) -> ScanOrientation:
    """Reads the orientation from a grid of patches, so that it takes no longer for a whole tyre than for a piece."""
    side = 2 * _PATCH if min(frame.size) >= _FINE_SCAN else min(_PATCH, *frame.size)
    if side < _SMALLEST_PATCH:
        return ScanOrientation()
    tops, lefts = (spread_out(0, length, side, _PATCHES_EACH_WAY) for length in frame.size)
    grid = np.array([[frame.grey((slice(y, y + side), slice(x, x + side))) for x in lefts] for y in tops])
    patches = grid.reshape(-1, side, side)
    power = power_of(patches)
    totals = power.sum((1, 2))
    live = totals > max(thresholds.live_power * np.quantile(totals, 0.9), 1e-6)
    if not live.any():
        return ScanOrientation()
    patches, power = patches[live], power[live] / totals[live, None, None]

    uprightness = _uprightness(grid, power, thresholds)
    sideways = uprightness < thresholds.sideways_below
    if sideways:
        power = power.transpose(0, 2, 1)

    pitches = _carcass_pitches(power, thresholds)
    carcass_pitch = float(np.nanquantile(pitches, 0.5, method="lower")) if np.isfinite(pitches).any() else np.nan
    on_carcass = np.abs(pitches / carcass_pitch - 1) < thresholds.pitch_spread
    if on_carcass.mean() < thresholds.carcass_share:
        return ScanOrientation()

    oblique = _oblique_frequencies(side, thresholds)
    oblique_shares = (power * oblique).sum((1, 2))
    belted, faint = oblique_shares > thresholds.belt_power, oblique_shares > thresholds.faint_belt_power
    belt_pitch = np.inf
    if belted.any():
        belt_pitch = float(np.quantile(strongest(power[belted], oblique).pitch, 0.1))  # their beats are coarser

    positiveness = 1.0  # a scan that shows no belt is left as it is, and goes to review
    crossed = belted & _show_crossing_cords(power, carcass_pitch, thresholds)
    if crossed.any():
        positiveness = _positiveness(patches[crossed], carcass_pitch, thresholds)
    elif faint.any() and _positiveness(patches[faint], carcass_pitch, thresholds) < thresholds.positive_above:
        positiveness = 0  # a speck looks like a faint belt too, so this may raise a doubt but never invert the scan
    negative = positiveness < thresholds.negative_below

    polarity_is_clear = negative or positiveness > thresholds.positive_above
    direction_is_clear = sideways or uprightness > thresholds.upright_above
    least_carcass_pitch, least_belt_pitch = thresholds.least_pitches
    return ScanOrientation(
        carcass_pitch=carcass_pitch,
        belt_pitch=belt_pitch,
        negative=negative,
        is_clear=polarity_is_clear and direction_is_clear,
        sideways=sideways,
        shrink=max(1, int(min(carcass_pitch / least_carcass_pitch, belt_pitch / least_belt_pitch))),
    )


def _uprightness(grid: np.ndarray, power: np.ndarray, thresholds: BeltThresholds) -> float:
    """Scores above 0 if the tyre runs down: its carcass lies along the rows, and its brightness changes only across."""
    upright = near_upright(power.shape[1], thresholds.square_slope)
    total = power.sum(0)
    along_rows, along_columns = total[upright].sum(), total[upright.T].sum()
    change_across, change_down = grid.mean((0, 2)).std() + 1e-4, grid.mean((1, 3)).std() + 1e-4
    cords = (along_rows - along_columns) / (along_rows + along_columns + 1e-9)
    return float(cords + 0.3 * np.log(change_across / change_down).clip(-3.5, 3.5))


def _carcass_pitches(power: np.ndarray, thresholds: BeltThresholds) -> np.ndarray:
    """Returns each patch's carcass pitch, or NaN if it shows no cords along its rows."""
    side = power.shape[1]
    wedge = near_upright(side, thresholds.carcass_slope)
    peaks = strongest(power, wedge)
    by_pitch = (power * wedge).max(2)  # a photograph's edges have power at every pitch
    # A whole band on either side, as the belts' beats may lie at any one pitch.
    bins = (np.abs(peaks.down)[:, None, None] * side * _BESIDE).round().astype(int).clip(1, side // 2)
    others = np.quantile(by_pitch[np.arange(len(power))[:, None, None], bins], 0.35, axis=2).max(1)
    are_cords = (peaks.power > thresholds.prominence * others) & (peaks.pitch < side / _FEWEST_CORDS)
    return np.where(are_cords, peaks.pitch, np.nan)


def _oblique_frequencies(side: int, thresholds: BeltThresholds) -> np.ndarray:
    """Marks the frequencies of belts: off the carcass's, and off those of stripes that run along the tyre."""
    return ~near_upright(side, thresholds.carcass_slope) & (np.abs(frequencies(side)[0]) * side > 1)


def _show_crossing_cords(power: np.ndarray, carcass_pitch: float, thresholds: BeltThresholds) -> np.ndarray:
    """Whether each patch has a sharp peak leaning either way: steeper than a wavy carcass, and finer than lettering."""
    side = power.shape[1]
    down, across = frequencies(side)
    belts = _oblique_frequencies(side, thresholds) & ~near_upright(side, thresholds.flattest_belt)
    belts &= np.hypot(down, across) * carcass_pitch * thresholds.coarsest_belt > 1
    peaks = [(power * (belts & (lean * down * across > 0))).max((1, 2)) for lean in (1, -1)]
    return np.minimum(*peaks) > thresholds.belt_peak


def _positiveness(belted: np.ndarray, carcass_pitch: float, thresholds: BeltThresholds) -> float:
    """Scores above 0 if cords are dark, at any gamma.

    Where layers cross, each shows only in what the others let through, so detail lies in the bright places.
    And those places are few: holes in a mesh. That tells more under dense belts, but less at a flat gamma.
    """
    votes = []
    for patch in belted:
        fine = patch - cv2.blur(patch, (round(2 * carcass_pitch),) * 2)
        fine = (fine - fine.mean()) / (fine.std() + 1e-9)
        detail = cv2.Sobel(patch, -1, 1, 0, ksize=1) ** 2 + cv2.Sobel(patch, -1, 0, 1, ksize=1) ** 2
        skew = np.clip((fine * fine * fine).mean(), -1.5, 1.5)
        votes.append(float((fine * detail).mean() / (detail.std() + 1e-9) + thresholds.skew_weight * skew))
    return float(np.median(votes))
