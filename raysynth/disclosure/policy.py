"""The two rules of a statistical office's output check. A cell is any set of rows.

Frequency rule: a cell of fewer than `min_households` households is rare, and counts as empty.
Dominance rule: no household may contribute more to a sum than all the others together.

Both count households, as five members of one family share one income. Without a household key,
each respondent is a household.
"""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

MIN_HOUSEHOLDS = 5
Count = TypeVar("Count", int, np.ndarray)


def count_households(cells: np.ndarray, households: np.ndarray, size: int) -> np.ndarray:
    """How many distinct households lie in each of the cells 0 to size - 1."""
    pairs = np.sort(households.astype(np.int64) * size + cells)
    first = np.ones(len(pairs), dtype=bool)
    first[1:] = pairs[1:] != pairs[:-1]
    return np.bincount(pairs[first] % size, minlength=size)


def roundest_between(low: float, high: float) -> float:
    """The number with the fewest digits strictly between two others: 1,500 for 1,432 and 1,561."""
    middle = (low + high) / 2
    coarsest = -math.ceil(math.log10(max(abs(low), abs(high))))
    for decimals in range(coarsest, coarsest + 17):
        if low < (candidate := round(middle, decimals)) < high:
            return float(candidate)
    return float(middle)


@dataclass(frozen=True)
class Policy:
    min_households: int = MIN_HOUSEHOLDS

    def censored(self, households: Count) -> Count:
        """Counts of households, with 0 in place of each that is rare."""
        return households * (households >= self.min_households)

    def is_frequent(self, households: np.ndarray) -> bool:
        """Whether the rows with these household numbers pass the frequency rule."""
        return len(np.unique(households)) >= self.min_households

    def frequent_cells(self, cells: np.ndarray, households: np.ndarray, size: int) -> np.ndarray:
        """Flags the cells 0 to size - 1 that pass the frequency rule."""
        return count_households(cells, households, size) >= self.min_households

    def is_safe(self, households: np.ndarray, contributions: np.ndarray) -> bool:
        """Whether the sum of these rows' contributions passes both rules."""
        return bool(
            self.safe_cells(np.zeros(len(households), int), households, contributions, 1)[0]
        )

    def safe_cells(
        self, cells: np.ndarray, households: np.ndarray, contributions: np.ndarray, size: int
    ) -> np.ndarray:
        """Flags the cells whose sums pass both rules."""
        return self.passes(*_summarise(cells, households, np.abs(contributions), size))

    def passes(self, holders: np.ndarray, totals: np.ndarray, largest: np.ndarray) -> np.ndarray:
        """Both rules, from each cell's households, its total, and its largest household's part."""
        return (holders >= self.min_households) & (2 * largest <= totals)

    def cell_shares(
        self, cells: np.ndarray, households: np.ndarray, weights: np.ndarray, size: int
    ) -> np.ndarray:
        """Weighted shares, in which a dominant household counts as much as the rest of its cell.

        For example, a cell with the weights 1, 1, 1, 1 and 50 counts 8.
        """
        holders, totals, largest = _summarise(cells, households, weights, size)
        totals = np.where(holders > 1, np.minimum(totals, 2 * (totals - largest)), totals)
        return totals / totals.sum()

    def shown_share(self, rows: np.ndarray, households: np.ndarray, weights: np.ndarray) -> float:
        """The weighted share of the flagged rows, rounded up to 0.1%; 0 if they are rare."""
        if not self.is_frequent(households[rows]):
            return 0.0
        return math.ceil(999.999 * self.cell_shares(rows, households, weights, 2)[1]) / 1_000


def _summarise(
    cells: np.ndarray, households: np.ndarray, contributions: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's number of households, its total, and its largest household's contribution."""
    pairs, pair_of = np.unique(households.astype(np.int64) * size + cells, return_inverse=True)
    cell, sums, largest = pairs % size, np.bincount(pair_of, contributions), np.zeros(size)
    np.maximum.at(largest, cell, sums)
    return np.bincount(cell, minlength=size), np.bincount(cell, sums, size), largest
