"""Household columns that are worked out from the members: sums, means and counts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from raysynth.constraints.formula_search import MIN_MATCHES, matches, step_of
from raysynth.disclosure.policy import Policy, count_households
from raysynth.io.cells import parse_codes
from raysynth.survey.members import member_rows, owners
from raysynth.survey.variable import MISSING, NUMBER, Variable

SEARCHED_HOUSEHOLDS = 600
MOST_COUNTED = 130  # distinct answers of a variable whose holders may be counted
NEEDED = {"sum": 0.7, "mean": 0.7, "count": 0.97}  # of the households with a result other than 0
ALWAYS = 0.998  # of the households follow a total that every synthetic one must follow


@dataclass(frozen=True)
class Aggregate:
    result: str
    kind: Literal["sum", "mean", "count"]
    source: str | None = None  # None: every member counts
    strict: bool = False  # a member's special code leaves the household without a sum
    label: str | None = None  # count the members who give this answer,
    start: float | None = None  # or who have a number from here on;
    others: bool = False  # or all the other members
    step: float = 1.0  # of the result
    always: bool = False  # whether every household follows it

    @property
    def name(self) -> str:
        """Of the hidden variable that holds its value."""
        return f"({self.kind} of {self.source or 'members'} for {self.result})"

    def values(self, variables: Mapping[str, Variable], sizes: np.ndarray) -> np.ndarray:
        """For each household; NaN where there is none."""
        if self.source is None:
            return sizes.astype(float)
        variable = variables[self.source]
        if self.label is not None:
            parts = (variable.codes_in((self.label,), 1) == 0) != self.others
        elif self.start is not None:
            parts = (np.asarray(variable.numbers) >= self.start) != self.others
        else:
            parts = np.nan_to_num(np.asarray(variable.numbers))
            if self.strict:
                parts[variable.codes_in((MISSING,), 1) == 1] = np.nan
        totals = np.bincount(owners(sizes), parts, len(sizes))
        return totals / sizes if self.kind == "mean" else totals

    def holds(self, values: np.ndarray, result: Variable) -> np.ndarray:
        """Flags households. Without a value, the result is 0 or no number."""
        results = as_numbers(result)
        agree = matches(np.nan_to_num(values), results, self.step)
        return agree | (np.isnan(results) & (np.nan_to_num(values) == 0))


def as_numbers(variable: Variable) -> np.ndarray:
    """Its numbers, also where small counts were taken for codes."""
    if variable.numbers is not None:
        return variable.numbers
    return parse_codes(variable.labels)[variable.codes]


def find_aggregates(
    results: Mapping[str, Variable],
    members: Mapping[str, Variable],
    sizes: np.ndarray,
    policy: Policy,
) -> tuple[Aggregate, ...]:
    """`results` has a row for each household, and `members` one for each person."""
    larger = np.random.default_rng(0).permutation(np.flatnonzero(sizes > 1))
    found, candidates = [], list(_candidates(members, sizes, policy))
    # The candidates' values are computed once, for the households in which most results are sought.
    usual = larger[:SEARCHED_HOUSEHOLDS]
    usual_values = _values(candidates, members, sizes, usual)
    for name, result in results.items():
        numbers = as_numbers(result)
        telling = larger[np.nan_to_num(numbers[larger]) != 0]
        if (
            len(telling) < max(MIN_MATCHES, policy.min_households)
            or len(np.unique(numbers[~np.isnan(numbers)])) < 2
        ):
            continue
        sample, values, tried = usual, usual_values, candidates
        if result.numbers is not None and len(telling) < 0.1 * len(larger):
            sample = np.append(telling[:SEARCHED_HOUSEHOLDS], usual)
            tried = [one for one in candidates if one.kind != "count"] or candidates
            values = _values(tried, members, sizes, sample)
        step, wanted = step_of(np.nan_to_num(numbers)), numbers[sample]
        hits = matches(np.nan_to_num(values), np.nan_to_num(wanted), step)
        shares = hits[:, np.nan_to_num(wanted) != 0].sum(axis=1) / max(
            np.count_nonzero(np.nan_to_num(wanted)), MIN_MATCHES
        )
        needed = np.array([NEEDED[one.kind] for one in tried])
        passed = (shares >= needed) & (hits.mean(axis=1) >= needed)
        passed &= [one.kind == "count" or result.numbers is not None for one in tried]
        if passed.any():
            best = replace(tried[np.argmax(hits.mean(axis=1) * passed)], result=name, step=step)
            broken = policy.censored((~best.holds(best.values(members, sizes), result)).sum())
            found.append(replace(best, always=bool(broken <= (1 - ALWAYS) * len(sizes))))
    return tuple(found)


def _values(
    candidates: list[Aggregate],
    members: Mapping[str, Variable],
    sizes: np.ndarray,
    households: np.ndarray,
) -> np.ndarray:
    rows, chosen = member_rows(sizes, households), sizes[households]
    sample = {name: one.take(rows) for name, one in members.items()}
    return np.array([one.values(sample, chosen) for one in candidates])


def _candidates(
    members: Mapping[str, Variable], sizes: np.ndarray, policy: Policy
) -> Iterator[Aggregate]:
    """The simplest first. They name no answer that few households give."""
    yield Aggregate("", "count")
    households = owners(sizes)
    for name, variable in members.items():
        if variable.numbers is not None:
            for strict in (True, False):
                yield Aggregate("", "sum", name, strict)
                yield Aggregate("", "mean", name, strict)
    for name, variable in members.items():
        ids, firsts, places = np.unique(
            variable.answer_ids(), return_index=True, return_inverse=True
        )
        if len(ids) > MOST_COUNTED:
            continue
        for row in firsts[
            count_households(places, households, len(ids)) >= 4 * policy.min_households
        ]:
            if variable.numbers is not None and variable.codes[row] == NUMBER:
                counted = Aggregate("", "count", name, start=float(variable.numbers[row]))
            else:
                counted = Aggregate("", "count", name, label=variable.labels[variable.codes[row]])
            yield from (counted, replace(counted, others=True))
