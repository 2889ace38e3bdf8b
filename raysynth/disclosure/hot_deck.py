"""Hot-deck replacement: a rare answer is replaced by that of a similar respondent, the donor."""

import numpy as np
import pandas as pd

MATCHED_VARIABLES = 6
COMPARED_PAIRS = 4_000  # of rows, to choose the variables on which to match


def hot_deck(
    states: np.ndarray,
    variable: int,
    rare: np.ndarray,
    eligible: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A donor's answer for each `rare` row. `states` is variables by rows.

    Donors are `eligible` rows. They are matched on the variables that this one predicts best, for
    as many of them as leave a donor. A rare occupation thus becomes another of the same industry.
    """
    recipients, donors = np.flatnonzero(rare), np.flatnonzero(eligible)
    rows = np.concatenate([recipients, donors])
    cell = np.zeros(len(rows), dtype=np.int64)
    chosen = _draw_within(cell, len(recipients), weights[donors], rng)
    for other in _best_predicted(states, variable, donors, rng):
        cell = pd.factorize(cell * (int(states[other].max()) + 2) + states[other, rows])[0]
        closer = _draw_within(cell, len(recipients), weights[donors], rng)
        chosen = np.where(closer < 0, chosen, closer)
    return states[variable, donors[chosen]]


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
) -> np.ndarray:
    """Other variables, by how much more often two rows agree on them if they agree on this one."""
    shuffled = rng.permutation(rows)
    ordered = shuffled[np.argsort(states[variable, shuffled], kind="stable")]
    pairs = rng.integers(len(rows), size=COMPARED_PAIRS)
    alike = (states[:, ordered[pairs]] == states[:, ordered[pairs - 1]]).mean(axis=1)
    chance = (states[:, shuffled[pairs]] == states[:, shuffled[pairs - 1]]).mean(axis=1)
    gain = (alike - chance) / (1.01 - chance)
    gain[variable] = -np.inf
    return np.argsort(-gain)[: min(MATCHED_VARIABLES, len(gain) - 1)]
