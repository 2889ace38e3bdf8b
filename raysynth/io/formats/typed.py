"""Synthetic columns for formats that tell numbers and dates from text."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from raysynth.io import dates, dtypes
from raysynth.io.cells import CLOCK, EXACT_INTEGERS, PADDED_NUMBER, Cells, parse_seconds
from raysynth.io.limits import Capacity
from raysynth.schema import CODED, MISSING_TAG, Column

Value = bool | float | str | datetime.date | datetime.timedelta | None


def typed_values(
    series: pd.Series, column: Column, capacity: Capacity
) -> tuple[list[Value], np.ndarray]:
    """The distinct values, and each row's place among them.

    The values include the column's special codes, drawn or not, so that its type in the file does
    not depend on the draw. Words among numbers stay words, and numbers among dates stay numbers.
    """
    name, cells = str(series.name), Cells.from_series(series)
    listed = column.special if column.kind != "date" or holds_dates(column) else ()
    texts = pa.concat_arrays([cells.texts, pa.array(listed, pa.string())])
    cells = Cells.from_texts(cells.codes, texts)
    capacity.check_texts(cells.texts, name)
    values: list[Value] = [text or None for text in cells.texts.to_pylist()]
    if dtypes.family(column.dtype) == "b" or column.dtype == "object[boolean]":
        return [None if text is None else text == "True" for text in values], cells.codes
    if _holds_numbers(column) or holds_dates(column) or dtypes.holds_times(column.dtype):
        exact = ~np.isnan(cells.numbers)
        if column.kind in CODED:
            exact &= ~cells.matches(PADDED_NUMBER)
            exact &= (np.abs(cells.numbers) <= EXACT_INTEGERS) | (column.source is not None)
        capacity.check_numbers(cells.numbers[exact], name)
        values = _replaced(values, exact, cells.numbers)
    if holds_dates(column):
        days = dates.read_dates(name, cells, column.date_format).days
        timed = column.precision in ("second", "minute") or (days % 1 > 0).any()
        moments = dates.to_moments(days).astype("datetime64[s]" if timed else "datetime64[D]")
        values = _replaced(values, ~np.isnan(days), moments)
    elif dtypes.holds_times(column.dtype):
        seconds = parse_seconds(cells.texts)
        spans = ~np.isnan(seconds) if dtypes.family(column.dtype) == "m" else cells.matches(CLOCK)
        values = _replaced(values, spans, np.rint(seconds * 10**6).astype("timedelta64[us]"))
    return values, cells.codes


def holds_dates(column: Column) -> bool:
    """Whether to write dates. Text or 20240131 from SPSS, Stata or SAS is written as it came."""
    return dtypes.holds_dates(column.dtype) or (column.kind == "date" and column.source is None)


def is_tag(value: Value) -> bool:
    return isinstance(value, str) and MISSING_TAG.fullmatch(value) is not None


def _replaced(values: list[Value], chosen: np.ndarray, others: np.ndarray) -> list[Value]:
    triples = zip(values, chosen, others.tolist(), strict=True)
    return [other if choose else value for value, choose, other in triples]


def _holds_numbers(column: Column) -> bool:
    inner = column.dtype.removeprefix("category[").removesuffix("]")
    amounts = column.kind in ("numeric", "weight", "further_weight") and column.source is None
    typed = any(dtypes.family(dtype) in "iuf" for dtype in (column.dtype, inner))
    return amounts or typed or column.dtype == "object[number]"
