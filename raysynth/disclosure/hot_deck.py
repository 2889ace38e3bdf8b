"""Hot-deck replacement: a rare answer is replaced by that of a similar respondent, the donor."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

MATCHED_VARIABLES = 6
COMPARED_PAIRS = 1_500  # of rows, to choose the variables on which to match
FIXED = 0.9  # of the pairs that agree on a variable beyond chance, for another to fix it
NESTED_LABELS = 20  # a classification has at least so many


def hot_deck(
    states: np.ndarray,
    variable: int,
    rare: np.ndarray,
    eligible: np.ndarray,
    branches: Sequence[np.ndarray],
    weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A donor's answer for each `rare` row. `states` is variables by rows.

    Donors are `eligible` rows. They are matched on as many of these as leave a donor: the variables
    that this one fixes, its `branches` if it is a nested code, and the others that it predicts
    best. A rare occupation thus becomes a sibling, of the same industry. Siblings are equally
    likely, as a rare code is more like an uncommon one than like the largest.
    """
    recipients, donors = np.flatnonzero(rare), np.flatnonzero(eligible)
    rows, given = np.concatenate([recipients, donors]), states[variable, donors]
    chances = weights[donors] / (np.bincount(given)[given] if branches else 1)
    others, gains = _best_predicted(states, variable, donors, rng)
    keys = [*states[others[gains >= FIXED]], *branches, *states[others[gains < FIXED]]]
    cell = np.zeros(len(rows), dtype=np.int64)
    chosen = _draw_within(cell, len(recipients), chances, rng)
    for key in keys:
        cell = pd.factorize(cell * (int(key.max()) + 2) + key[rows])[0]
        closer = _draw_within(cell, len(recipients), chances, rng)
        chosen = np.where(closer < 0, chosen, closer)
    return given[chosen]


def branches_of(labels: Sequence[str], codes: np.ndarray) -> list[np.ndarray]:
    """Each row's first character, first two, and so on; none unless labels look like such codes.

    Shorter codes of digits alone have lost their leading zeros, as 110 for 0110.
    """
    coded = [label for label in labels if re.fullmatch(r"[A-Z]{0,2}\d[\d.A-Z]*", label)]
    if len(coded) < max(NESTED_LABELS, 0.9 * len(labels)):
        return []
    width = Counter(map(len, coded)).most_common(1)[0][0]
    padded = pd.Series([one.zfill(width) if one.isdecimal() else one for one in labels])
    return [pd.factorize(padded.str[:length])[0][codes] for length in range(1, width)]


def _draw_within(
    cell: np.ndarray, count: int, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each of the first `count` rows, one of the later rows of its cell by weight, or -1."""
    order = np.argsort(cell[count:], kind="stable")
    bounds = np.searchsorted(cell[count:][order], [cell[:count], cell[:count] + 1])
    cumulative = np.append(0, np.cumsum(weights[order]))
    low, high = cumulative[bounds]
    drawn = np.searchsorted(cumulative, low + rng.random(count) * (high - low), "right") - 1
    return np.where(bounds[0] < bounds[1], order[np.minimum(drawn, len(order) - 1)], -1)


def _best_predicted(
    states: np.ndarray, variable: int, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Other variables, and how much more often two rows agree on them if they agree on this one."""
    shuffled = rng.permutation(rows)
    ordered = shuffled[np.argsort(states[variable, shuffled], kind="stable")]
    pairs = rng.permutation(len(rows))[:COMPARED_PAIRS]
    alike, chance = (
        (states.take(order[pairs], axis=1) == states.take(order[pairs - 1], axis=1)).mean(axis=1)
        for order in (ordered, shuffled)
    )
    gain = (alike - chance) / (1.01 - chance)
    gain[variable] = -np.inf
    best = np.argsort(-gain)[: min(MATCHED_VARIABLES, len(gain) - 1)]
    return best, gain[best]
