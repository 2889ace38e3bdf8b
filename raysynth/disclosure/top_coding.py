"""Top-coding and bottom-coding that hide the most extreme households and keep the weighted mean.

Values above a round cap are lowered to it. To make up for that, the next highest values are raised
to it. With a cap of 100, the values 130, 100, 90, 80, 70 become 100, 100, 100, 100, 70.
"""

from itertools import pairwise

import numpy as np

from raysynth.disclosure.outliers import outlier_limits
from raysynth.disclosure.policy import Policy, roundest_between

RAISED_SHARE, RAISED_ROWS = 0.05, 50  # the larger of these bounds the rows that are raised
# One row's excess over the cap is made up for only to this multiple of the hidden households'
# median excess. Otherwise the share of rows at the cap would give its value away.
MOST_EXCESS = 20
SEARCHED_GAPS = 20  # between neighbouring values, for a round cap that nobody holds


def top_and_bottom_code(
    values: np.ndarray,
    weights: np.ndarray,
    households: np.ndarray,
    frequent: np.ndarray,
    decimals: int,
    policy: Policy,
) -> np.ndarray:
    """Clip outliers, and then cap each tail whose last value is not among the `frequent` ones."""
    values = np.clip(values, *outlier_limits(values, weights, households, policy))
    values = top_code(values, weights, households, frequent, decimals, policy)
    if values.min() == values.max():
        return values
    return 0.0 - top_code(-values, weights, households, -frequent, decimals, policy)


def top_code(
    values: np.ndarray,
    weights: np.ndarray,
    households: np.ndarray,
    frequent: np.ndarray,
    decimals: int,
    policy: Policy,
) -> np.ndarray:
    """The values under a cap that at least `min_households` households reach."""
    if values.max() in frequent:
        return values
    order = np.argsort(-values, kind="stable")
    ranked, ranked_weights = values[order], weights[order]
    hidden = np.sort(np.unique(households[order], return_index=True)[1])[: policy.min_households]
    cap = _cap_below(np.unique(ranked[ranked <= ranked[hidden[-1]]])[::-1], frequent, decimals)
    excess = np.maximum(ranked - cap, 0)
    removed = ranked_weights @ np.minimum(excess, MOST_EXCESS * np.median(excess[hidden]))
    # Zeros and negative codes are answers of another kind, so they are never raised.
    below = np.flatnonzero((ranked < cap) & (np.sign(ranked) == np.sign(cap)))
    below = below[: min(len(below) // 2, max(RAISED_ROWS, int(RAISED_SHARE * len(below))))]
    added = np.cumsum(np.append(0, ranked_weights[below] * (cap - ranked[below])))
    capped = np.minimum(values, cap)
    capped[order[below[: np.abs(added - removed).argmin()]]] = cap
    return capped


def _cap_below(descending: np.ndarray, frequent: np.ndarray, decimals: int) -> float:
    """The highest number from the first one down that is either frequent or held by nobody."""
    descending = np.append(descending, descending[-1] - abs(descending[-1]) / 2)[:SEARCHED_GAPS]
    for value, below in pairwise(descending):
        if value in frequent:
            return float(value)
        # The upper fifth of a gap is tried first, so that a wide gap costs little of the range.
        for low in (below + 0.8 * (value - below), below):
            cap = round(roundest_between(low, value), decimals)
            if below < cap < value:
                return cap
    # Somebody holds every number nearby, so the roundest of them points at nobody in particular.
    low, high = descending[-1], descending[0]
    return round(roundest_between(low, high), decimals) if low < high else float(high)
