"""Caps that hide the most extreme households and keep the weighted mean."""

from itertools import pairwise

import numpy as np

from raysynth.encoding.rounding import roundest_between

POOLED_SHARE = 0.05  # at most this share of a column's amounts, or POOLED_ROWS, joins a cap
POOLED_ROWS = 50
MOST_AMENDS = 20  # for one row, as a multiple of the hidden households' median excess
SEARCHED_GAPS = 20


def cap_top(
    values: np.ndarray,
    weights: np.ndarray,
    households: np.ndarray,
    common: np.ndarray,
    decimals: int,
    threshold: int,
) -> np.ndarray:
    """The values, with none above a cap that stops short of the `threshold` highest households.

    What the cap takes off is given back by raising the next highest values to it. A household
    far beyond the other hidden ones gets only part of that, or the mean would give it away.
    """
    if values.max() in common:
        return values
    order = np.argsort(-values, kind="stable")
    ranked, ranked_weights = values[order], weights[order]
    firsts = np.sort(np.unique(households[order], return_index=True)[1])
    last_hidden = ranked[firsts[min(threshold, len(firsts)) - 1]]
    cap = _cap_below(np.unique(ranked[ranked <= last_hidden])[::-1], common, decimals)

    beyond = np.maximum(ranked - cap, 0)
    typical = np.median(beyond[firsts[:threshold]])
    amends = ranked_weights @ np.minimum(beyond, MOST_AMENDS * typical)
    # Zeros and negative codes are answers of another kind, so they are never raised.
    alike = np.flatnonzero((ranked < cap) & (np.sign(ranked) == np.sign(cap)))
    alike = alike[: min(len(alike) // 2, max(POOLED_ROWS, int(POOLED_SHARE * len(alike))))]
    raised = np.cumsum(np.append(0, ranked_weights[alike] * (cap - ranked[alike])))

    capped = np.minimum(values, cap)
    capped[order[alike[: np.abs(raised - amends).argmin()]]] = cap
    return capped


def _cap_below(descending: np.ndarray, common: np.ndarray, decimals: int) -> float:
    """The highest value from the first one down that is either common or held by nobody."""
    descending = np.append(descending, descending[-1] - abs(descending[-1]) / 2)[:SEARCHED_GAPS]
    for value, below in pairwise(descending):
        if value in common:
            return float(value)
        # Near the upper end, so that a wide gap costs little of the range.
        for low in (below + 0.8 * (value - below), below):
            cap = round(roundest_between(low, value), decimals)
            if below < cap < value:
                return cap
    # Every number nearby is taken, so the roundest of them tells of nobody in particular.
    low, high = descending[-1], descending[0]
    return round(roundest_between(low, high), decimals) if low < high else float(high)
