"""Columns that name another member by person number, such as the mother's or the partner's."""

from dataclasses import replace

import numpy as np
import pandas as pd

from raysynth.disclosure.policy import Policy
from raysynth.groups.aggregates import as_numbers
from raysynth.io.cells import parse_codes
from raysynth.survey.members import owners, positions
from raysynth.survey.survey import Survey
from raysynth.survey.variable import Variable

LEAST_POINTING = 50  # rows
LEAST_TARGETS = 3  # distinct numbers; the codes 1 and 2 of a question to children name members too
AMISS = 0.005  # of them may name nobody, or themselves; a count of siblings often does


def find_pointers(survey: Survey, policy: Policy) -> list[str]:
    if not (numbers := survey.person_numbers).any():
        return []
    answers = survey.answers.items()
    return [
        name
        for name, one in answers
        if _points(as_numbers(one), numbers, survey.households, policy)
    ]


def repointed(variable: Variable, numbers: np.ndarray, sizes: np.ndarray) -> Variable:
    """Naming members by their places among these rows, which become their numbers."""
    named = as_numbers(variable)
    targets = _targets(named, numbers, owners(sizes))
    places = np.where(targets < 0, named, positions(sizes)[targets])
    if variable.numbers is not None:
        return replace(variable, numbers=places)
    codes = _first_places(places, parse_codes(variable.labels))
    return replace(variable, codes=np.where(np.minimum(targets, codes) < 0, variable.codes, codes))


def _points(named: np.ndarray, numbers: np.ndarray, households: np.ndarray, policy: Policy) -> bool:
    pointing = (named >= 1) & (named <= numbers.max())  # others are codes for "none"

    def are_few(rows: np.ndarray) -> bool:
        return rows.sum() <= AMISS * pointing.sum() or not policy.is_frequent(households[rows])

    own = pointing & (named == numbers)
    if pointing.sum() < LEAST_POINTING or not are_few(own):
        return False
    amiss = own | (pointing & (_targets(named, numbers, households) < 0))
    return are_few(amiss) and len(np.unique(named[pointing & ~amiss])) >= LEAST_TARGETS


def _targets(named: np.ndarray, numbers: np.ndarray, households: np.ndarray) -> np.ndarray:
    """The row of each named member, or -1."""
    starts, pointing = households * (numbers.max() + 1), (named >= 1) & (named <= numbers.max())
    return np.where(pointing, _first_places(starts + named, starts + numbers), -1)


def _first_places(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    distinct, firsts = np.unique(among, return_index=True)
    return np.append(firsts, -1).astype(np.int32)[pd.Index(distinct).get_indexer(pd.Index(values))]
