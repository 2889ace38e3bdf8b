"""Alpha-precision and beta-recall: how much of one file lies in the typical part of the other."""

import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.points import Points
from raysynth.survey.estimators import Distribution

MASSES = (np.arange(20) + 0.5) / 20  # the values of alpha: a mid-point rule on 0 to 1


def _from_centre(points: Points, centre: Points) -> Distribution:
    """Of the squared distances from `points` to the weighted mean of `centre`."""
    squares = ((points.numbers.T - centre.numbers @ centre.weights) ** 2).sum(axis=1)
    for codes, centre_codes in zip(points.categories, centre.categories, strict=True):
        shares = np.bincount(centre_codes, centre.weights, int(codes.max()) + 1)
        squares += 1 - 2 * shares[codes] + shares @ shares
    return Distribution.of(squares.round(9), points.weights)


def _agreement(owner: Points, other: Points) -> float:
    own, theirs = _from_centre(owner, owner), _from_centre(other, owner)
    radii = own.quantile(MASSES)
    # With ties a ball holds more than the share alpha, so the gap is from what it does hold.
    return float(1 - 2 * np.abs(theirs.at_most(radii) - own.at_most(radii)).mean())


def _compute(case: Case) -> Result:
    real, synthetic = Points.standardised(case.real), Points.standardised(case.synthetic)
    precision, recall = _agreement(real, synthetic), _agreement(synthetic, real)
    return Result({"alpha_precision": precision, "beta_recall": recall})


METRIC = Metric(
    "Typical rows",
    "plausibility",
    "The ball around the real file's mean that holds a share alpha of it should hold that share of "
    "the synthetic file. Precision is 1 less twice the mean gap over all alpha. Recall swaps the "
    "files.",
    _compute,
    {
        "alpha_precision": Measure("Alpha-precision", 1.0, "higher"),
        "beta_recall": Measure("Beta-recall", 1.0, "higher"),
    },
)
