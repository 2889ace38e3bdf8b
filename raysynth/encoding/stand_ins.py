"""A plausible common answer in place of each rare one, taken from a similar respondent."""

import numpy as np
import pandas as pd

from raysynth.encoding.encoder import UNKNOWN

MATCHED_VARIABLES = 6
COMPARED_PAIRS = 4_000


def find_donors(
    states: np.ndarray,
    variable: int,
    eligible: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each row that is UNKNOWN in `variable`, an eligible row that is like it.

    Rows are matched on the variables that this one tells most about, for as many of them as
    leave a donor. A rare occupation thus becomes another of the same industry and status.
    """
    takers, donors = np.flatnonzero(states[variable] == UNKNOWN), np.flatnonzero(eligible)
    rows = np.concatenate([takers, donors])
    cell = np.zeros(len(rows), dtype=np.int64)
    chosen = _draw_within(cell, len(takers), weights[donors], rng)
    for other in _best_predicted(states, variable, donors, rng):
        cell = pd.factorize(cell * (int(states[other].max()) + 2) + states[other, rows])[0]
        closer = _draw_within(cell, len(takers), weights[donors], rng)
        chosen = np.where(closer < 0, chosen, closer)
    return donors[chosen]


def _draw_within(
    cell: np.ndarray, takers: int, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each of the first `takers` rows, one of the other rows of its cell by weight, or -1."""
    order = np.argsort(cell[takers:], kind="stable")
    bounds = np.searchsorted(cell[takers:][order], [cell[:takers], cell[:takers] + 1])
    cumulative = np.append(0, np.cumsum(weights[order]))
    low, high = cumulative[bounds]
    drawn = np.searchsorted(cumulative, low + rng.random(takers) * (high - low), "right") - 1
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
