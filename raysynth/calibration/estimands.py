"""Estimates that a user asked to preserve, and the swaps of households that meet them.

An estimate b solves sum of weight x terms x (outcome - prediction(b)) = 0; a mean is a regression
on 1 alone. At the survey's b, a row's part of that sum, times the inverse of its slope, is the
row's *influence*. The influences of a sample add up to its estimate less the survey's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from raysynth.constraints.conditions import Condition
from raysynth.survey.members import owners
from raysynth.survey.variable import Variable

AIM, TOLERANCE = 0.03, 0.2  # standard errors; the second leaves room under the promised quarter
FIRST_CHOICE = 128  # households to choose from; more would make every swap take an extreme one
MOST_SWAPS = 20_000

Term = str | Condition  # a variable's number, or 1 where a condition is met and 0 elsewhere


@dataclass(frozen=True)
class Estimand:
    """One domain's mean, share or regression. It has passed the disclosure policy."""

    title: str  # of its analysis
    kind: str
    domain: list[Condition]
    outcome: Term
    terms: list[Term]  # beside the intercept
    estimates: list[float]  # for a total, divided by the population
    errors: list[float]

    def influences(self, variables: Mapping[str, Variable], weights: np.ndarray) -> csr_array:
        """Rows by estimates, in standard errors. The weights sum to 1."""
        table = np.column_stack([_column(one, variables) for one in (self.outcome, *self.terms)])
        used = ~np.isnan(table).any(axis=1)
        for condition in self.domain:
            used &= condition.met(variables[condition.variable])
        if self.kind == "total":
            table, used = np.where(used[:, None], table, 0), np.ones(len(used), dtype=bool)
        outcome, terms = table[used, 0], np.column_stack([np.ones(used.sum()), table[used, 1:]])
        predicted, slopes = terms @ self.estimates, weights[used]
        if self.kind == "logistic":
            predicted = expit(predicted)
            slopes = slopes * predicted * (1 - predicted)
        scaled = terms * self.errors
        parts = scaled @ np.linalg.pinv((scaled.T * slopes) @ scaled, hermitian=True)
        found = np.zeros((len(used), len(self.errors)))
        found[used] = parts * (outcome - predicted)[:, None]
        return csr_array(found)


@dataclass(frozen=True)
class Preserved:
    estimands: tuple[Estimand, ...] = ()
    partly: tuple[str, ...] = ()  # the titles of analyses of which some domain was withheld


def _column(term: Term, variables: Mapping[str, Variable]) -> np.ndarray:
    if isinstance(term, Condition):
        return term.met(variables[term.variable]).astype(float)
    return np.asarray(variables[term].numbers)


def preserve(
    estimands: Sequence[Estimand],
    variables: Mapping[str, Variable],
    weights: np.ndarray,
    sizes: np.ndarray,
    chosen: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, set[str]]:
    """The `chosen` households after the swaps, and the titles of the analyses still missed."""
    kept, own = np.isin(np.arange(len(sizes)), chosen), owners(sizes)
    by_row = hstack([one.influences(variables, weights / weights.sum()) for one in estimands])
    influences = (
        csr_array((weights / weights[kept[own]].sum(), (own, np.arange(len(own))))) @ by_row
    )
    gaps = _swap(csr_array(influences), sizes, kept, rng)
    unmet = (np.abs(gaps) > TOLERANCE) | (kept @ abs(influences) == 0)  # or without a row
    titles = np.repeat([one.title for one in estimands], [len(one.errors) for one in estimands])
    return np.flatnonzero(kept), set(titles[unmet].tolist())


def _swap(
    influences: csr_array, sizes: np.ndarray, kept: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Swap households of one size in `kept` while that lowers the squared gaps. Returns those."""
    gaps, norms, choice = kept @ influences, influences.power(2).sum(axis=1), FIRST_CHOICE

    def best(flags: np.ndarray, gaps: np.ndarray, sign: int) -> tuple[int, np.ndarray]:
        some = np.flatnonzero(flags)
        some = some if len(some) <= choice else rng.choice(some, choice, replace=False)
        one = some[np.argmin(norms[some] + 2 * sign * (influences[some] @ gaps))]
        return one, gaps + sign * influences[[one]].toarray()[0]

    for _ in range(MOST_SWAPS):
        movable = kept & (np.bincount(sizes, ~kept) > 0)[sizes]
        if np.abs(gaps).max() <= AIM or choice > 2 * len(kept) or not movable.any():
            break
        leaving, without = best(movable, gaps, -1)
        coming, after = best(~kept & (sizes == sizes[leaving]), without, 1)
        if after @ after < gaps @ gaps:
            kept[[leaving, coming]], gaps = (False, True), after
        else:
            choice += 1 + choice // 4
    return gaps
