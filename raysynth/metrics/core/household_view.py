"""A file's rows as households, with members in the order that the real survey suggests."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raysynth.groups.structure import HouseholdStructure
from raysynth.groups.ties import find_carried
from raysynth.metrics.core.base import NotApplicableError
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.rows import CodedRows
from raysynth.survey.members import first_rows
from raysynth.survey.variable import Variable


@dataclass(frozen=True)
class HouseholdView:
    rows: CodedRows  # household by household, the head first
    sizes: np.ndarray
    structure: HouseholdStructure

    @classmethod
    def of(cls, rows: CodedRows, reference: Reference) -> Self:
        sizes = np.bincount(rows.households)
        if sizes.max() == 1 or reference.train.households.max() + 1 == len(reference.train):
            raise NotApplicableError("needs both files to have households, with their key")
        structure = reference.structure
        return cls(
            rows.take(structure.order(as_variables(rows), rows.households)), sizes, structure
        )

    @property
    def heads(self) -> np.ndarray:
        return first_rows(self.sizes)

    @property
    def weights(self) -> np.ndarray:
        """Of the households; they sum to 1."""
        weights = (self.rows.weights * self.rows.household_ratios)[self.heads]
        return weights / weights.sum()

    def tied(self) -> list[int]:
        """The positions of the variables on which members resemble each other most."""
        structure, variables = self.structure, as_variables(self.rows)
        own = {name: one for name, one in variables.items() if name not in structure.shared}
        shared = (one for name, one in variables.items() if name not in own)
        names = find_carried(own, shared, self.sizes, filter(None, (structure.role, structure.age)))
        return [self.rows.scheme.names.index(name) for name in names]


def as_variables(rows: CodedRows) -> dict[str, Variable]:
    """The rows' answers by variable. All labels that the real rows lack become "(unknown)"."""
    return {
        coding.name: Variable(
            np.minimum(rows.codes[index], len(coding.labels)),
            (*coding.labels, "(unknown)"),
            rows.number(index) if coding.scale else None,
        )
        for index, coding in enumerate(rows.scheme.codings)
    }
