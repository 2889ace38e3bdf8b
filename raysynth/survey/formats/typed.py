"""Synthetic columns for formats that tell numbers and dates from text."""

import datetime

import numpy as np
import pandas as pd

from raysynth.survey import dates, dtypes
from raysynth.survey.cells import EXACT_INTEGERS, Cells
from raysynth.survey.schema import MISSING_TAG, Column

Value = bool | float | str | datetime.date | datetime.time | None


def typed_values(series: pd.Series, column: Column) -> tuple[list[Value], np.ndarray]:
    """The distinct values, and each row's place among them. Words among numbers stay words."""
    cells = Cells.from_series(series)
    values: list[Value] = [text or None for text in cells.texts.to_pylist()]
    if column.kind == "date" or dtypes.holds_dates(column.dtype):
        days = dates.read_dates(str(series.name), cells, column.date_format).days
        timed = column.precision == "second" or (days % 1 > 0).any()
        found = dates.to_moments(days).astype("datetime64[s]" if timed else "datetime64[D]")
        values = [day or text for day, text in zip(found.tolist(), values, strict=True)]
    elif column.dtype == "object[time]":
        values = [datetime.time.fromisoformat(str(text)) if text else None for text in values]
    elif dtypes.family(column.dtype) == "b" or column.dtype == "object[boolean]":
        values = [None if text is None else text == "True" for text in values]
    elif _holds_numbers(column):
        exact = np.abs(cells.numbers) <= (
            EXACT_INTEGERS if column.kind == "categorical" else np.inf
        )
        values = [
            number if fits else text
            for number, fits, text in zip(cells.numbers.tolist(), exact, values, strict=True)
        ]
    return values, cells.codes


def is_tag(value: Value) -> bool:
    return isinstance(value, str) and MISSING_TAG.fullmatch(value) is not None


def _holds_numbers(column: Column) -> bool:
    inner = column.dtype.removeprefix("category[").removesuffix("]")
    amounts = column.kind in ("numeric", "weight", "further_weight")
    return amounts or any(dtypes.family(dtype) in "iuf" for dtype in (column.dtype, inner))
