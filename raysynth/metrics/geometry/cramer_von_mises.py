"""The mean bivariate Cramér-von Mises criterion (Annoye and Heuchenne's eq. 15).

For a pair of columns it is the mean over real rows of (F - G)^2, where F and G are the files' joint
distribution functions. Categories become indicators. Synthetic weights are negated in `signed`, so
that one sum over both files' rows gives F - G.
"""

import math

import numba
import numpy as np
import pandas as pd

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.points import Arrays, Points


def mean_criterion(real: Points, synthetic: Points, coded: np.ndarray) -> float:
    """Without the factor n. `coded` says which variables always get indicator columns."""
    weights = np.append(real.weights, np.zeros(len(synthetic)))
    signed = np.append(real.weights, -synthetic.weights)
    columns, indicators = [], 0
    categories = np.hstack([real.categories, synthetic.categories])
    for codes, always in zip(categories, coded, strict=True):
        index, distinct = pd.factorize(codes)
        if always or len(distinct) > 1:
            columns.append(index + indicators)
            indicators += len(distinct)
    ones = np.array(columns, np.uint32).reshape(-1, len(signed)).T.copy()  # indicators at 1
    numbers = np.hstack([real.numbers, synthetic.numbers])
    if indicators + len(numbers) < 2:
        raise NotApplicableError("needs two columns")

    shares, gaps = (
        np.bincount(ones.ravel(), np.repeat(masses, len(columns)), indicators).astype(np.float64)
        for masses in (weights, signed)
    )
    holders = np.argsort(ones.ravel(), stable=True) // max(1, len(columns))
    ends = np.cumsum(np.bincount(ones.ravel(), minlength=indicators))
    total = _indicator_pairs((holders, ends, weights, signed), ones, (shares, gaps))
    ranks = [np.unique(column, return_inverse=True)[1] for column in numbers]
    for position, rank in enumerate(ranks):
        # The rows in order of this number, and where each of its values ends.
        sweep = np.argsort(rank, stable=True), np.cumsum(np.bincount(rank)), weights, signed
        total += _number_with_indicators(sweep, ones, indicators)
        for other in ranks[:position]:
            total += _number_pair(sweep, other, other.max() + 1)
    return total / math.comb(indicators + len(numbers), 2)


@numba.njit(cache=True, nogil=True)
def _indicator_pairs(sweep: Arrays, ones: np.ndarray, margins: Arrays) -> float:
    """Two indicators take four values, and F - G at each follows from their joint shares."""
    (holders, ends, weights, signed), (shares, gaps) = sweep, margins
    total, start = 0.0, 0
    for a, end in enumerate(ends):
        joint = np.zeros((a, 2))
        for row in holders[start:end]:
            for b in ones[row]:
                if b >= a:
                    break
                joint[b, 0] += weights[row]
                joint[b, 1] += signed[row]
        for b in range(a):
            share, gap = joint[b, 0], joint[b, 1]
            total += (1 - shares[a] - shares[b] + share) * (gap - gaps[a] - gaps[b]) ** 2
            total += (shares[b] - share) * gaps[a] ** 2 + (shares[a] - share) * gaps[b] ** 2
        start = end
    return total


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _number_with_indicators(sweep: Arrays, ones: np.ndarray, indicators: int) -> float:
    """Sweep up the number's values, holding F - G in all and among each indicator's ones."""
    order, ends, weights, signed = sweep
    total, gap, start, among = 0.0, 0.0, 0, np.zeros(indicators)
    for end in ends:
        for row in order[start:end]:
            gap += signed[row]
            for indicator in ones[row]:
                among[indicator] += signed[row]
        all_zero = 0.0
        for column in range(indicators):
            all_zero += (gap - among[column]) ** 2
        for row in order[start:end]:
            if weights[row]:
                squares = all_zero
                for indicator in ones[row]:
                    squares += gap**2 - (gap - among[indicator]) ** 2
                total += weights[row] * squares
        start = end
    return total


@numba.njit(cache=True, nogil=True)
def _number_pair(sweep: Arrays, ranks: np.ndarray, size: int) -> float:
    """Sweep up one number's values, with cumulative sums over the other's in a Fenwick tree."""
    order, ends, weights, signed = sweep
    total, start, tree = 0.0, 0, np.zeros(size + 1)
    for end in ends:
        for row in order[start:end]:
            node = ranks[row] + 1
            while node <= size:
                tree[node] += signed[row]
                node += node & -node
        for row in order[start:end]:
            node, gap = (ranks[row] + 1 if weights[row] else 0), 0.0
            while node:
                gap += tree[node]
                node &= node - 1
            total += weights[row] * gap**2
        start = end
    return total


def _compute(case: Case) -> Result:
    coded = np.array([coding.scale is None for coding in case.real.scheme.codings])
    real, synthetic = Points.standardised(case.real), Points.standardised(case.synthetic)
    mean = max(0.0, mean_criterion(real, synthetic, coded))
    return Result({"cvm": mean, "cvm_times_n": mean * len(real)})


METRIC = Metric(
    "Cramér-von Mises",
    "geometry",
    "The squared gap between the files' weighted distribution functions of two columns, averaged "
    "over the real rows and then over all pairs of columns, with categories as indicators.",
    _compute,
    {
        "cvm": Measure("Mean Cramér-von Mises"),
        "cvm_times_n": Measure("Mean Cramér-von Mises, times the real rows", counts_rows=True),
    },
)
