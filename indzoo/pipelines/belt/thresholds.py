"""The numbers that decide a tyre's verdict."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BeltThresholds:
    """They are saved with the weights. The defaults were tuned on simulated tyres, and three scans from one scanner.

    Lengths and pitches are in pixels.
    """

    # Defects
    defect_score: float = 0.8
    """The score that a defect needs, unless `predict` is given a `threshold`."""
    review_share: float = 0.75
    """A finding with this share of that score goes to review."""
    rescore_share: float = 0.6
    """A finding with this share is scored again, which may raise it."""
    outline_level: float = 0.3
    """A defect reaches as far as its probability stays above this."""
    same_place: int = 8
    """A finding explains a doubt that lies this close."""

    # Irregular cords
    irregular_spreads: tuple[float, float] = (4.0, 9.0)
    """The departures from a column's usual density, in spreads, that score 0 and 1."""
    irregular_score: float = 0.4
    """The score from which a place goes to review."""
    least_spread: float = 0.005
    """No column's spread of density counts as less than this."""

    # Cords that are missing or too fine
    cord_darkness: float = 0.1
    """The mean darkness from which a layer has cords. They give 0.2 to 0.5."""
    narrowest_ply: int = 32
    """A narrower run of columns with cords is no ply."""
    beside_belt: int = 24
    """So many columns beside a belt must show carcass, or else the belt is cut short."""
    finest_carcass: float = 3.8
    """The finest carcass pitch that the networks resolve."""
    finest_belt: float = 2.7
    """The finest belt pitch that they resolve."""
    finest_without_belts: float = 6.0
    """Under a finer carcass, a belt that was not found may be unresolved: its pitch can be half the carcass's."""
    beat_factor: float = 2.5
    """Belts that are this many times coarser in the scan than in the layers show only their beats."""
    faint_contrast: float = 0.4
    """A column with less than this share of its usual contrast has lost its cords."""
    lost_columns: float = 0.5
    """A band of rows is dead if more than this share of the carcass's columns have."""
    dead_contrast: float = 0.04
    """A patch with at most this share of the belt's usual contrast is dead."""

    # Finding the carcass in the spectra of patches
    live_power: float = 0.02
    """A patch with less than this share of the busier patches' power shows no cords."""
    carcass_slope: float = 14
    """The most that carcass cords lean from the rows, in degrees."""
    prominence: float = 12
    """How many times the power at other pitches a row of cords has."""
    carcass_share: float = 0.25
    """The share of a tyre's live patches that show the carcass, at about one pitch."""
    pitch_spread: float = 0.2
    """The share by which their pitches may differ."""
    least_pitches: tuple[float, float] = (5.8, 2.8)
    """The pitches of carcass and belts that shrinking a fine scan must leave."""

    # Telling a negative, and a scan on its side
    belt_power: float = 0.25
    """The share of a patch's power that is oblique, from which it shows a belt."""
    faint_belt_power: float = 0.08
    """The same for dense belts, which show mostly their beats."""
    belt_peak: float = 0.004
    """The share of a patch's power in each of two crossing belts' peaks."""
    flattest_belt: float = 22
    """The least that belt cords lean from the rows, in degrees."""
    coarsest_belt: float = 3
    """The widest belt pitch, in carcass pitches."""
    skew_weight: float = 0.15
    """The weight of the grey levels' skew in the score for dark cords."""
    negative_below: float = -0.25
    """With a lower score for dark cords, the scan is a negative."""
    positive_above: float = 0.2
    """With a higher one, it is not. In between, it goes to review."""
    square_slope: float = 4
    """The degrees within which cords count as square to the tyre. With more, a steep belt passes for the carcass."""
    sideways_below: float = -0.3
    """With a lower score for running down, the scan is on its side."""
    upright_above: float = -0.1
    """With a higher one, it is not. In between, it goes to review."""


DEFAULTS = BeltThresholds()
