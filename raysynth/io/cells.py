"""A dictionary-encoded column: its distinct texts, and for each row the index of its text.

Every format is read into this form, so that parsing and inference see each value once, and a
value is the same whichever format it came in. Dates are spelled 2024-01-31, and times of day and
durations 37:30:00.
"""

import datetime
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.schema import MISSING_TAG

PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
PADDED_NUMBER = r"^\+|^-?0\d|\.(\d*0)?$"  # such as 01 or 1.50, which a number would spell otherwise
CLOCK = r"^(?P<sign>-?)(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)$"
CLOCK_DTYPES = ("object[time]", "object[duration]")  # their numbers are seconds
EXACT_INTEGERS = 2.0**53  # a float holds every integer up to here
UNTYPED = ""  # the dtype of cells from a file without types
PADDING = " \t\r\n\0\u00a0\u202f\u3000"
# What a column of Python objects holds, by the answer of pandas' `infer_dtype`.
OBJECT_CONTENTS = {
    "boolean": "object[boolean]",
    "string": "object",
    **dict.fromkeys(("integer", "floating", "decimal", "mixed-integer-float"), "object[number]"),
}
TIME_OBJECTS = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "duration": datetime.timedelta,
    "time": datetime.time,
}


@dataclass(frozen=True, eq=False)
class Cells:
    """Row i holds `texts[codes[i]]`. Each property has one entry per text, bar `row_numbers`."""

    codes: np.ndarray
    texts: pa.Array  # trimmed, and empty for a blank
    dtype: str = UNTYPED

    @classmethod
    def from_texts(cls, codes: np.ndarray, texts: pa.Array, dtype: str = UNTYPED) -> "Cells":
        """Texts that differ only in padding or Unicode form become one. The code -1 is a blank."""
        if (codes < 0).any():
            texts = pa.concat_arrays([texts.cast(pa.string()), pa.array([""])])  # picked by -1
        tidy = pc.utf8_trim(texts.cast(pa.string()).fill_null(""), PADDING)
        if not pc.all(pc.string_is_ascii(tidy), min_count=0).as_py():
            # Arrow's own NFC decomposes accents in some releases.
            tidy = pa.array(tidy.to_pandas().str.normalize("NFC"), pa.string())
        distinct = tidy.dictionary_encode()
        places = distinct.indices.to_numpy().astype(np.min_scalar_type(len(tidy)))
        return cls(places.take(codes), distinct.dictionary, dtype)

    @classmethod
    def from_series(cls, series: pd.Series) -> "Cells":
        codes, values = pd.factorize(series)
        texts = spell(pd.Series(values, dtype=values.dtype))
        return cls.from_texts(codes, texts, _dtype_name(series.dtype, values))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each text as a number; NaN where it is none."""
        return (parse_seconds if self.dtype in CLOCK_DTYPES else parse_numbers)(self.texts)

    @property
    def row_numbers(self) -> np.ndarray:
        return self.numbers[self.codes]

    @property
    def tags(self) -> np.ndarray:
        """Which texts are tagged missing values, such as Stata's .a."""
        return self.matches(MISSING_TAG.pattern)

    @cached_property
    def filled(self) -> np.ndarray:
        return pc.binary_length(self.texts).to_numpy() > 0

    @property
    def words(self) -> np.ndarray:
        """Which texts are neither blank nor a number."""
        return self.filled & np.isnan(self.numbers)

    def matches(self, pattern: str) -> np.ndarray:
        return matches(self.texts, pattern)

    def among(self, codes: Iterable[str], span: tuple[float, float] | None = None) -> np.ndarray:
        """Which texts are numbers that equal one of the codes, or lie in the closed `span`."""
        low, high = span or (np.inf, np.inf)
        within = (self.numbers >= low) & (self.numbers <= high)
        return np.isin(self.numbers, parse_codes(codes)) | within

    def first_row(self, chosen: np.ndarray) -> str:
        """Where the first of the chosen texts stands, for a message."""
        return f"data row {int(chosen[self.codes].argmax()) + 1}"

    def respelled(self, texts: pa.Array) -> "Cells":
        return Cells.from_texts(self.codes, texts, self.dtype)

    def take(self, rows: np.ndarray) -> "Cells":
        """These rows, with only the texts that they hold."""
        part = replace(self, codes=self.codes[rows])
        used = part.counts > 0
        places = (np.cumsum(used) - 1).astype(self.codes.dtype)
        return Cells(places.take(part.codes), self.texts.filter(used), self.dtype)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def parse_numbers(texts: pa.Array) -> np.ndarray:
    plain = pc.if_else(matches(texts, PLAIN_NUMBER), pc.utf8_ltrim(texts, "+"), "nan")
    numbers = plain.cast(pa.float64()).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def parse_seconds(texts: pa.Array) -> np.ndarray:
    """Like `parse_numbers`, but 01:30:00 is 5400."""
    parts = pc.extract_regex(texts, CLOCK)
    hours, minutes, seconds = (
        pc.struct_field(parts, name).cast(pa.float64()).to_numpy(zero_copy_only=False)
        for name in ("hours", "minutes", "seconds")
    )
    sizes = np.round(3600 * hours + 60 * minutes + seconds, 6)
    signed = np.where(matches(texts, "^-"), -sizes, sizes)
    return np.where(np.isnan(signed), parse_numbers(texts), signed)


