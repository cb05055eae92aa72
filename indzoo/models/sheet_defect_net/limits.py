"""Setting a line's pass limit from the scores of images that were not learnt from, and saying what to expect of it."""

import numpy as np
from scipy.stats import binomtest

from indzoo.errors import counted
from indzoo.metrics.verdicts import auroc
from indzoo.pipelines.sheet.line import Limits, score_of

FALSE_REJECTS = 0.05  # the share of good parts that a limit from them alone does not pass
ESCAPES = 0.05
_NOVEL_REJECTS = 0.015  # the further share that is stopped for marks of no known class
# Later defects are often fainter than the first few, so the limit stays down among the worst good parts: at this
# share of them. Only a gap of many logits between good and defective parts moves it up, by a part of the excess.
_CAUTIOUS_REJECTS, _WIDE_GAP, _INTO_THE_GAP = 0.075, 8.0, 0.3
_LEAST_SPREAD, _LEAST_SURE = 0.3, 1.0  # logits
_TOO_MANY_REJECTS = 0.2
_FEW_GOOD, _FEW_DEFECTS = 20, 10


def exceeded_by(peaks: np.ndarray, share: float) -> float:
    """The level that this share of new peaks will lie above.

    A new peak exceeds the k-th highest of n with a chance of k / (n + 1). Past the highest, the tail is taken to fall
    off exponentially, as that of a maximum over many spots does.
    """
    falling, rank = np.sort(peaks)[::-1], share * (len(peaks) + 1)
    if rank >= 1:
        return float(np.interp(rank, np.arange(1, len(peaks) + 1), falling))
    upper = falling[: len(falling) // 3 + 2]
    spread = max(_LEAST_SPREAD, float(upper.mean() - upper[-1]))
    return float(falling[0] - spread * np.log(rank))


def set_limits(good: np.ndarray, defective: np.ndarray, clean: np.ndarray) -> Limits:
    """From N x 2 peaks of the KNOWN and ANY maps: of good parts, of defective ones, and of all that is marked clean."""
    if not len(defective):
        passing = exceeded_by(good[:, 0], FALSE_REJECTS)
        return Limits(passing, passing, passing, _WIDE_GAP)
    safe = float(np.quantile(defective[:, 0], ESCAPES)) - 1e-3
    if len(good):
        cautious, sure = (exceeded_by(good[:, 0], share) for share in (_CAUTIOUS_REJECTS, FALSE_REJECTS))
        passing = min(safe, cautious + _INTO_THE_GAP * max(0, safe - cautious - _WIDE_GAP))
        return Limits(passing, exceeded_by(good[:, 1], _NOVEL_REJECTS), max(passing, sure), safe - passing)
    # What lies round the marked defects stands in for good parts, but often holds faint ones that nobody marked.
    sure = max(_LEAST_SURE, float(np.median(clean[:, 0])))
    return Limits(min(safe, sure), exceeded_by(clean[:, 1], _NOVEL_REJECTS), sure)


def _share(count: int, total: int) -> str:
    low, high = binomtest(count, total).proportion_ci(0.9)
    return f"{count} of {total} ({count / total:.0%}; with 90% confidence {low:.0%} to {high:.0%})"


def what_to_expect(limits: Limits, good: np.ndarray, defective: np.ndarray) -> str:
    good, defective = (
        np.array([max(known, limits.as_known(novel)) if len(defective) else known for known, novel in peaks])
        for peaks in (good, defective)
    )
    lines = [f"Pass limit: {score_of(limits.passing):.3f}. On images that the scoring head did not learn from:"]
    escapes, rejects = int((defective <= limits.passing).sum()), int((good > limits.passing).sum())
    if len(defective):
        lines.append(f"  defective parts that pass (escapes): {_share(escapes, len(defective))}")
    else:
        lines.append("  escapes: unknown, as there are no defective parts yet. Add the first ones as they turn up.")
    if len(good):
        lines.append(f"  good parts not passed (false rejects): {_share(rejects, len(good))}")
    else:
        lines.append("  false rejects: unknown, as there are no good parts. Add a folder named good.")
    if len(good) and len(defective) and rejects > _TOO_MANY_REJECTS * len(good):
        lines.append(
            f"Good and defective parts can't be separated well (AUROC {auroc(good, defective):.2f}), so the limit "
            "stops many good parts to hold the defects. It would help to outline the defects, "
            "to add more of the faint ones, to check the labels, or to light the defects better."
        )
    else:
        for count, enough, part in (
            (len(good), _FEW_GOOD, "good part"),
            (len(defective), _FEW_DEFECTS, "defective part"),
        ):
            if 0 < count < enough:
                lines.append(f"The limit rests on only {counted(count, part)}. {enough} would make it firmer.")
    return "\n".join(lines)
