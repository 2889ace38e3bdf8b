"""A survey file coded as the arrays that all metrics share."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from raysynth.disclosure.copy_filter import answer_hashes
from raysynth.metrics.core.scheme import CodingScheme
from raysynth.survey.design import Design
from raysynth.survey.survey import Survey

TOTAL_MASS = 2**52  # a double holds every integer up to this exactly
CHARTED_LABELS = 12  # the most bars for labels in a variable's figure


@dataclass(frozen=True)
class CodedRows:
    """Arrays are variables by rows, so that a variable's answers lie side by side in memory."""

    scheme: CodingScheme
    codes: np.ndarray  # each answer's label, or NUMBER
    levels: np.ndarray  # each answer's label or bin
    numbers: np.ndarray  # of the numeric variables only; NaN where the answer is a label
    weights: np.ndarray  # sum to 1
    households: np.ndarray  # numbered from 0
    household_ratios: np.ndarray  # the household's weight over the row's
    population: float
    design: Design

    @classmethod
    def of(cls, survey: Survey, scheme: CodingScheme) -> Self:
        codes = np.empty((len(scheme.codings), len(survey)), np.int32)
        levels, numbers = np.empty_like(codes), []
        for index, coding in enumerate(scheme.codings):
            variable = survey.variables[coding.name]
            codes[index] = coding.codes(variable)
            levels[index] = coding.levels(codes[index], variable.numbers)
            if coding.scale:
                numbers.append(variable.numbers)
        stacked = np.array(numbers, np.float64).reshape(-1, len(survey))
        households = pd.factorize(survey.households)[0]
        weights = survey.weights / survey.population
        ratios = survey.household_weights / survey.weights
        sampling = weights, households, ratios, survey.population, survey.design
        return cls(scheme, codes, levels, stacked, *sampling)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def household_count(self) -> int:
        return int(self.households.max()) + 1

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            codes=self.codes.take(rows, axis=1),
            levels=self.levels.take(rows, axis=1),
            numbers=self.numbers.take(rows, axis=1),
            weights=self.weights[rows] / self.weights[rows].sum(),
            households=pd.factorize(self.households[rows])[0],
            household_ratios=self.household_ratios[rows],
            design=self.design.take(rows),
        )

    def shuffled_order(self, rng: np.random.Generator) -> np.ndarray:
        """Row numbers, household by household in a random order."""
        return np.argsort(rng.permutation(self.household_count)[self.households], stable=True)

    def thinned(self, size: int, rng: np.random.Generator) -> Self:
        """At most `size` rows, drawn as whole households with equal chances."""
        return self if size >= len(self) else self.take(self.shuffled_order(rng)[:size])

    def halves(self, rng: np.random.Generator) -> tuple[Self, Self]:
        """Two parts that share no household."""
        count = self.household_count
        first = (rng.permutation(count) < count // 2)[self.households]
        return self.take(np.flatnonzero(first)), self.take(np.flatnonzero(~first))

    def joined(self, other: Self | None) -> Self:
        """These rows, then the other's. Each file weighs as much as it has rows."""
        if other is None:
            return self
        weights = np.append(self.weights * len(self), other.weights * len(other))
        return replace(
            self,
            codes=np.hstack([self.codes, other.codes]),
            levels=np.hstack([self.levels, other.levels]),
            numbers=np.hstack([self.numbers, other.numbers]),
            weights=weights / weights.sum(),
            households=np.append(self.households, other.households + self.household_count),
            household_ratios=np.append(self.household_ratios, other.household_ratios),
            design=Design(),
        )

    def number(self, variable: int) -> np.ndarray:
        return self.numbers[self.scheme.numeric.index(variable)]

    def level_counts(self) -> np.ndarray:
        """For each variable, how long an array must be to be indexed by its levels."""
        return self.levels.max(axis=1).astype(np.int64) + 1

    def common(self, variable: int, size: int = 0) -> np.ndarray:
        """For each of at least `size` levels, whether its weighted share may be shown."""
        levels = self.levels[variable]
        size = max(size, levels.max() + 1)
        return self.scheme.policy.safe_cells(levels, self.households, self.weights, size)

    def charted(self, variable: int, size: int = 0) -> np.ndarray:
        """Flags the levels that get a bar of their own. The others share one, which is safe."""
        levels, shown = self.levels[variable], self.common(variable, size)
        shares = np.bincount(levels, self.weights, len(shown))
        bins = self.scheme.codings[variable].bins
        heaviest = bins + np.argsort(-shares[bins:] * shown[bins:], stable=True)
        shown[heaviest[CHARTED_LABELS:]] = False
        # An unsafe remainder could be had by subtraction, so it takes in the smallest bars.
        while shown.any() and (rest := ~shown[levels]).any():
            if self.scheme.policy.is_safe(self.households[rest], self.weights[rest]):
                break
            shown[np.where(shown, shares, np.inf).argmin()] = False
        return shown

    def answer_hashes(self, variable: int, binned: bool = False) -> np.ndarray:
        """A 64-bit hash of each row's answer. A sum of them identifies a combination of answers."""
        if binned:
            return answer_hashes(variable, self.levels[variable], None)
        numbers = self.number(variable) if self.scheme.codings[variable].scale else None
        return answer_hashes(variable, self.codes[variable], numbers)

    def records(self, variables: list[int] | None = None, binned: bool = False) -> np.ndarray:
        """A hash of each row's answers to these variables, or to all."""
        hashes = np.zeros(len(self), np.uint64)
        for variable in range(len(self.codes)) if variables is None else variables:
            hashes += self.answer_hashes(variable, binned)
        return hashes


def whole_masses(weights: np.ndarray) -> np.ndarray:
    """Shares as positive integers with a fixed total, whose sums and differences are exact."""
    masses = np.maximum(1, np.rint(weights / weights.sum() * TOTAL_MASS)).astype(np.int64)
    masses[masses.argmax()] += TOTAL_MASS - masses.sum()
    return masses
