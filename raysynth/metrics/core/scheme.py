"""How every file of a comparison is coded: by the real data's labels, bins and scales."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.disclosure.rare_values import ValueCounts
from raysynth.survey.estimators import SLACK, Distribution
from raysynth.survey.survey import Survey
from raysynth.survey.variable import NUMBER, Variable

BINS = 10  # deciles
MAX_NEW_LABELS = 100  # beyond these, a file's unknown labels share a code, which bounds tables


def fit_edges(counts: ValueCounts) -> np.ndarray:
    """Edges of bins that are closed on the left, and that may be published.

    A value with a tenth of the weight or more has a bin to itself, and the other values are cut
    at their weighted deciles. No bin is rare, though one may be empty.
    """
    values, shares = counts.values, counts.weights / counts.weights.sum()
    alone = counts.frequent & ((shares >= 1 / BINS - SLACK) | (len(values) <= BINS))
    spikes, cuts = values[alone], []
    if not alone.all():
        rest = Distribution.of(values[~alone], shares[~alone])
        deciles = np.unique(rest.quantile(np.arange(1, BINS) / BINS))
        cuts = [counts.substitute(cut) for cut in deciles[deciles > rest.values[0]]]
    edges = [-np.inf]
    for edge in np.unique([*cuts, *spikes, *np.nextafter(spikes, np.inf)]):
        sides = counts.between(edges[-1], edge), counts.between(edge, np.inf)
        # An edge beside an empty bin would reveal an extreme, unless it is a common value (spike).
        bounds_spike = edge in spikes or np.nextafter(edge, -np.inf) in spikes
        if all(
            counts.frequent_together(side) or (bounds_spike and not len(side)) for side in sides
        ):
            edges.append(edge)
    return np.array(edges[1:])


@dataclass(frozen=True)
class Scale:
    edges: np.ndarray  # of a numeric variable's bins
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
        variance = np.average((numbers - mean) ** 2, weights=weights)
        if not np.ptp(numbers):  # any other number of the holdout then sets the scale
            variance = np.abs(ranks.values - numbers[0]).max() ** 2 or 1.0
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
class CodingScheme:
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
        return list(self.scales)

    @property
    def scales(self) -> dict[int, Scale]:
        return {index: coding.scale for index, coding in enumerate(self.codings) if coding.scale}
