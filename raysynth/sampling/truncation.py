"""Drawing a number between two bounds that differ from row to row."""

from typing import NamedTuple

import numpy as np

from raysynth.encoding.encoder import Encoder
from raysynth.encoding.graph import Node

OUTSIDE = 1e-9  # the factor on a bin beyond the bounds; not 0, as the mask may leave no other
REDRAWS = 4  # of a number within its bin, before it is set to the bound


class Bounds(NamedTuple):
    """They bind a variable's measured numbers, and leave its labels and zeros alone."""

    encoder: Encoder
    low: np.ndarray
    high: np.ndarray
    exact: bool  # whether a computed number must stay as it is

    @classmethod
    def of(cls, node: Node, limits: list[tuple[bool, np.ndarray]]) -> "Bounds":
        """Each limit says whether it is an upper one, and is NaN in a row that it does not bind."""
        nowhere = np.full(len(limits[0][1]), np.inf)
        low = np.fmax.reduce([-nowhere, *(one for upper, one in limits if not upper)])
        high = np.fmin.reduce([nowhere, *(one for upper, one in limits if upper)])
        return cls(node.encoder, low, high, node.binding or node.is_product)

    def truncate(self, probabilities: np.ndarray, rows: np.ndarray) -> None:
        """Weigh each bin by its part inside the bounds. The bins keep their total, if they can."""
        bins = np.flatnonzero(~np.isnan(self.encoder.measured(self.encoder.means)))
        starts, ends = self.encoder.ranges[:, bins - len(self.encoder.labels), None]
        bound = np.flatnonzero(np.isfinite(self.low[rows]) | np.isfinite(self.high[rows]))
        lengths = np.minimum(ends, self.high[rows[bound]]) - np.maximum(
            starts, self.low[rows[bound]]
        )
        inside = np.where(
            ends > starts, lengths / np.where(ends > starts, ends - starts, 1), lengths >= 0
        )
        before = probabilities[np.ix_(bins, bound)]
        after = before * np.maximum(inside, OUTSIDE, dtype=np.float32)
        kept = before.sum(axis=0) / np.maximum(after.sum(axis=0), 1e-30)
        probabilities[np.ix_(bins, bound)] = after * np.where((inside > 0).any(axis=0), kept, 1)

    def broken(self, numbers: np.ndarray) -> np.ndarray:
        measured = self.encoder.measured(numbers)
        return (measured < self.low) | (measured > self.high)

    def mended(
        self,
        numbers: np.ndarray,
        states: np.ndarray,
        computed: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The numbers, inside the bounds. Drawn ones first get more tries in their bin."""
        numbers, drawn = numbers.copy(), np.isnan(computed)
        for _ in range(REDRAWS):
            again = np.flatnonzero(self.broken(numbers) & drawn)
            numbers[again] = self.encoder.draw(states[again], rng)
        scale = 10.0**self.encoder.decimals
        low, high = np.ceil(self.low * scale - 1e-6), np.floor(self.high * scale + 1e-6)
        moved = self.broken(numbers) & (drawn | (not self.exact))
        return np.where(moved, np.clip(numbers, low / scale, high / scale), numbers)
