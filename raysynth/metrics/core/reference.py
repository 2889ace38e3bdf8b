"""The real data that synthetic files are scored against, and the protocol of a pool of workers."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from raysynth.disclosure.outliers import outlier_limits, trim_weights
from raysynth.disclosure.policy import Policy
from raysynth.groups.structure import HouseholdStructure
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.core.scheme import CodingScheme
from raysynth.survey.survey import Survey

Limits = dict[str, tuple[float, float]]  # of the variables that have outliers


class Reference:
    """The rows that a generator saw, and real rows that it did not. Each is encoded once.

    Metrics see real rows only without their outliers, so no score or estimate can give one back.
    Synthetic numbers are clipped as the training rows' are, as they may hold a copy of an outlier.
    """

    def __init__(
        self, train: Survey, holdout: Survey | None = None, policy: Policy | None = None
    ) -> None:
        self.train, self.holdout, self.policy = train, holdout, policy or Policy()
        self._latest: tuple[Survey, CodedRows] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Encodings are quicker to make again than to send."""
        return Reference, (self.train, self.holdout, self.policy)

    @cached_property
    def limits(self) -> list[Limits]:
        """Of the training rows, and then of any holdout."""
        return [_limits(survey, self.policy) for survey in self._real]

    @cached_property
    def scheme(self) -> CodingScheme:
        return CodingScheme.of(self._protected, self.policy)

    @cached_property
    def train_rows(self) -> CodedRows:
        return CodedRows.of(self._protected[0], self.scheme)

    @cached_property
    def holdout_rows(self) -> CodedRows | None:
        return None if self.holdout is None else CodedRows.of(self._protected[1], self.scheme)

    @cached_property
    def _real(self) -> list[Survey]:
        """The training rows, then any holdout, whose weights are trimmed here as theirs were."""
        if self.holdout is None:
            return [self.train]
        holdout = copy.copy(self.holdout)
        holdout.weights = trim_weights(holdout.weights, holdout.households)
        return [self.train, holdout]

    @cached_property
    def _protected(self) -> list[Survey]:
        return list(map(clip_numbers, self._real, self.limits))

    @cached_property
    def structure(self) -> HouseholdStructure:
        return HouseholdStructure.of(self.train, self.policy)

    def encode(self, synthetic: Survey) -> CodedRows:
        latest = self._latest
        if latest is None or latest[0] is not synthetic:
            rows = CodedRows.of(clip_numbers(synthetic, self.limits[0]), self.scheme)
            latest = self._latest = synthetic, rows
        return latest[1]


def _limits(survey: Survey, policy: Policy) -> Limits:
    limits = {
        name: outlier_limits(variable.numbers, survey.weights, survey.households, policy)
        for name, variable in survey.answers.items()
        if variable.numbers is not None
    }
    return {name: ends for name, ends in limits.items() if np.isfinite(ends).any()}


def clip_numbers(survey: Survey, limits: Limits) -> Survey:
    clipped = copy.copy(survey)
    clipped.variables = dict(survey.variables)
    for name, ends in limits.items():
        numbers = np.asarray(survey.variables[name].numbers).clip(*ends)
        clipped.variables[name] = replace(survey.variables[name], numbers=numbers)
    return clipped


Task = Callable[[Reference, Survey], Any]  # picklable and seeded; takes the synthetic survey


class Pool(Protocol):
    def map(self, tasks: Sequence[Task], synthetic: Survey) -> list[Any]:
        """Each task's answer, in order. The pool supplies the reference."""
