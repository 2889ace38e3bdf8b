"""The sweeps that fit one variable's offsets. `tilting` explains the method.

A *moment* is the weighted sum of a feature of the variable over a group of rows. The features are
an indicator for each of the first classes, the *spikes*, and any scores of the classes.
"""

from typing import NamedTuple

import numba
import numpy as np

SWEEPS = 5
LEFT = 0.1  # standard errors of a gap are not closed
LARGEST_STEP = 1.5  # in log odds
# A step is Newton's for twice the variance, which bounds the curvature. Where it is large, as for a
# share near 0, its logarithm is taken. This factor on it saves sweeps.
OVER_RELAXATION = 1.3


class Observed(NamedTuple):
    """The real rows, which lie household by household."""

    answers: np.ndarray  # classes
    weights: np.ndarray  # with a mean of 1
    households: np.ndarray
    scores: np.ndarray  # scores by classes
    spikes: int
    least: int  # households; a cell of fewer is rare


@numba.njit(cache=True, nogil=True)
def fit_offsets(
    probabilities: np.ndarray,
    real: Observed,
    groups: np.ndarray,
    limits: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Fill `offsets`, margins by groups by classes, and tilt `probabilities`, rows by classes.

    A moment is fitted from the time when its gap exceeds its margin's limit, in standard errors.
    """
    (margins, size, classes), scores, spikes = offsets.shape, real.scores, real.spikes
    active = np.zeros((margins, size, spikes + len(scores)))
    for _ in range(SWEEPS):
        for margin in range(margins):
            gaps, curvatures, variances = _moments(probabilities, real, groups[margin], size)
            steps, changed = np.zeros((size, classes)), False
            for group in range(size):
                for feature in range(spikes + len(scores)):
                    gap, error = gaps[group, feature], np.sqrt(variances[group, feature] + 0.5)
                    if (
                        abs(gap)
                        > (LEFT if active[margin, group, feature] else limits[margin]) * error
                    ):
                        active[margin, group, feature], changed = 1, True
                        newton = (abs(gap) - LEFT * error) / (2 * curvatures[group, feature] + 1)
                        step = np.copysign(OVER_RELAXATION * np.log1p(2 * newton) / 2, gap)
                        if feature < spikes:
                            steps[group, feature] += step
                        else:
                            for one in range(classes):
                                steps[group, one] += step * scores[feature - spikes, one]
                for one in range(classes):
                    step = min(max(steps[group, one], -LARGEST_STEP), LARGEST_STEP)
                    offsets[margin, group, one] += step
                    steps[group, one] = np.exp(step)
            for row in range(len(probabilities) if changed else 0):
                total = 0.0
                for one in range(classes):
                    probabilities[row, one] *= steps[groups[margin, row], one]
                    total += probabilities[row, one]
                scale = 1 / total
                for one in range(classes):
                    probabilities[row, one] *= scale


@numba.njit(cache=True, nogil=True, fastmath=True)
def _moments(
    probabilities: np.ndarray, real: Observed, groups: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Groups by features: observed less expected, and sums of w x variance and w^2 x variance."""
    scores, spikes = real.scores, real.spikes
    shape, cells = (size, spikes + len(scores)), (size, spikes + 1)  # the last cell holds numbers
    gaps, curvatures, variances = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    holders, totals, largest = np.zeros(cells), np.zeros(cells), np.zeros(cells)
    household, own = np.zeros(cells), np.zeros(cells)  # the latest in each cell, and its weight
    for row, group in enumerate(groups):
        answer, weight = real.answers[row], real.weights[row]
        cell = group, min(answer, spikes)
        if household[cell] != real.households[row] + 1:
            household[cell], own[cell] = real.households[row] + 1, 0
            holders[cell] += 1
        own[cell] += weight
        totals[cell] += weight
        largest[cell] = max(largest[cell], own[cell])
        for feature in range(spikes):
            share = probabilities[row, feature]
            gaps[group, feature] -= weight * share
            curvatures[group, feature] += weight * share * (1 - share)
            variances[group, feature] += weight * weight * share * (1 - share)
        for index in range(len(scores)):
            mean, square = 0.0, 0.0
            for one in range(probabilities.shape[1]):
                mean += probabilities[row, one] * scores[index, one]
                square += probabilities[row, one] * scores[index, one] ** 2
            gaps[group, spikes + index] += weight * (scores[index, answer] - mean)
            curvatures[group, spikes + index] += weight * (square - mean * mean)
            variances[group, spikes + index] += weight * weight * (square - mean * mean)

    # The disclosure policy. A rare or dominated cell counts as half the threshold, or as expected
    # if that is less. The safe cells share the rest, so that no difference gives its weight back.
    for group in range(size):
        safe_total, rest, scored = 0.0, 0.0, 0.0
        for one in range(spikes + 1):
            rest += totals[group, one]
            if holders[group, one] < real.least or 2 * largest[group, one] > totals[group, one]:
                holders[group, one] = 0
                totals[group, one] = min(real.least / 2, -gaps[group, one]) if one < spikes else 0
                rest -= totals[group, one]
            else:
                safe_total += totals[group, one]
                if len(scores) and (one == spikes or scores[0, one] != 0):
                    scored += holders[group, one]
        for one in range(spikes):
            scale = rest / safe_total if holders[group, one] else 1.0
            gaps[group, one] += totals[group, one] * scale
        for feature in range(shape[1]):
            if not safe_total or (feature >= spikes and scored < 2 * real.least):
                gaps[group, feature] = 0
    return gaps, curvatures, variances
