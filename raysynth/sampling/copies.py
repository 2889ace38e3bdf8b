"""The real rows that a sample must not copy, coded as the model's variables."""

from collections.abc import Collection, Mapping

import numpy as np

from raysynth.disclosure.copy_filter import CopyFilter, Records, answer_hashes
from raysynth.errors import InputError
from raysynth.io.table import listed
from raysynth.survey.members import owners
from raysynth.survey.survey import Survey
from raysynth.survey.variable import Variable

OTHER_LABEL = -2


class RealRows:
    def __init__(self, real: Survey, holdout: Survey | None, names: Collection[str]) -> None:
        """`names` are the model's variables."""
        if lacking := [name for name in names if name not in real.variables]:
            raise InputError(f"the rows to exclude lack the model's {listed(lacking)}")
        self.labels = {name: one.labels for name, one in real.answers.items() if name in names}

        def records(survey: Survey) -> Records:
            return Records(self._hashes(survey.variables), survey.households, survey.weights)

        self.filter = CopyFilter(records(real), None if holdout is None else records(holdout))

    def keep(
        self, variables: Mapping[str, Variable], sizes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The numbers of the households that may stay."""
        rows = Records(self._hashes(variables), owners(sizes), np.ones(sizes.sum()))
        return self.filter.keep(rows, rng)

    def note(self, redrawn: int, units: str) -> str:
        note = f"Redrew {redrawn} {units} for equalling unique real ones."
        if allowed := self.filter.allowed_rate:
            note += f" Up to {allowed:.1%} of the rows may, as so many unseen real ones do."
        return note

    def _hashes(self, variables: Mapping[str, Variable]) -> np.ndarray:
        hashes = np.zeros(len(next(iter(variables.values()))), dtype=np.uint64)
        for place, (name, labels) in enumerate(self.labels.items()):
            variable = variables[name]
            hashes += answer_hashes(place, variable.codes_in(labels, OTHER_LABEL), variable.numbers)
        return hashes
