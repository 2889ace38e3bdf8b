"""Winsorising of the values and weights that would dominate a variance.

A standard error is the root of a sum of squares, so the dominance rule applies to squares too. A
household that breaks it gets the value of the next one. Nothing then depends on its own value.
"""

import numpy as np

from raysynth.disclosure.policy import Policy

# A weight is set against the next 50, and not against all: in a survey of 50,000 equal weights it
# would otherwise pass at 220 times the others, and fill the file with look-alikes of one person.
WEIGHT_PEERS = 50
MOST_HEAVY = 20  # households; more than these are a part of the design, and hide each other


def outlier_limits(
    values: np.ndarray, weights: np.ndarray, households: np.ndarray, policy: Policy
) -> tuple[float, float]:
    """The limits to clip values to, which are infinite on a side without an outlier.

    A household is an outlier if its squared weighted distance from the median exceeds the sum of
    those of all nearer households. NaN is no value.
    """
    held = ~np.isnan(values)
    values, homes = values[held], np.unique(households[held], return_inverse=True)[1]
    if not len(values):
        return -np.inf, np.inf
    distances = np.bincount(homes, weights[held] * np.abs(values - np.median(values)))
    most = min(policy.min_households - 1, len(distances) - policy.min_households)
    rest = values[~np.isin(homes, _dominant(distances, most, len(distances)))]
    low, high = rest.min(), rest.max()
    return (low if low > values.min() else -np.inf), (high if high < values.max() else np.inf)


def weight_limit(weights: np.ndarray, households: np.ndarray) -> float:
    """The largest weight that is no outlier. Among equal weights, one of over 7 times is."""
    heaviest = np.zeros(households.max() + 1)
    np.maximum.at(heaviest, households, weights)
    most = min(MOST_HEAVY, (len(heaviest) - MOST_HEAVY) // 2)
    return float(np.delete(heaviest, _dominant(heaviest, most, WEIGHT_PEERS)).max())


def trim_weights(weights: np.ndarray, households: np.ndarray) -> np.ndarray:
    """Weight trimming: outliers are cut to `weight_limit`, and the total is restored."""
    trimmed = np.minimum(weights, weight_limit(weights, households))
    return trimmed * (weights.sum() / trimmed.sum())


def _dominant(sizes: np.ndarray, most: int, peers: int) -> np.ndarray:
    """The positions of the m largest sizes, for the highest m up to `most` at which the m-th
    exceeds the root sum of squares of the next `peers`. Two outliers cannot mask each other."""
    order = np.argsort(-sizes, kind="stable")
    for count in range(most, 0, -1):
        if sizes[order[count - 1]] > np.hypot.reduce(sizes[order[count : count + peers]]):
            return order[:count]
    return order[:0]
