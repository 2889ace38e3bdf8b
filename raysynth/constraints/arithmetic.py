"""The terms of a written rule, and their values in each row. A value is NaN where it has none."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from raysynth.io.dates import iso_days
from raysynth.survey.variable import Variable

Variables = Mapping[str, Variable]


class Name(str):
    """A column, as against a literal."""


class Operation(NamedTuple):
    function: Callable[..., np.ndarray]
    arguments: list["Sum"]


Term = str | Operation
Sum = list[tuple[int, Term]]  # terms with their signs


def _round(numbers: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    """Halves go away from zero, as in SPSS, SAS and spreadsheets."""
    scale = 10.0**decimals
    return np.sign(numbers) * np.floor(np.round(np.abs(numbers) * scale, 9) + 0.5) / scale


def _date_part(part: Callable[[pd.DatetimeIndex], pd.Index]) -> Callable[..., np.ndarray]:
    def of(days: np.ndarray) -> np.ndarray:
        whole = np.floor(np.where(np.abs(days) < 3e6, days, np.nan))
        return np.asarray(part(pd.DatetimeIndex(np.atleast_1d(whole).astype("M8[D]"))), float)

    return of


OPERATORS = {"*": np.multiply, "/": np.divide, "^": np.power}
FUNCTIONS: dict[str, tuple[Callable[..., np.ndarray], int]] = {  # with their number of arguments
    "round": (_round, 2),
    "floor": (lambda numbers: np.floor(np.round(numbers, 9)), 1),
    "abs": (np.abs, 1),
    "year": (_date_part(lambda dates: dates.year), 1),
    "month": (_date_part(lambda dates: dates.month), 1),
    "day": (_date_part(lambda dates: dates.day), 1),
    "weekday": (_date_part(lambda dates: dates.day_of_week + 1), 1),
}


def number_in(text: str) -> float:
    """A number, or a date as the days that date columns hold. NaN for other text."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return float(iso_days([text])[0])
    return float(pd.to_numeric(text, errors="coerce"))


def numbers_of(variable: Variable) -> np.ndarray:
    if variable.numbers is not None:
        return variable.numbers
    return np.array([number_in(label) for label in variable.labels])[variable.codes]


def names_in(terms: Sum) -> set[str]:
    operations = (term for _, term in terms if isinstance(term, Operation))
    own = {str(term) for _, term in terms if isinstance(term, Name)}
    return own.union(*(names_in(argument) for one in operations for argument in one.arguments))


def value_of(terms: Sum, variables: Variables) -> np.ndarray:
    def value(term: Term) -> np.ndarray | float:
        if isinstance(term, Operation):
            return term.function(*(value_of(one, variables) for one in term.arguments))
        return numbers_of(variables[term]) if isinstance(term, Name) else number_in(term)

    with np.errstate(all="ignore"):  # a division by 0 has no value
        total = np.asarray(sum(sign * value(term) for sign, term in terms))
    return np.where(np.isfinite(total), total, np.nan)
