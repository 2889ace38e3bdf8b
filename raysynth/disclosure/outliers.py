"""Winsorising of the values and weights that would dominate a variance.

A standard error is the root of a sum of squares, so the dominance rule applies to squares too. A
household that breaks it gets the value of the next one. Nothing then depends on its own value.
"""

import numpy as np

from raysynth.disclosure.policy import MIN_HOUSEHOLDS, Policy, roundest_between

# A weight is set against the next 50, and not against all: in a survey of 50,000 equal weights it
# would otherwise pass at 220 times the others, and fill the file with look-alikes of one person.
WEIGHT_PEERS = 50
MOST_HEAVY = 20  # households are trimmed at most; more count as a sampling stratum
STRATUM_SHARE = 0.02  # five or more count as one too, if each has less of the population
GAP, GAP_SHARE = (
    2.5,
    0.2,
)  # after a wide gap, a smaller share of the squares gives a value away


def outlier_limits(
    values: np.ndarray, weights: np.ndarray, households: np.ndarray, policy: Policy
) -> tuple[float, float]:
    """The limits to clip values to, which are infinite on a side without an outlier.

    A household is an outlier if its squared weighted distance from the median exceeds the sum of
    those of all nearer households; or a fifth of that sum, if it lies 2.5 times as far as the next.
    NaN is no value.
    """
    held = ~np.isnan(values)
    values, homes = values[held], np.unique(households[held], return_inverse=True)[1]
    if not len(values):
        return -np.inf, np.inf
    distances = np.bincount(homes, weights[held] * np.abs(values - np.median(values)))
    most = min(policy.min_households - 1, len(distances) - policy.min_households)
    rest = values[~np.isin(homes, _dominant(distances, most, len(distances), GAP_SHARE))]
    low, high = rest.min(), rest.max()
    return (low if low > values.min() else -np.inf), (high if high < values.max() else np.inf)


def weight_limit(weights: np.ndarray, households: np.ndarray) -> float:
    """The largest weight that is no outlier. Among equal weights, one of over 7 times is."""
    heaviest = np.zeros(households.max() + 1)
    np.maximum.at(heaviest, households, weights)
    most = min(MOST_HEAVY, (len(heaviest) - MOST_HEAVY) // 2)
    if heaviest.max() < STRATUM_SHARE * weights.sum():
        most = min(most, MIN_HOUSEHOLDS - 1)
    return float(np.delete(heaviest, _dominant(heaviest, most, WEIGHT_PEERS)).max())


def trim_weights(weights: np.ndarray, households: np.ndarray) -> np.ndarray:
    """Weight trimming: outliers are cut to `weight_limit`, and all are scaled up again.

    The exact total would give an outlier back where all other weights are known, so it is rounded
    by up to half of what was cut.
    """
    trimmed = np.minimum(weights, weight_limit(weights, households))
    if not (cut := (weights - trimmed).sum()):
        return weights
    total = roundest_between(weights.sum() - cut / 2, weights.sum() + cut / 2)
    return trimmed * (total / trimmed.sum())


def _dominant(sizes: np.ndarray, most: int, peers: int, gap_share: float = 1.0) -> np.ndarray:
    """The positions of the m largest sizes, for the highest m up to `most` at which the m-th
    exceeds the root sum of squares of the next `peers`. Two outliers cannot mask each other."""
    order = np.argsort(-sizes, kind="stable")
    for count in range(most, 0, -1):
        size, rest = sizes[order[count - 1]], sizes[order[count : count + peers]]
        if size > np.hypot.reduce(rest) * (gap_share**0.5 if size > GAP * rest[0] else 1):
            return order[:count]
    return order[:0]
