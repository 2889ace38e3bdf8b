"""Numbers that few households hold, and the round numbers that are stored or shown instead."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raysynth.disclosure.outliers import outlier_limits
from raysynth.disclosure.policy import Policy, count_households, roundest_between

REACH = 5  # a substitute is the roundest number within this many distinct values of the real one


@dataclass(frozen=True)
class ValueCounts:
    """A column's distinct numbers in ascending order, with the households that hold each."""

    values: np.ndarray
    weights: np.ndarray
    holders: np.ndarray  # the number of households, for each value
    row_households: np.ndarray  # of all rows, ordered by value
    starts: np.ndarray  # where each value's rows begin in `row_households`
    policy: Policy

    @classmethod
    def of(
        cls, values: np.ndarray, weights: np.ndarray, households: np.ndarray, policy: Policy
    ) -> Self:
        distinct, index, rows = np.unique(values, return_inverse=True, return_counts=True)
        return cls(
            distinct,
            np.bincount(index, weights),
            count_households(index, households, len(distinct)),
            households[np.argsort(index, kind="stable")],
            np.append(0, np.cumsum(rows)),
            policy,
        )

    @property
    def frequent(self) -> np.ndarray:
        """Flags the values that may be stored or shown as they are."""
        return self.policy.censored(self.holders) > 0

    def frequent_together(self, places: np.ndarray) -> bool:
        """Whether the values at these places, taken as one cell, pass the frequency rule."""
        seen: set[int] = set()
        for place in places:
            if self.policy.censored(self.holders[place]):
                return True
            seen.update(self.row_households[self.starts[place] : self.starts[place + 1]])
            if self.policy.censored(len(seen)):
                return True
        return False

    def outlier_limits(self, places: np.ndarray) -> tuple[float, float]:
        """The limits that hide any outlier among the values at these places."""
        sizes = np.diff(self.starts)[places]
        rows = np.repeat(self.starts[places + 1] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        values, households = np.repeat(self.values[places], sizes), self.row_households[rows]
        return outlier_limits(values, np.ones(len(rows)), households, self.policy)

    def between(self, low: float, high: float) -> np.ndarray:
        """The places of the values from `low` up to, but not at, `high`."""
        return np.arange(*np.searchsorted(self.values, [low, high]))

    def is_rare(self, number: float) -> bool:
        return not self.frequent[self.values == number].all()

    def substitute(self, number: float) -> float:
        """The number itself or, if it is a rare value, a round one nearby that is not."""
        if not self.is_rare(number):
            return float(number)
        values, at = self.values, int(np.searchsorted(self.values, number))
        # The search stays out of the tails, or the result would show how far away they lie.
        reach = min(REACH, min(at, len(values) - 1 - at) - self.policy.min_households)
        if reach > 0:
            wide = roundest_between(values[at - reach], values[at + reach])
            if not self.is_rare(wide):
                return wide
        other = values[at - 1] if at > len(values) / 2 else values[min(at + 1, len(values) - 1)]
        other = other if other != number else number + abs(number) + 1
        return roundest_between(min(number, other), max(number, other))

    def shown_quantile(self, number: float) -> float | None:
        """A substitute, or None where the households on one side of the number are rare."""
        sides = self.between(-np.inf, np.nextafter(number, np.inf)), self.between(number, np.inf)
        return self.substitute(number) if all(map(self.frequent_together, sides)) else None
