"""Weighted estimates, each with every row's influence on it."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from raysynth.errors import NotConvergedError

NEWTON_STEPS = 25


class Fit(NamedTuple):
    values: np.ndarray  # NaN for a term that these rows cannot estimate
    influence: np.ndarray  # rows by terms; its weighted sum is the estimate's error, to first order


def means(columns: np.ndarray, weights: np.ndarray) -> Fit:
    values = weights @ columns / weights.sum()
    return Fit(values, (columns - values) / weights.sum())


def totals(columns: np.ndarray, weights: np.ndarray, population: float) -> Fit:
    return Fit(population * weights @ columns, population * columns)


def regression(terms: np.ndarray, outcome: np.ndarray, weights: np.ndarray, logistic: bool) -> Fit:
    """Newton's method, which takes one step for a linear model."""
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
            influence = np.linalg.solve((x.T * curvature) @ x, x.T * (outcome - fitted)).T
        except np.linalg.LinAlgError:
            break
        step = weights @ influence
        if np.abs(step).max() < 1e-9 if logistic else count:
            fit = Fit(np.full(len(sizes), np.nan), np.zeros(terms.shape))
            fit.values[present], fit.influence[:, present] = beta, influence
            return Fit(*(part / np.where(present, sizes, 1) for part in fit))
        beta += step
    raise NotConvergedError("it did not converge; a predictor may settle the outcome")
