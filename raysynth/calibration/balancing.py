"""Balancing to known totals: which households, of those on offer, meet a zone's totals.

Households that add the same to every total are of one *kind*. Each gets a chance that is logistic
in what it adds, which meets the totals with the greatest entropy. Kinds are drawn by these
chances, and then swapped one by one for as long as that brings the totals nearer.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from raysynth.survey.members import first_rows, owners, positions

RIDGE = 0.01  # lets totals that contradict each other settle on a compromise
NEWTON_STEPS = 40
SEARCHES = ((16, 128), (64, 1_024), (256, 8_192))  # kinds tried for leaving, and for coming in
CERTAIN = 0.6  # the mean chance of those chosen, beyond which the offer is too thin


@dataclass(frozen=True)
class Balance:
    kinds: np.ndarray  # kinds by totals
    kind_of: np.ndarray  # for each household on offer
    stock: np.ndarray  # of each kind
    targets: np.ndarray
    importance: np.ndarray
    base: float
    slopes: np.ndarray

    @classmethod
    def of(
        cls,
        adds: np.ndarray,
        targets: np.ndarray,
        importance: np.ndarray,
        expected: float,
        uses: int = 1,
    ) -> "Balance":
        """`adds` is households by totals. About `expected` are wanted, each up to `uses` times."""
        keys = adds @ (np.random.default_rng(0).random(len(targets)) * importance)
        _, firsts, kind_of, stock = np.unique(keys, True, True, True)
        kinds, stock = adds[firsts].astype(np.float64), stock * uses
        share = np.clip(expected / stock.sum(), 1e-9, 0.9)
        base = float(np.log(share / (1 - share)))
        slopes = _solve(kinds, stock, targets, RIDGE / np.sqrt(importance), base)
        return cls(kinds, kind_of, stock, targets, importance, base, slopes)

    def chances(self, adds: np.ndarray) -> np.ndarray:
        return expit(self.base + adds @ self.slopes)

    @property
    def gap(self) -> float:
        """How far the expected totals are off."""
        reached = (self.stock * self.chances(self.kinds)) @ self.kinds
        return float(np.maximum(np.abs(reached - self.targets) - 0.25, 0).sum())

    @property
    def strained(self) -> bool:
        """Whether totals are missed because too few suitable households are on offer."""
        chances = self.chances(self.kinds)
        certain = self.stock @ chances**2 > CERTAIN * (self.stock @ chances)
        return self.gap > 0.5 and bool(
            certain or (self.stock @ self.kinds < 2 * self.targets).any()
        )

    def choose(self, rng: np.random.Generator) -> np.ndarray:
        """Households on offer. One is taken twice only when its kind has run out."""
        expected = self.stock * self.chances(self.kinds)
        drawn = np.diff(np.floor(np.cumsum(expected) + rng.random()), prepend=0).astype(int)
        counts = self._swapped(np.minimum(drawn, self.stock), self.targets, expected, rng)
        # Less important totals then keep what they reached, so that the others can be met.
        for rank in np.unique(self.importance)[:-1]:
            targets = np.where(self.importance > rank, self.targets, counts @ self.kinds)
            counts = self._swapped(counts, targets, expected, rng)
        on_offer = np.bincount(self.kind_of)
        kinds, turns = owners(counts), positions(counts) - 1
        places = first_rows(on_offer)[kinds] + turns % on_offer[kinds]
        return np.sort(np.argsort(self.kind_of, kind="stable")[places])

    def _swapped(
        self,
        counts: np.ndarray,
        targets: np.ndarray,
        expected: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Likely kinds are tried first. A last, empty kind lets a household just come or go."""
        scale = np.sqrt(self.importance)
        kinds = np.vstack([self.kinds, np.zeros(len(scale))]) * scale
        gaps = (counts @ self.kinds - targets) * scale
        counts, stock, effort = np.append(counts, 0), np.append(self.stock, 0), 0
        while effort < len(SEARCHES) and np.abs(gaps / scale).max() > 0.5:
            leaving, coming = (
                np.append(_some(weights, most, rng), len(self.stock))
                for weights, most in zip(
                    (counts[:-1], (expected + 1e-9) * (counts < stock)[:-1]),
                    SEARCHES[effort],
                    strict=True,
                )
            )
            without = gaps - kinds[leaving]
            squares = 2 * without @ kinds[coming].T
            squares += (without**2).sum(axis=1)[:, None] + (kinds[coming] ** 2).sum(axis=1)
            out, into = np.unravel_index(squares.argmin(), squares.shape)
            if squares[out, into] < gaps @ gaps * (1 - 1e-12) - 1e-6:
                counts[leaving[out]] -= 1
                counts[coming[into]] += 1
                gaps = without[out] + kinds[coming[into]]
            else:
                effort += 1
        return counts[:-1]


def _some(weights: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct places, drawn by their weights."""
    places = np.flatnonzero(weights)
    if len(places) <= most:
        return places
    return places[np.argpartition(rng.exponential(size=len(places)) / weights[places], most)[:most]]


def _solve(
    kinds: np.ndarray, stock: np.ndarray, targets: np.ndarray, ridge: np.ndarray, base: float
) -> np.ndarray:
    """Newton's method on the dual, with steps halved until they gain."""

    def dual(slopes: np.ndarray) -> float:
        spread = stock @ np.logaddexp(0, base + kinds @ slopes)
        return float(spread - targets @ slopes + ridge @ slopes**2 / 2)

    slopes = np.zeros(len(targets))
    value = dual(slopes)
    for _ in range(NEWTON_STEPS):
        chances = expit(base + kinds @ slopes)
        gradient = (stock * chances) @ kinds - targets + ridge * slopes
        if np.abs(gradient).max() < 0.02:
            break
        curvature = kinds.T @ (kinds * (stock * chances * (1 - chances))[:, None])
        step = np.linalg.solve(curvature + np.diag(ridge), gradient)
        while (tried := dual(slopes - step)) > value and np.abs(step).max() > 1e-9:
            step /= 2
        slopes, value = slopes - step, tried
    return slopes