def parse_codes(codes: Iterable[str]) -> np.ndarray:
    return parse_numbers(pa.array(list(codes), pa.string()))


def spell_numbers(numbers: np.ndarray) -> pa.Array:
    """The shortest texts that give these floats back; whole ones have no point or exponent."""
    whole = (numbers == np.rint(numbers)) & (np.abs(numbers) <= EXACT_INTEGERS)
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
    if whole.all():
        return integers
    return pc.if_else(whole, integers, pa.array(numbers).cast(pa.string()))


def spell_seconds(seconds: np.ndarray) -> pa.Array:
    return pa.array(map(_clock, seconds.tolist()), pa.string())


def _clock(seconds: float) -> str:
    whole, microseconds = divmod(round(abs(seconds) * 10**6), 10**6)
    text = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{microseconds:06}"
    return "-" * (seconds < 0) + text.removesuffix(".000000")


def spell(values: pd.Series) -> pa.Array:
    """Values of any type, none of them missing, as texts."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return spell(values.astype(values.dtype.categories.dtype))
    match values.dtype.kind:
        case "i" | "u":
            return pa.array(values.to_numpy()).cast(pa.string())
        case "f":
            return spell_numbers(values.to_numpy())
        case "m":
            return spell_numbers(values.dt.total_seconds().to_numpy(np.float64))
        case "M":
            moments = pd.DatetimeIndex(values).tz_localize(None).to_numpy("datetime64[s]")
            texts = pa.array(np.datetime_as_string(moments), pa.string())
            return pc.replace_substring(pc.replace_substring(texts, "T00:00:00", ""), "T", " ")
    if pd.api.types.infer_dtype(values) == "string":
        return pa.array(values.to_numpy(object), pa.string())
    return pa.array([spell_value(value) for value in values], pa.string())


def spell_value(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, Decimal):  # whose trailing zeros are the column's scale
        return f"{value.normalize():f}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds")[:19].removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return _clock(value.total_seconds())
    return str(value)


def _dtype_name(dtype: Any, distinct: Collection[object]) -> str:
    """The name under which `dtypes` gives the column back."""
    if isinstance(dtype, pd.CategoricalDtype):
        return f"category[{dtype.categories.dtype}]"
    if not pd.api.types.is_object_dtype(dtype):
        return str(dtype)
    if name := OBJECT_CONTENTS.get(pd.api.types.infer_dtype(distinct)):
        return name
    # Dates and times may have a few codes among them, such as -9.
    found = ([n for n, kind in TIME_OBJECTS.items() if isinstance(one, kind)] for one in distinct)
    times = [names[0] for names in found if names]
    if 2 * len(times) > len(distinct):
        dated = 2 * (times.count("datetime") + times.count("date")) > len(times)
        wide, narrow = ("datetime", "date") if dated else ("duration", "time")
        return f"object[{wide if wide in times else narrow}]"
    return "object[number]" if any(isinstance(value, Number) for value in distinct) else "object"
