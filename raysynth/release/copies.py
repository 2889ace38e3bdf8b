"""Synthetic rows that equal a unique real row."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from raysynth.errors import InputError
from raysynth.survey.survey import Survey
from raysynth.survey.table import listed
from raysynth.survey.variable import Variable, count_households

NARROW = 0.02  # unseen real rows match this often, or more, in a narrow table
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Copies:
    """Decides which rows to redraw. Its hashes live in memory only.

    In a narrow table an unseen person often equals a respondent. Removing every match would
    bias the file and mark members by their absence, so matches are held to the unseen rate.
    """

    def __init__(self, real: Survey, holdout: Survey | None, names: Collection[str]) -> None:
        """`names` are the model's variables."""
        if lacking := [name for name in names if name not in real.variables]:
            raise InputError(f"the rows to exclude lack the model's {listed(lacking)}")
        self.answers = {name: one for name, one in real.answers.items() if name in names}
        cells, hashes = pd.factorize(self._hash(real.variables))
        holders = count_households(cells, real.households, len(hashes))
        self.unique = pd.Index(hashes[holders == 1])
        if holdout is not None:
            rate = np.average(self._matches(holdout.variables), weights=holdout.weights)
        else:
            # Left out, a household would match a unique row wherever it has exactly one twin.
            rate = np.average(holders[cells] == 2, weights=real.weights)
        self.allowed = float(rate) if rate >= NARROW else 0.0
        self.redrawn = 0

    def keep(self, variables: Mapping[str, Variable], rng: np.random.Generator) -> np.ndarray:
        matches = self._matches(variables)
        copies = rng.permutation(np.flatnonzero(matches))
        room = int(self.allowed / (1 - min(self.allowed, 0.999)) * (~matches).sum())
        matches[copies[:room]] = False
        self.redrawn += int(matches.sum())
        return np.flatnonzero(~matches)

    def _matches(self, variables: Mapping[str, Variable]) -> np.ndarray:
        return self.unique.get_indexer(pd.Index(self._hash(variables))) >= 0

    def _hash(self, variables: Mapping[str, Variable]) -> np.ndarray:
        hashes = np.zeros(len(next(iter(variables.values()))), dtype=np.uint64)
        for name, real in self.answers.items():
            variable = variables[name]
            hashes = hashes * _MULTIPLIER + pd.util.hash_array(variable.codes_in(real.labels, -2))
            if variable.numbers is not None:
                hashes += pd.util.hash_array(np.nan_to_num(variable.numbers) + 0.0) * _MULTIPLIER
        return hashes

    def note(self) -> str:
        note = f"Redrew {self.redrawn} rows that equalled a unique real row."
        if self.allowed:
            note += f" Such matches are held to {self.allowed:.1%}, the rate of unseen real rows."
        return note
