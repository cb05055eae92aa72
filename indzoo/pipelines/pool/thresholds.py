"""The numbers that decide whether a pool gets an outline."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoolThresholds:
    """They are saved with the weights. The defaults were tuned on 66 model-labelled frames from five cameras."""

    confidence: float = 0.6
    """The confidence that an outline needs, unless `predict` is given a `threshold`."""
    ridge_confidence: float = 0.9
    """The same for the paper's network, whose class-balanced edge map is bright even on faint edges."""
    no_pool_confidence: float = 0.1
    """With less, no pool was found at all."""
    least_area: float = 9
    """The smallest pool, in pixels."""

    # Windows. A zoom is a window's side over the pool's extent.
    close_zoom: float = 1.6
    """The zoom of a close look."""
    refiner_zoom: float = 1.45
    """The zoom of the refiner's look."""
    framed_zooms: tuple[float, float] = (1.25, 2.1)
    """Between these zooms, a pool is framed well enough."""
    wide_zoom: float = 4.0
    """The zoom of the wide look, which must confirm the close one."""
    most_aspect: float = 1.6
    """The most that a window's long side may be, over its short one."""
    least_window: int = 32
    """The shortest side of a window, in pixels."""
    most_close_looks: int = 3
    """How often a search closes in."""
    large_frame: float = 4
    """In a frame of more than this many times the network's size, a first look that finds nothing is repeated."""

    # Caps on the confidence. Between each pair of values, the cap goes from one end to the other.
    wide_iou: tuple[float, float] = (0.3, 0.6)
    """The IoU of the close outline and the wide one."""
    wide_confidence: tuple[float, float] = (0.0, 0.4)
    """The wide look's confidence."""
    raggedness: tuple[float, float] = (1.1, 1.35)
    """The outline's length over that of its convex hull."""
    ridge_width: float = 0.05
    """The width of the paper's thick edges, as a share of the window."""
    ridge_share: float = 0.45
    """The share of the strong edges that the paper's outline must hold for full confidence."""

    # The refiner
    refiner_iou: float = 0.92
    """The IoU with the first outline from which the refiner's is taken."""
    crisper_refiner_iou: float = 0.6
    """The same, if the refiner's is clearly the crisper one."""
    least_crispness: float = 0.87
    """The crispness that it needs for that."""
    crispness_gain: float = 0.04
    """How much crisper than the first it must be."""

    # Video
    tracking_iou: float = 0.85
    """The IoU with the last frame's outline from which one look is enough."""
    most_tracked_frames: int = 50
    """After so many, the whole frame is searched again."""
