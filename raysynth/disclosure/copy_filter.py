"""The filter of synthetic rows and households that equal a unique real one.

Records are compared by 64-bit hashes. These identify respondents, so they are never stored.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysynth.disclosure.policy import count_households

NARROW = 0.02  # a table is narrow if unseen real rows match a unique one this often
SIZE_CLASSES = (2, 3, 4)  # each has a rate of its own; the last takes in all larger households


def answer_hashes(variable: int, codes: np.ndarray, numbers: np.ndarray | None) -> np.ndarray:
    """A hash of each row's answer to one variable. Their sum over variables is the row's hash."""
    hashes = pd.util.hash_array(codes.astype(np.int64) + (variable + 1 << 32))
    if numbers is not None:
        hashes ^= pd.util.hash_array(np.nan_to_num(numbers) + 0.0)  # -0.0 + 0.0 has the bits of 0.0
    return pd.util.hash_array(hashes)


def household_hashes(row_hashes: np.ndarray, households: np.ndarray) -> np.ndarray:
    """A hash of each household, whatever the order of its members."""
    sums = np.zeros(households.max(initial=-1) + 1, dtype=np.uint64)
    np.add.at(sums, households, pd.util.hash_array(row_hashes))
    return sums


@dataclass(frozen=True)
class Records:
    """Hashes of rows, or of whole households."""

    hashes: np.ndarray
    households: np.ndarray
    weights: np.ndarray

    def of_households(self, size_class: int) -> "Records":
        sizes, weights = np.bincount(self.households), np.bincount(self.households, self.weights)
        chosen = np.flatnonzero(np.minimum(sizes, SIZE_CLASSES[-1]) == size_class)
        return Records(
            household_hashes(self.hashes, self.households)[chosen], chosen, weights[chosen]
        )


class CopyFilter:
    """Decides which households to draw again.

    In a narrow table an unseen person often equals a respondent. Removing every match would
    bias the file and mark members by their absence, so matches are held to the unseen rate.
    """

    def __init__(self, real: Records, holdout: Records | None) -> None:
        self._rows = _Uniques(real, holdout)
        self._households = {
            size: _Uniques(real.of_households(size), holdout and holdout.of_households(size))
            for size in SIZE_CLASSES
        }

    @property
    def allowed_rate(self) -> float:
        """The share of rows that may equal a unique real one."""
        return self._rows.allowed_rate

    def keep(self, synthetic: Records, rng: np.random.Generator) -> np.ndarray:
        """The numbers of the households that may stay."""
        kept = np.ones(synthetic.households.max() + 1, dtype=bool)
        for size, uniques in self._households.items():
            uniques.strike(synthetic.of_households(size), kept, rng)
        self._rows.strike(synthetic, kept, rng)
        return np.flatnonzero(kept)


class _Uniques:
    """The records that one real household alone has, and how often others may match them."""

    def __init__(self, real: Records, holdout: Records | None) -> None:
        cells, hashes = pd.factorize(real.hashes)
        holders = count_households(cells, real.households, max(1, len(hashes)))
        self.hashes = pd.Index(hashes[holders[: len(hashes)] == 1])
        # Leave one out: a household would match a unique record wherever it has exactly one twin.
        matches, weights = holders[cells] == 2, real.weights
        if holdout is not None:
            matches, weights = self._matches(holdout), holdout.weights
        rate = float(np.average(matches, weights=weights)) if len(weights) else 0.0
        self.allowed_rate = rate if rate >= NARROW else 0.0

    def strike(self, records: Records, kept: np.ndarray, rng: np.random.Generator) -> None:
        """Strike households with a match from `kept`, until matches are at the allowed rate."""
        live = kept[records.households]
        hits = np.bincount(records.households, self._matches(records) & live, len(kept))
        counts = np.bincount(records.households, live, len(kept))
        suspects = rng.permutation(np.flatnonzero(hits))
        rates = np.cumsum(hits[suspects]) / (counts[hits == 0].sum() + np.cumsum(counts[suspects]))
        kept[suspects[np.maximum.accumulate(rates) > self.allowed_rate]] = False

    def _matches(self, records: Records) -> np.ndarray:
        return self.hashes.get_indexer(pd.Index(records.hashes)) >= 0
