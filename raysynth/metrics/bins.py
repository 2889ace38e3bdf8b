"""Bins for tables and figures, whose edges may be published."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysynth.encoding.rounding import roundest_between
from raysynth.metrics.distribution import SLACK, Distribution
from raysynth.survey.variable import count_households

BINS = 10
REACH = 5  # a stand-in is the roundest number within this many distinct values of the real one


@dataclass(frozen=True)
class Holders:
    """A real column's numbers, without blanks, and the households that hold them."""

    numbers: np.ndarray
    households: np.ndarray
    least: int  # a value of fewer households is rare

    @cached_property
    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        values, index = np.unique(self.numbers, return_inverse=True)
        return values, count_households(index, self.households, len(values))

    def between(self, low: float, high: float) -> int:
        """How many households hold a number from `low` up to, but not at, `high`."""
        return len(np.unique(self.households[(self.numbers >= low) & (self.numbers < high)]))

    def is_rare(self, number: float) -> bool:
        values, holders = self._counts
        return 0 < holders[values == number].sum() < self.least

    def stand_in(self, number: float) -> float:
        """The number itself, or, if it is a rare value, a round one nearby that is not."""
        if not self.is_rare(number):
            return float(number)
        values = self._counts[0]
        at = int(np.searchsorted(values, number))
        # Never reach into the tails, whose distance would show in the choice.
        inner = min(at, len(values) - 1 - at) - self.least
        reach = min(REACH, inner)
        if reach > 0:
            wide = roundest_between(values[at - reach], values[at + reach])
            if not self.is_rare(wide):
                return wide
        other = values[at - 1] if at > len(values) / 2 else values[min(at + 1, len(values) - 1)]
        other = other if other != number else number + abs(number) + 1
        return roundest_between(min(number, other), max(number, other))

    def publishable(self, number: float) -> float | None:
        """A stand-in, or None for a number out among the `least` most extreme households."""
        sides = self.between(-np.inf, np.nextafter(number, np.inf)), self.between(number, np.inf)
        return self.stand_in(number) if min(sides) >= self.least else None


def fit_edges(holders: Holders, weights: np.ndarray) -> np.ndarray:
    """Edges of bins that are closed on the left.

    A value with a tenth of the weight or more has a bin to itself, and the other values are cut
    at their weighted deciles. No bin is rare, though one may be empty.
    """
    whole = Distribution.of(holders.numbers, weights)
    heavy = whole.values[np.diff(whole.cumulative) >= 1 / BINS - SLACK]
    alone = whole.values if len(whole.values) <= BINS else heavy
    spikes = np.array([value for value in alone if not holders.is_rare(value)])
    others = ~np.isin(holders.numbers, spikes)
    cuts = []
    if others.any():
        rest = Distribution.of(holders.numbers[others], weights[others])
        deciles = np.unique(rest.quantile(np.arange(1, BINS) / BINS))
        cuts = [holders.stand_in(cut) for cut in deciles[deciles > rest.values[0]]]

    edges = [-np.inf]
    for edge in np.unique([*cuts, *spikes, *np.nextafter(spikes, np.inf)]):
        below, above = holders.between(edges[-1], edge), holders.between(edge, np.inf)
        # Only a spike may border on an empty bin: other edges would then give away an extreme.
        bounds_spike = edge in spikes or np.nextafter(edge, -np.inf) in spikes
        if all(count >= holders.least or (bounds_spike and not count) for count in (below, above)):
            edges.append(edge)
    return np.array(edges[1:])
