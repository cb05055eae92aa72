"""Setting a line's scale and pass limit from images that were not learnt from, and saying what to expect of them."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import binomtest

from indzoo.errors import counted
from indzoo.metrics.verdicts import auroc
from indzoo.pipelines.sheet.evidence import AREA, DEFECT, FLAW, LAYOUT, PATCH, EvidenceScale

_WEIGHTS = {FLAW: 1.0, DEFECT: 1.0, PATCH: 0.8, AREA: 0.4, LAYOUT: 0.1}  # before any defect is known
_PRIOR_AUROC, _PRIOR_DEFECTS = 0.75, 2  # a few defects say little of which kind of evidence is best
_FALSE_REJECTS = 0.05  # the share of good parts that a limit from them alone stops
_CAUTIOUS_REJECTS = 0.1  # the same once there are defects, as later ones are often fainter than the first few
_LEAST_REJECTS, _MOST_REJECTS = 0.02, 0.4
_ESCAPE_COST = 2  # false rejects that one escape is as bad as
_INTO_THE_GAP = 0.2  # of the way up to the next defect, where none lies among the good parts
_LEAST_LOGIT_SPREAD, _LEAST_DISTANCE_SPREAD = 0.3, 0.03  # the latter as a share of the mean
_HIGHEST_LIMIT = 0.99
_LEAST_TAIL = 0.02  # of scores
_OVERLAP = 0.2  # a share of false rejects, or of escapes
_FEW_GOOD, _FEW_DEFECTS = 20, 10
_MOST_NAMED = 5


def fit_scale(good: Sequence[Mapping[str, float]], defective: Sequence[Mapping[str, float]]) -> EvidenceScale:
    """Returns the scale on which good parts have a mean of 0 and a spread of 1 in each kind of evidence.

    A kind counts for more the better it tells the known defects from good parts. So labels that the decoders can't
    learn from leave the verdict to the memory.
    """
    means, spreads, weights = {}, {}, {}
    for name in good[0]:
        values = np.array([part[name] for part in good])
        least = _LEAST_LOGIT_SPREAD if name in (FLAW, DEFECT) else _LEAST_DISTANCE_SPREAD * values.mean() + 1e-3
        means[name], spreads[name] = float(values.mean()), float(max(values.std(), least))
        wins = len(defective) * auroc(values, np.array([part[name] for part in defective])) if defective else 0
        separation = (wins + _PRIOR_AUROC * _PRIOR_DEFECTS) / (len(defective) + _PRIOR_DEFECTS)
        weights[name] = _WEIGHTS[name] * (separation / (1 - separation)) ** 2
    total = sum(weights.values())
    return EvidenceScale(means, spreads, {name: weight / total for name, weight in weights.items()})


def choose_limit(good: Sequence[float], defective: Sequence[float]) -> float:
    """Returns the pass limit, from held-out scores. It drops to hold faint defects, but never for one image alone."""
    good_scores, defects = np.array(good), np.sort(defective)[1:]
    if not len(defects):
        return min(exceeded_by(good_scores, _FALSE_REJECTS), _HIGHEST_LIMIT)
    lowest, cautious, highest = (
        exceeded_by(good_scores, share) for share in (_MOST_REJECTS, _CAUTIOUS_REJECTS, _LEAST_REJECTS)
    )
    next_defect = min(defects[defects > cautious], default=cautious)
    candidates = [min(highest, cautious + _INTO_THE_GAP * (next_defect - cautious))]
    candidates += [score - 1e-4 for score in defects if lowest < score <= cautious]
    if np.median(defects) <= cautious:  # most defects look like good parts, so holding one more proves nothing
        candidates = [lowest]
    costs = [np.mean(good_scores > limit) + _ESCAPE_COST * np.mean(defects <= limit) for limit in candidates]
    return float(np.clip(candidates[np.argmin(costs)], 1 - _HIGHEST_LIMIT, _HIGHEST_LIMIT))


def exceeded_by(scores: np.ndarray, share: float) -> float:
    """Returns the level that this share of new scores will lie above.

    A new score exceeds the k-th highest of n with a chance of k / (n + 1). Past the highest, the tail is taken to fall
    off exponentially, as that of a maximum over many spots does.
    """
    falling, rank = np.sort(scores)[::-1], share * (len(scores) + 1)
    if rank >= 1:
        return float(np.interp(rank, np.arange(1, len(scores) + 1), falling))
    upper = falling[: len(falling) // 3 + 2]
    spread = max(_LEAST_TAIL, float(upper.mean() - upper[-1]))
    return float(falling[0] - spread * np.log(rank))


def what_to_expect(limit: float, good: Mapping[str, float], defective: Mapping[str, float]) -> str:
    """Returns what the limit will do, in words, from the scores of the training images by name."""
    lines = [f"Pass limit: {limit:.3f}. With each image scored as if it were new:"]
    escapes = sorted((name for name, score in defective.items() if score <= limit), key=defective.__getitem__)
    rejects = sum(score > limit for score in good.values())
    if defective:
        lines.append(f"  defective parts that pass (escapes): {_share(len(escapes), len(defective))}")
    else:
        lines.append("  escapes: unknown, as there are no defective parts yet. Add the first ones as they turn up.")
    if good:
        lines.append(f"  good parts not passed (false rejects): {_share(rejects, len(good))}")
    else:
        lines.append("  false rejects: unknown, as there are no good parts. Add a folder named good.")
    if escapes:
        lines.append("These look like good parts. Check them: they are mislabelled, or their defects are too faint.")
        lines += [f"  {name}" for name in escapes[:_MOST_NAMED]]
    overlaps = rejects > _OVERLAP * len(good) or len(escapes) > max(1, _OVERLAP * len(defective))
    if good and defective and overlaps:
        separation = auroc(np.array([*good.values()]), np.array([*defective.values()]))
        lines.append(
            f"Good and defective parts overlap (AUROC {separation:.2f}), so no limit both passes the one and stops "
            "the other. It would help to outline the defects, to add more of the faint ones, or to light them better."
        )
    for count, enough, part in (len(good), _FEW_GOOD, "good part"), (len(defective), _FEW_DEFECTS, "defective part"):
        if 0 < count < enough:
            lines.append(f"The limit rests on only {counted(count, part)}. {enough} would make it firmer.")
    return "\n".join(lines)


def _share(count: int, total: int) -> str:
    low, high = binomtest(count, total).proportion_ci(0.9)
    return f"{count} of {total} ({count / total:.0%}; with 90% confidence {low:.0%} to {high:.0%})"
