"""Columns that name another member by person number, such as the mother's or the partner's."""

import numpy as np

from raysynth.survey.cells import parse_codes
from raysynth.survey.survey import Survey
from raysynth.survey.variable import Variable

LEAST_POINTING = 50  # rows
LEAST_TARGETS = 3  # distinct numbers; the codes 1 and 2 of a question to children name members too
AMISS = 0.005  # of them may name nobody, or themselves; a count of siblings often does


def has_pointers(survey: Survey) -> bool:
    numbers = survey.person_numbers
    return numbers is not None and any(
        _points(variable, numbers, survey.households) for variable in survey.answers.values()
    )


def _points(variable: Variable, numbers: np.ndarray, households: np.ndarray) -> bool:
    named = (
        parse_codes(variable.labels)[variable.codes]
        if variable.numbers is None
        else variable.numbers
    )
    highest = numbers.max()
    rows = np.flatnonzero((named >= 1) & (named <= highest))  # others are codes for "none"
    most_amiss, own = AMISS * len(rows), named[rows] == numbers[rows]
    if len(rows) < LEAST_POINTING or own.sum() > most_amiss:
        return False
    starts = households * (highest + 1)
    absent = ~np.isin(starts[rows] + named[rows], starts + numbers)
    return bool((own | absent).sum() <= most_amiss) and len(np.unique(named[rows])) >= LEAST_TARGETS
