"""Rows as members of households. `sizes` counts each one's members, in rows sorted by household."""

from collections.abc import Mapping

import numpy as np

from raysynth.survey.variable import Variable

SAME_WEIGHT = 2e-3  # a relative tolerance, since a further weight is kept to four digits
STRAYS = 0.02  # the share of households that may break a pattern without refuting it


def first_rows(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes


def owners(sizes: np.ndarray) -> np.ndarray:
    """Each row's household: the sizes 2, 1 give 0, 0, 1."""
    return np.repeat(np.arange(len(sizes)), sizes)


def positions(sizes: np.ndarray) -> np.ndarray:
    """Each row's place in its household, from 1."""
    return np.arange(1, sizes.sum() + 1) - np.repeat(first_rows(sizes), sizes)


def member_rows(sizes: np.ndarray, households: np.ndarray) -> np.ndarray:
    """The rows of these households, in their order."""
    chosen = sizes[households]
    return np.repeat(first_rows(sizes)[households], chosen) + positions(chosen) - 1


def weight_is_shared(weights: np.ndarray, households: np.ndarray) -> bool:
    """Whether the members of nearly every household have the same weight."""
    means = _means(weights, households)
    differing = np.bincount(households, np.abs(weights - means) > SAME_WEIGHT * means) > 0
    return bool(differing.sum() <= STRAYS * (np.bincount(households) > 1).sum())


def household_weights(
    weights: np.ndarray, households: np.ndarray, further: Mapping[str, Variable]
) -> tuple[np.ndarray, str]:
    """For each row, the weight of its household; and a phrase that says where it came from."""
    if weight_is_shared(weights, households):
        return _means(weights, households), "that of its members"
    for name, ratios in further.items():
        own = np.nan_to_num(np.asarray(ratios.numbers)) * weights
        if (own > 0).all() and weight_is_shared(own, households):
            return _means(own, households), name
    return _means(weights, households), "the mean of its members'"


def _means(values: np.ndarray, households: np.ndarray) -> np.ndarray:
    return (np.bincount(households, values) / np.bincount(households))[households]
