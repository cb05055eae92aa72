"""The constants that decide the sheet's verdicts. They are saved with the weights."""

from dataclasses import dataclass, field

from indzoo.pipelines.quality import QualityMargins


@dataclass(frozen=True)
class SheetThresholds:
    confidence: float = 0.8
    """The probability that a class needs for the verdict "defect", unless `predict` is given a `threshold`."""
    quality: QualityMargins = field(default_factory=QualityMargins)

    # A line. Deviations are in the good parts' standard deviations.
    plain_deviation: float = 2.0
    """A region is shown beside the worst one, and its class is believed, from this deviation."""
    gross_deviation: float = 6.0
    """From this deviation of the frame's thumbnail, the reason is the part's shape."""
    outline_depth: float = 1.5
    """A defect that is nowhere sure is outlined this many logits under its peak."""
    made_up_odds: float = 0.75
    """A region that is this much more like a made-up flaw than like any class is unfamiliar."""

    # A classifier, on a frame of many windows.
    strangeness_leeway: float = 0.015
    """Among n windows of good sheet, a few lie past the limit of strangeness by chance: by this times log(n)."""
    windows_on_one_defect: int = 9
    widespread_share: float = 0.2
    """Doubt in more windows than one defect covers, and than this share of all, sends the frame to review."""
    unfamiliar_on_sheet: tuple[float, float] = (0.4, 0.05)
    """The shares of windows, anywhere and away from defects, that may be unfamiliar before no defect is believed."""
    unfamiliar_on_clutter: tuple[float, float] = (0.1, 0.015)
    """The same where the whole frame looks like something else."""
