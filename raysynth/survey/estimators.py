"""Weighted estimators, with the influence functions that Taylor linearisation needs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from raysynth.errors import NotConvergedError

SLACK = 1e-12  # a cumulative share this near a level has reached it, whatever the rounding
NEWTON_STEPS = 25  # as in R's glm


@dataclass(frozen=True)
class Distribution:
    """The weighted empirical distribution function of one number."""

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


class Estimate(NamedTuple):
    values: np.ndarray  # NaN for a term that these rows cannot estimate
    influence: np.ndarray  # rows by terms; its weighted sum is the estimate's error, to first order


def means(columns: np.ndarray, weights: np.ndarray) -> Estimate:
    values = weights @ columns / weights.sum()
    return Estimate(values, (columns - values) / weights.sum())


def totals(columns: np.ndarray, weights: np.ndarray, population: float) -> Estimate:
    return Estimate(population * weights @ columns, population * columns)


def regression(terms: np.ndarray, y: np.ndarray, weights: np.ndarray, logistic: bool) -> Estimate:
    """Weighted regression of y by Newton's method, which takes one step for a linear model."""
    sizes = np.sqrt(weights @ terms**2 / weights.sum())
    present = sizes > 0
    x = terms[:, present] / sizes[present]
    if np.linalg.matrix_rank(x) < x.shape[1]:
        raise NotConvergedError("its predictors are collinear")
    beta = np.zeros(x.shape[1])
    for count in range(NEWTON_STEPS):
        fitted = expit(x @ beta) if logistic else x @ beta
        curvature = weights * fitted * (1 - fitted) if logistic else weights
        try:
            influence = np.linalg.solve((x.T * curvature) @ x, x.T * (y - fitted)).T
        except np.linalg.LinAlgError:
            break
        step = weights @ influence
        if np.abs(step).max() < 1e-9 if logistic else count:
            fit = Estimate(np.full(len(sizes), np.nan), np.zeros(terms.shape))
            fit.values[present], fit.influence[:, present] = beta, influence
            return Estimate(*(part / np.where(present, sizes, 1) for part in fit))
        beta += step
    raise NotConvergedError("it did not converge; a predictor may settle the outcome")
