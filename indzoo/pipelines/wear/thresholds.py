"""The numbers that decide whether a tool's picture gets a figure, and how its land is measured."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class WearThresholds:
    """They are saved with the weights. The defaults were tuned on one end mill's pictures."""

    # The frame check. Its margins are wider than a line's, as ten pictures show less of what is usual.
    light_factor: float = 4.0
    """How many times darker than the darkest labelled picture one may be."""
    more_white: float = 0.3
    """How much more of a picture may be burnt out than of any labelled one."""
    more_dead: float = 0.1
    """The same for the share that is exactly flat."""
    least_spread: float = 1 / 255
    """A picture with less between its darkest and its brightest pixel is blank."""
    turned_correlation: float = 0.6
    """A tool is turned if, turned back, its thumbnail correlates this well with the labelled ones."""
    turned_gain: float = 0.3
    """Turning it back must also raise the correlation by this much."""

    # The land
    piece_confidence: float = 0.9
    """The probability that a piece must reach somewhere, unless `predict` is given a `threshold`."""
    least_piece: float = 0.03
    """The smallest piece, as a share of the smallest labelled land."""
    doubtful_logit: float = -1.0
    """Above this, a pixel might be worn."""
    sure_logit: float = 1.0
    """Above this, it surely is."""
    most_doubt: float = 0.5
    """The area that may be doubtful on a tool that is called unworn, as a share of the smallest labelled land."""

    # Its width
    slender: float = 3.0
    """The length over width from which a piece shows the edge's direction by itself."""
    curved: float = 4.0
    """The length over width from which it shows the edge's curve."""
    most_turn: float = math.radians(25)
    """An edge that turns by more radians, as round a nose radius, is measured in parts."""
    chip_pixels: float = 2.0
    """How deep a gap in the edge must be to count as a chip."""
    chip_share: float = 0.12
    """The same as a share of the land's width."""


DEFAULTS = WearThresholds()
