"""The weighted distribution of one number."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

SLACK = 1e-12  # a cumulative share this near a level has reached it, whatever the rounding


@dataclass(frozen=True)
class Distribution:
    values: np.ndarray  # distinct, ascending
    cumulative: np.ndarray  # the share below each value, then 1

    @classmethod
    def of(cls, numbers: np.ndarray, weights: np.ndarray) -> Self:
        """Rows without a number are left out."""
        held = ~np.isnan(numbers)
        values, index = np.unique(numbers[held], return_inverse=True)
        totals = np.cumsum(np.bincount(index, weights[held]))
        return cls(values, np.append(0.0, totals / totals[-1] if len(totals) else []))

    def at_most(self, numbers: ArrayLike) -> np.ndarray:
        return self.cumulative[np.searchsorted(self.values, numbers, "right")]

    def midpoint(self, numbers: np.ndarray) -> np.ndarray:
        """The share below each number, plus half the share at it."""
        return (self.cumulative[np.searchsorted(self.values, numbers)] + self.at_most(numbers)) / 2

    def quantile(self, shares: ArrayLike) -> np.ndarray:
        """The least value at or below which each share lies."""
        index = np.searchsorted(self.cumulative[1:], np.asarray(shares) - SLACK)
        return self.values[np.minimum(index, len(self.values) - 1)]
