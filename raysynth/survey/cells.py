"""A column as its distinct texts and each row's place among them.

Every format is read into this form, so that parsing and inference see each value once, and a
value is the same whichever format it came in.
"""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Number

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
EXACT_INTEGERS = 2.0**53
UNTYPED = ""  # the dtype of cells from a file without types
PADDING = " \t\r\n\0\u00a0\u202f\u3000"
OBJECT_CONTENTS = {
    "boolean": "boolean",
    "integer": "number",
    "floating": "number",
    "decimal": "number",
    "mixed-integer": "number",
    "mixed-integer-float": "number",
    "date": "date",
    "datetime": "datetime",
    "time": "time",
}


@dataclass(frozen=True, eq=False)
class Cells:
    codes: np.ndarray
    texts: pa.Array  # trimmed, and empty for a blank
    dtype: str = UNTYPED

    @classmethod
    def from_texts(cls, codes: np.ndarray, texts: pa.Array, dtype: str = UNTYPED) -> "Cells":
        """Texts that differ only in padding, or in how accents are stored, become one."""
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
        texts = spell(pd.Series(values))
        if (codes < 0).any():  # the last text, which is where -1 points
            texts = pa.concat_arrays([texts, pa.array([""])])
        return cls.from_texts(codes, texts, _dtype_name(series))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def numbers(self) -> np.ndarray:
        """Of each text; NaN where it is no number."""
        return parse_numbers(self.texts)

    @cached_property
    def filled(self) -> np.ndarray:
        return pc.binary_length(self.texts).to_numpy() > 0

    @property
    def words(self) -> np.ndarray:
        """Which texts are neither blank nor a number."""
        return self.filled & np.isnan(self.numbers)

    def matches(self, pattern: str) -> np.ndarray:
        return matches(self.texts, pattern)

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


def parse_codes(codes: Iterable[str]) -> np.ndarray:
    return parse_numbers(pa.array(list(codes), pa.string()))


def spell_numbers(numbers: np.ndarray) -> pa.Array:
    """The shortest texts that give these floats back; whole ones have no point or exponent."""
    whole = (numbers == np.rint(numbers)) & (np.abs(numbers) <= EXACT_INTEGERS)
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
    if whole.all():
        return integers
    return pc.if_else(whole, integers, pa.array(numbers).cast(pa.string()))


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
    return str(value)


def _dtype_name(series: pd.Series) -> str:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return f"category[{series.dtype.categories.dtype}]"
    if series.dtype != object:
        return str(series.dtype)
    inferred = pd.api.types.infer_dtype(series)
    if inferred == "mixed" and any(isinstance(value, Number) for value in series.dropna()):
        inferred = "floating"
    return f"object[{OBJECT_CONTENTS[inferred]}]" if inferred in OBJECT_CONTENTS else "object"
