"""Raking (iterative proportional fitting; Deming and Stephan, 1940) of a variable's probabilities.

Each state's probability is multiplied by one factor in all rows, and the factors are updated by
factor *= wanted share / expected share. Odds ratios, and so relations, stay as they were.
"""

from dataclasses import dataclass, field

import numpy as np

from raysynth.encoding.graph import Node

# Rounds are few on purpose: a margin that earlier answers have put out of reach must not be forced
# on the few rows that are still free.
ROUNDS = 12
TOLERANCE = 2e-4  # total variation distance from the margin
LEAST_ROWS = 300  # raking fewer would force the margins on them


def rake(
    probabilities: np.ndarray, weights: np.ndarray, settled: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Scale the probabilities in place until the expected margin is `shares`; return the factors.

    `settled` is the weight already in each state, from rows that had no choice. States whose share
    is NaN are raked as one.
    """
    total = weights.sum() + settled.sum()
    factors = np.ones(len(probabilities), dtype=np.float32)
    weights, rare, shares = weights.astype(np.float32), np.isnan(shares), shares.copy()
    rest = max(0.0, 1 - shares[~rare].sum()) + 1e-9
    for _ in range(ROUNDS):
        expected = (
            settled + factors * (probabilities @ (weights / (factors @ probabilities)))
        ) / total
        shares[rare] = rest * (expected[rare] + 1e-12) / (expected[rare] + 1e-12).sum()
        if np.abs(expected - shares).sum() < 2 * TOLERANCE:
            break
        factors = (
            (factors * shares / np.maximum(expected, 1e-12)).clip(1e-6, 1e6).astype(np.float32)
        )
    probabilities *= factors[:, None]
    return factors


@dataclass(frozen=True)
class Margins:
    """The survey's weighted shares. Position 0 is all persons, 1 is heads, 2 second members, ..."""

    shares: np.ndarray  # positions by all states; NaN where rare
    calibrate: bool
    factors: dict[tuple[int, str], np.ndarray] = field(default_factory=dict)  # the latest found
    # Rows of one region must not meet the whole population's margins, so they reuse its factors.
    frozen: bool = False

    def of(self, position: int, node: Node) -> np.ndarray:
        return self.shares[position, node.span]

    def rake(
        self,
        position: int,
        node: Node,
        probabilities: np.ndarray,
        weights: np.ndarray,
        settled: np.ndarray,
    ) -> None:
        key = position, node.name
        if self.frozen:
            probabilities *= self.factors.get(key, np.ones(1, np.float32))[:, None]
        elif (
            self.calibrate
            and position < len(self.shares)
            and weights.any()
            and weights.sum() + settled.sum() >= LEAST_ROWS * weights[weights > 0].mean()
        ):
            self.factors[key] = rake(probabilities, weights, settled, self.of(position, node))
