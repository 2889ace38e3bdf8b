"""How every file of a comparison is coded: by the real data's labels, bins and scales."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.disclosure.rare_values import ValueCounts
from raysynth.metrics.core.bins import fit_edges
from raysynth.survey.distribution import Distribution
from raysynth.survey.survey import Survey
from raysynth.survey.variable import NUMBER, Variable

MAX_NEW_LABELS = 100  # beyond these, a file's unknown labels share a code, which bounds tables


@dataclass(frozen=True)
class Scale:
    edges: np.ndarray
    mean: float
    deviation: float
    ranks: Distribution  # of training and holdout rows together, so that it favours neither

    @classmethod
    def of(cls, name: str, surveys: list[Survey], policy: Policy) -> Self:
        columns = [np.asarray(survey.variables[name].numbers) for survey in surveys]
        shares = [survey.weights * len(survey) / survey.population for survey in surveys]
        ranks = Distribution.of(np.concatenate(columns), np.concatenate(shares))
        held = ~np.isnan(columns[0])
        if not held.any():
            return cls(np.empty(0), 0.0, 1.0, ranks)
        numbers, weights = columns[0][held], shares[0][held]
        edges = fit_edges(ValueCounts.of(numbers, weights, surveys[0].households[held], policy))
        mean = np.average(numbers, weights=weights)
        variance = np.average((numbers - mean) ** 2, weights=weights) if np.ptp(numbers) else 1.0
        return cls(edges, float(mean), float(np.sqrt(variance)), ranks)


@dataclass(frozen=True)
class Coding:
    """One variable. Its levels are its bins, if it is numeric, and then its labels."""

    name: str
    labels: tuple[str, ...]
    scale: Scale | None

    @property
    def bins(self) -> int:
        return len(self.scale.edges) + 1 if self.scale else 0

    def codes(self, variable: Variable) -> np.ndarray:
        known = set(self.labels)
        new = [label for label in variable.labels if label not in known][:MAX_NEW_LABELS]
        return variable.codes_in((*self.labels, *new), len(self.labels) + len(new))

    def levels(self, codes: np.ndarray, numbers: np.ndarray | None) -> np.ndarray:
        if self.scale is None or numbers is None:
            return codes
        bins = np.searchsorted(self.scale.edges, numbers, "right")
        return np.where(codes == NUMBER, bins, codes + self.bins)

    def describe(self, level: int) -> dict[str, Any]:
        """A level as plain data. The caller must know that enough households hold it."""
        if self.scale is None or level >= self.bins:
            return {"variable": self.name, "label": self.labels[level - self.bins]}
        edges = [None, *self.scale.edges.tolist(), None]
        return {"variable": self.name, "from": edges[level], "below": edges[level + 1]}


@dataclass(frozen=True)
class Scheme:
    codings: tuple[Coding, ...]
    policy: Policy

    @classmethod
    def of(cls, surveys: list[Survey], policy: Policy) -> Self:
        """`surveys` holds the training rows, and then any holdout."""
        codings = []
        for name, variable in surveys[0].answers.items():
            labels = [label for survey in surveys for label in survey.variables[name].labels]
            scale = None if variable.numbers is None else Scale.of(name, surveys, policy)
            codings.append(Coding(name, tuple(dict.fromkeys(labels)), scale))
        return cls(tuple(codings), policy)

    @property
    def names(self) -> list[str]:
        return [coding.name for coding in self.codings]

    @property
    def numeric(self) -> list[int]:
        """The positions of the numeric variables."""
        return [index for index, coding in enumerate(self.codings) if coding.scale]

    @property
    def scales(self) -> list[Scale]:
        return [coding.scale for coding in self.codings if coding.scale]
