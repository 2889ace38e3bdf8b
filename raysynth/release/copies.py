"""Synthetic rows that equal a unique real row, and households that equal a unique real one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysynth.errors import InputError
from raysynth.survey.members import owners
from raysynth.survey.survey import Survey
from raysynth.survey.table import listed
from raysynth.survey.variable import Variable, count_households

NARROW = 0.02  # unseen real rows match this often, or more, in a narrow table
SIZE_CLASSES = (2, 3, 4)  # each has a rate of its own; the last takes in all larger households
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class _Records:
    """Hashes of rows, or of whole households."""

    hashes: np.ndarray
    households: np.ndarray
    weights: np.ndarray

    def whole(self, size_class: int) -> "_Records":
        """The households of this class, whatever the order of their members."""
        sizes = np.bincount(self.households)
        sums = np.zeros(len(sizes), dtype=np.uint64)
        np.add.at(sums, self.households, pd.util.hash_array(self.hashes))
        chosen = np.flatnonzero(np.minimum(sizes, SIZE_CLASSES[-1]) == size_class)
        return _Records(sums[chosen], chosen, np.bincount(self.households, self.weights)[chosen])


class _Limit:
    """The records that one real household alone has, and how often others may match them."""

    def __init__(self, real: _Records, unseen: _Records | None) -> None:
        cells, hashes = pd.factorize(real.hashes)
        holders = count_households(cells, real.households, max(1, len(hashes)))
        self.unique = pd.Index(hashes[holders[: len(hashes)] == 1])
        # Left out, a household would match a unique record wherever it has exactly one twin.
        matches, weights = holders[cells] == 2, real.weights
        if unseen is not None:
            matches, weights = self._matches(unseen), unseen.weights
        rate = float(np.average(matches, weights=weights)) if len(weights) else 0.0
        self.allowed = rate if rate >= NARROW else 0.0

    def enforce(self, records: _Records, kept: np.ndarray, rng: np.random.Generator) -> None:
        """Strike households with a match from `kept`, until matches are at the allowed rate."""
        live = kept[records.households]
        hits = np.bincount(records.households, self._matches(records) & live, len(kept))
        counts = np.bincount(records.households, live, len(kept))
        suspects = rng.permutation(np.flatnonzero(hits))
        rates = np.cumsum(hits[suspects]) / (counts[hits == 0].sum() + np.cumsum(counts[suspects]))
        kept[suspects[np.maximum.accumulate(rates) > self.allowed]] = False

    def _matches(self, records: _Records) -> np.ndarray:
        return self.unique.get_indexer(pd.Index(records.hashes)) >= 0


class Copies:
    """Decides what to redraw. Its hashes live in memory only.

    In a narrow table an unseen person often equals a respondent. Removing every match would
    bias the file and mark members by their absence, so matches are held to the unseen rate.
    """

    def __init__(self, real: Survey, holdout: Survey | None, names: Collection[str]) -> None:
        """`names` are the model's variables."""
        if lacking := [name for name in names if name not in real.variables]:
            raise InputError(f"the rows to exclude lack the model's {listed(lacking)}")
        self.labels = {name: one.labels for name, one in real.answers.items() if name in names}
        seen = _Records(self._hash(real.variables), real.households, real.weights)
        unseen = None
        if holdout is not None:
            unseen = _Records(self._hash(holdout.variables), holdout.households, holdout.weights)
        self.rows = _Limit(seen, unseen)
        self.households = {
            size: _Limit(seen.whole(size), unseen and unseen.whole(size)) for size in SIZE_CLASSES
        }

    def keep(
        self, variables: Mapping[str, Variable], sizes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The households that may stay."""
        rows = _Records(self._hash(variables), owners(sizes), np.ones(sizes.sum()))
        kept = np.ones(len(sizes), dtype=bool)
        for size, limit in self.households.items():
            limit.enforce(rows.whole(size), kept, rng)
        self.rows.enforce(rows, kept, rng)
        return np.flatnonzero(kept)

    def note(self, redrawn: int, units: str) -> str:
        note = f"Redrew {redrawn} {units} for equalling unique real ones."
        if allowed := self.rows.allowed:
            note += f" Up to {allowed:.1%} of the rows may, as so many unseen real ones do."
        return note

    def _hash(self, variables: Mapping[str, Variable]) -> np.ndarray:
        hashes = np.zeros(len(next(iter(variables.values()))), dtype=np.uint64)
        for name, labels in self.labels.items():
            variable = variables[name]
            hashes = hashes * _MULTIPLIER + pd.util.hash_array(variable.codes_in(labels, -2))
            if variable.numbers is not None:
                hashes += pd.util.hash_array(np.nan_to_num(variable.numbers) + 0.0) * _MULTIPLIER
        return hashes
