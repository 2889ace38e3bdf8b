"""Which variables are related: the chi-squared test of independence for every pair.

Among hundreds of variables, many pass a fixed level by chance. Fitting to those would copy the
survey's noise, so the level is Benjamini and Hochberg's (1995).
"""

import numpy as np
from scipy.special import chdtrc

from raysynth.encoding.encoder import Encoder
from raysynth.generators.features import coarse_classes

COARSE = 6  # classes of each variable in the test
GROUPS, NUMBER_GROUPS = 36, 12  # the most classes of a code and of a number in a calibrated table
RANKING_ROWS = 6_000
FALSE_DISCOVERIES = 0.05  # the share of the relations found that may be chance


def state_classes(encoder: Encoder, most: int | None = None) -> np.ndarray:
    """The class of each state."""
    most = most or (NUMBER_GROUPS if encoder.bins else GROUPS)
    return coarse_classes(encoder, np.array(encoder.shares), most)


def most_related(target: np.ndarray, others: np.ndarray, most: int) -> list[int]:
    """The places of up to `most` of the `others` that are related to the target, strongest first.

    Both hold COARSE classes as int8, and `others` is variables by rows.
    """
    cells = others * np.int8(COARSE) + target + COARSE**2 * np.arange(len(others))[:, None]
    counts = np.bincount(cells.ravel(), minlength=COARSE**2 * len(others))
    counts = counts.reshape(-1, COARSE, COARSE)
    theirs, ours = counts.sum(2, keepdims=True), counts.sum(1, keepdims=True)
    chi_squared = len(target) * ((counts**2 / np.maximum(theirs * ours, 1)).sum((1, 2)) - 1)
    freedom = ((theirs > 0).sum((1, 2)) - 1) * ((ours > 0).sum((1, 2)) - 1)
    freedom = np.maximum(freedom, 1)
    ranked = np.argsort((freedom - chi_squared) / np.sqrt(freedom), kind="stable")
    return ranked[discoveries(chi_squared, freedom)[ranked]][:most].tolist()


def discoveries(chi_squared: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Flags the tests that reject independence."""
    chances = chdtrc(np.maximum(freedom, 1), np.maximum(chi_squared, 0))
    levels = FALSE_DISCOVERIES * np.arange(1, len(chances) + 1) / len(chances)
    return chances <= levels[np.sort(chances) <= levels].max(initial=0)
