"""Texts and numbers back to the pandas types in which they came.

A column's `dtype` is pandas' name for it, or `category[...]` around the type of its categories, or
`object[...]` around what the objects are. Where the type cannot hold a value, a wider one is used:
300 in an int8 column makes it Int64, and the missing code ".a" makes it a column of objects.
"""

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.io import cells
from raysynth.schema import CODED, Column


def _number(text: str) -> object:
    """The text as an int or a float, if it is a number."""
    if re.match(cells.PLAIN_NUMBER, text) is None:
        return text
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def _exact_number(text: str) -> object:
    """Like `_number`, but a code such as 01, which a number would spell otherwise, stays text."""
    return number if str(number := _number(text)) == text else text


def _duration(text: str) -> datetime.timedelta:
    return datetime.timedelta(seconds=cells.parse_seconds(pa.array([text]))[0])


def _or_code(parse: Callable[[str], object]) -> Callable[[str], object]:
    """A parser of dates or times that lets codes such as -9 and ".a" through."""

    def parsed(text: str) -> object:
        with suppress(ValueError):
            if re.match(cells.PLAIN_NUMBER, text) is None:
                return parse(text)
        return _exact_number(text)

    return parsed


PARSERS: dict[str, Callable[[str], object]] = {
    "object[boolean]": {"True": True, "False": False}.__getitem__,
    "object[number]": _exact_number,
    "object[date]": _or_code(datetime.date.fromisoformat),
    "object[datetime]": _or_code(datetime.datetime.fromisoformat),
    "object[time]": _or_code(datetime.time.fromisoformat),
    "object[duration]": _or_code(_duration),
}


def family(dtype: str) -> str:
    """NumPy's letter for the type: b, i, u, f, m or M, and O for all others."""
    with suppress(TypeError, NotImplementedError):
        if (letter := pd.api.types.pandas_dtype(dtype).kind) in "biufmM":
            return str(letter)
    return "O"


def holds_text(dtype: str) -> bool:
    return dtype in (cells.UNTYPED, "object", "object[number]") or dtype.startswith(
        ("str", "large_str")
    )


def holds_dates(dtype: str) -> bool:
    return dtype in ("object[date]", "object[datetime]") or family(dtype) == "M"


def holds_times(dtype: str) -> bool:
    """Times of day or durations."""
    return dtype in cells.CLOCK_DTYPES or family(dtype) == "m"


def from_numbers(numbers: np.ndarray, dtype: str) -> pd.Series:
    """For a type of the families i, u and f. NaN is a blank."""
    if family(dtype) == "f":
        return pd.Series(numbers).astype(dtype)
    blank = np.isnan(numbers)
    filled = np.where(blank, 0, numbers)
    if (filled != np.rint(filled)).any() or np.abs(filled).max(initial=0) > cells.EXACT_INTEGERS:
        return pd.Series(numbers)
    wanted = pd.api.types.pandas_dtype(dtype)
    limits = np.iinfo(getattr(wanted, "numpy_dtype", wanted))
    fits = limits.min <= filled.min(initial=0) and filled.max(initial=0) <= limits.max
    if not fits or (blank.any() and isinstance(wanted, np.dtype)):
        dtype = "Int64"
    return pd.Series(pd.arrays.IntegerArray(filled.astype(np.int64), blank)).astype(dtype)


def from_texts(texts: pa.Array, codes: np.ndarray, column: Column) -> pd.Series:
    """The rows that these codes pick from the texts. An empty text is a blank."""
    if not column.dtype.startswith("category["):
        padded = column.kind in CODED and cells.matches(texts, cells.PADDED_NUMBER).any()
        numbers = family(column.dtype) in "iuf"
        distinct = _typed(texts, "object[number]" if padded and numbers else column.dtype)
        return pd.Series(distinct.array.take(codes), dtype=distinct.dtype, copy=False)
    order = [text for text in dict.fromkeys([*column.categories, *texts.to_pylist()]) if text]
    categories = pa.array(order, pa.string())
    places = pc.index_in(texts, categories).fill_null(-1).to_numpy()
    index = pd.Index(_typed(categories, column.dtype.removeprefix("category[")[:-1]))
    return pd.Series(pd.Categorical.from_codes(places[codes], index, ordered=column.ordered))


def _typed(texts: pa.Array, dtype: str) -> pd.Series:
    as_text = pc.if_else(pc.equal(texts, ""), None, texts)
    if dtype != "str":
        with suppress(ValueError, TypeError, KeyError, OverflowError, NotImplementedError):
            return _convert(as_text, dtype)
    return _objects(as_text, _number) if family(dtype) in "iuf" else as_text.to_pandas()


def _convert(texts: pa.Array, dtype: str) -> pd.Series:
    if dtype in PARSERS:
        return _objects(texts, PARSERS[dtype])
    match family(dtype):
        case "b":
            flags = _objects(texts, PARSERS["object[boolean]"])
            return flags.astype("boolean" if dtype == "bool" and texts.null_count else dtype)
        case "i" | "u" | "f":
            numbers = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if family(dtype) != "f" and (np.abs(numbers) >= cells.EXACT_INTEGERS).any():
                return _objects(texts, int).astype(dtype)
            return from_numbers(numbers, dtype)
        case "m":
            seconds = cells.parse_seconds(texts.fill_null(""))
            return pd.Series(pd.to_timedelta(seconds, unit="s")).astype(dtype)
        case "M":
            return _moments(texts, dtype)
    return texts.to_pandas().astype(dtype)


def _moments(texts: pa.Array, dtype: str) -> pd.Series:
    moments = texts.cast(pa.timestamp("s")).to_pandas()
    if zone := getattr(pd.api.types.pandas_dtype(dtype), "tz", None):
        winter = np.zeros(len(moments), dtype=bool)
        moments = moments.dt.tz_localize(zone, ambiguous=winter, nonexistent="shift_forward")
    return moments.astype(dtype)


def _objects(texts: pa.Array, parse: Callable[[str], Any]) -> pd.Series:
    return pd.Series([text and parse(text) for text in texts.to_pylist()], dtype=object)
