"""Whether rows that share a key have more in common than rows that do not."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from raysynth.survey.inference.profile import Profile

MOST_PAIRS = 4_000
CLASSES = 10  # into which a number is cut, so that near values agree too
MIN_Z = 4.5  # chance passes this once in 150,000 columns
MIN_EFFECT = 0.1  # the relative difference between the two rates of disagreement


def spaced(pairs: np.ndarray) -> np.ndarray:
    """At most MOST_PAIRS of these pairs of rows, from all over the file."""
    return pairs[:: -(-len(pairs) // MOST_PAIRS) or 1]


def neighbours(rows: np.ndarray) -> np.ndarray:
    """Each of these rows, paired with the next."""
    return np.column_stack([rows[:-1], rows[1:]])


def differ(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each pair of rows, whether their codes differ."""
    differing: np.ndarray = codes[pairs[:, 0]] != codes[pairs[:, 1]]
    return differing


def rows_are_related(
    key: Profile, weights: np.ndarray, columns: Iterable[Profile], adjacent: bool
) -> bool:
    """Whether, in the weight or any column, pairs within groups disagree at another rate.

    Members agree more often than strangers on their region, and less often on their role. If the
    groups are `adjacent` rows, the strangers are neighbours too: in a file that is sorted by
    region, any two neighbours agree on it.
    """
    codes = key.cells.codes
    rows = np.flatnonzero(key.cells.filled[codes])
    mixed = rows if adjacent else np.random.default_rng(0).permutation(rows)
    grouped = mixed[np.argsort(codes[mixed], kind="stable")]
    within, between = neighbours(grouped), neighbours(mixed)
    within, between = within[~differ(codes, within)], between[differ(codes, between)]
    return pairs_differ(within, between, weights, columns)


def pairs_differ(
    within: np.ndarray, between: np.ndarray, weights: np.ndarray, columns: Iterable[Profile]
) -> bool:
    """Whether two sets of pairs of rows disagree at different rates, in the weight or a column."""
    within, between = spaced(within), spaced(between)
    if not (len(within) and len(between)):
        return False
    classes = (one.classes(CLASSES)[one.cells.codes] for one in columns)
    return any(
        _rates_differ(differ(values, within), differ(values, between))
        for values in chain([weights], classes)
    )


def _rates_differ(first: np.ndarray, second: np.ndarray) -> bool:
    """A z-test of two proportions, with a least effect."""
    pooled = np.append(first, second).mean()
    error = np.sqrt(pooled * (1 - pooled) * (1 / len(first) + 1 / len(second)))
    return bool(abs(first.mean() - second.mean()) > max(MIN_Z * error, MIN_EFFECT * second.mean()))
