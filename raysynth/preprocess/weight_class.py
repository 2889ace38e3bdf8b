"""The class of a row's sampling weight, as a hidden first variable.

A weighted loss wastes the rows of oversampled groups. Instead, a generator learns every row
alike, given its class, and classes are drawn by their share of the population. Relations that
differ between classes then come out weighted.
"""

import numpy as np

from raysynth.disclosure.policy import Policy, count_households
from raysynth.survey.variable import Variable

MAX_CLASSES = 10
MIN_CLASS_HOUSEHOLDS = 100
NARROWEST = 1.3  # classes need be no finer than this ratio of weights


def weight_classes(weights: np.ndarray, households: np.ndarray, policy: Policy) -> Variable:
    """Classes of equal width in log weight. One that is too small joins the next heavier one."""
    logs = np.log(weights / weights.max())
    low, high = np.quantile(logs, [0.01, 0.99])
    count = int(np.clip((high - low) / np.log(NARROWEST), 1, MAX_CLASSES))
    # Without the offset, weights such as 1, 2 and 4 would lie on cuts, and rounding would decide.
    classes = np.searchsorted(np.linspace(low, high, count + 1)[1:-1] + 1e-6, logs)
    needed = max(MIN_CLASS_HOUSEHOLDS, policy.min_households)
    for index in range(count):
        sizes = count_households(classes, households, count)
        if 0 < sizes[index] < needed:
            lighter = np.flatnonzero(sizes[:index])
            classes[classes == index] = index + 1 if index + 1 < count else max(lighter, default=0)
    numbers = np.unique(classes, return_inverse=True)[1] + 1.0
    return Variable.of_numbers(numbers)
