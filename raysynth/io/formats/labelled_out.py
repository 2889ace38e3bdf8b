"""Writing SPSS, Stata and SAS transport files, with what each can hold of labels and codes."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyreadstat

from raysynth.errors import InputError
from raysynth.io import dates, dtypes
from raysynth.io.cells import PLAIN_NUMBER, spell_value
from raysynth.io.formats import SYNTHETIC_MARK
from raysynth.io.formats.labelled_times import DEFAULTS, Shows, TimeFormat
from raysynth.io.formats.typed import Value, holds_dates, is_tag, typed_values
from raysynth.io.limits import CAPACITIES
from raysynth.schema import RENUMBERED, Column, Package, Schema


@dataclass(frozen=True)
class Naming:
    most_bytes: int
    illegal: str  # a pattern of the characters that a column's name may not have
    reserved: str  # a pattern of the names that the package keeps for itself
    case_sensitive: bool = False

    def legal(self, names: Sequence[str]) -> list[str]:
        """Names that the package takes as they are stay; others change as little as need be."""
        wanted = [self._legal(name) for name in names]
        taken: set[str] = set()
        legal = {}
        for place in sorted(range(len(names)), key=lambda place: wanted[place] != names[place]):
            name, number = wanted[place], 1
            while (key := name if self.case_sensitive else name.upper()) in taken:
                number += 1
                name = f"{cut(wanted[place], self.most_bytes - len(str(number)) - 1)}_{number}"
            taken.add(key)
            legal[place] = name
        return [legal[place] for place in range(len(names))]

    def _legal(self, name: str) -> str:
        if re.search(self.illegal, name):
            unaccented = re.sub("[\u0300-\u036f]", "", normalize("NFKD", name))
            name = re.sub(self.illegal, "_", unaccented)
        if not (name[:1].isalpha() or name[:1] == "_") or re.fullmatch(self.reserved, name):
            name = f"v{name}"
        return re.sub(r"\.$", "_", cut(name, self.most_bytes))


SPSS = Naming(64, r"[^\w.@#$]|\.$", "(?i)_.*|all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with")
PORTABLE = Naming(8, r"[^A-Za-z0-9_]", SPSS.reserved)
STATA = Naming(
    32,
    r"\W",
    r"_(all|b|coef|cons|n|N|pi|pred|rc|se|skip|weight|r_(b|ci|cri|crlb|crub|df|lb|p|se|ub|z|z_abs))"
    r"|alias|byte|double|float|if|in|int|long|str\d.*|strL|using|with",
    case_sensitive=True,
)
SAS = Naming(32, r"[^A-Za-z0-9_]", "(?i)_(all|character|char|error|n|numeric)_")
# By ending: the package, its rules for names, the bytes of a variable label, and the writer.
PACKAGES: dict[str, tuple[Package, Naming, int, Any]] = {
    ".sav": ("spss", SPSS, 255, pyreadstat.write_sav),
    ".zsav": ("spss", SPSS, 255, pyreadstat.write_sav),
    ".por": ("spss", PORTABLE, 255, pyreadstat.write_por),
    ".dta": ("stata", STATA, 80, pyreadstat.write_dta),
    ".xpt": ("sas", SAS, 255, pyreadstat.write_xport),
}
STATA_LONG = 2_147_483_620  # larger integers are Stata's missing codes
SPSS_MISSING_TEXT_BYTES = 8


@dataclass(frozen=True)
class _Stored:
    """A column as the file holds it: text or numbers. Among Stata's numbers, "a" is the tag .a."""

    column: Column
    values: list[Any]
    codes: np.ndarray
    type: type
    display_format: str
    labels: dict[Any, str]
    missing: tuple[str, ...]

    @classmethod
    def of(cls, series: pd.Series, column: Column, ending: str) -> "_Stored":
        package = PACKAGES[ending][0]
        values, codes = typed_values(series, column, CAPACITIES[ending])
        if _is_text(values, column):
            texts = ["" if value is None else spell_value(value) for value in values]
            return cls(column, texts, codes, str, "", column.value_labels, column.missing)
        shown = _display_format(values, column, package)
        labels, missing = dict(column.value_labels), column.missing
        if column.source != package and TimeFormat.of(package, shown):
            # The package would take a code such as -9 for a date or a time.
            strays = sorted({spell_value(value) for value in values if isinstance(value, float)})
            if package == "spss":
                missing = tuple(dict.fromkeys([*missing, *strays]))
            else:
                values, labels = _tagged(values, labels, strays)
        numbers = _numbers(values, TimeFormat.of(package, shown))
        numbers = [_tag(one, package) if isinstance(one, str) else one for one in numbers]
        kind = int if package == "stata" and all(map(_fits_long, numbers)) else float
        numbers = [kind(one) if isinstance(one, float) else one for one in numbers]
        keyed = {key: text for c, text in labels.items() if (key := _key(c, package)) is not None}
        return cls(column, numbers, codes, kind, shown, keyed, missing)

    @property
    def tags(self) -> list[str]:
        held = () if self.type is str else (*self.values, *self.labels)
        return sorted({value for value in held if isinstance(value, str)})

    def series(self) -> pd.Series:
        if self.tags:
            # pyreadstat takes objects for text if the first 100 are, but not so a categorical.
            distinct = pd.Index([self.type(0), *self.values], dtype=object)
            places, categories = pd.factorize(distinct)
            return pd.Series(pd.Categorical.from_codes(places[1:][self.codes], categories))
        dtype = {float: "float64", int: "Int32", str: "object"}[self.type]
        return pd.Series(pd.Series(self.values, dtype=dtype).array.take(self.codes), dtype=dtype)

    def value_labels(self, most_bytes: int) -> dict[Any, str]:
        return {key: cut(text, most_bytes) for key, text in self.labels.items()}

    def spss_missing(self) -> list[Any]:
        """SPSS holds three codes, or a range and one code."""
        if self.type is str:
            return [c for c in self.missing if len(c.encode()) <= SPSS_MISSING_TEXT_BYTES][:3]
        keys = [key for code in self.missing if (key := _key(code, "spss")) is not None]
        if self.column.missing_range is None:
            return keys[:3]
        low, high = self.column.missing_range
        return [{"lo": float(low), "hi": float(high)}, *keys[:1]]

    def spss_measure(self) -> str:
        if self.column.measure or self.column.ordered:
            return self.column.measure or "ordinal"
        amounts = self.column.kind in ("numeric", "date", "weight", "further_weight")
        return "scale" if amounts and self.type is not str else "nominal"


def write(parts: Iterable[pd.DataFrame], path: Path, schema: Schema) -> None:
    """These formats state sizes before rows, so the parts are gathered first."""
    whole, ending = pd.concat(parts, ignore_index=True), path.suffix.lower()
    package, naming, label_bytes, writer = PACKAGES[ending]
    renamed = dict(zip(naming.legal(list(whole.columns)), whole.columns, strict=True))
    stored = {n: _Stored.of(whole[old], schema.columns[old], ending) for n, old in renamed.items()}
    frame = pd.DataFrame({name: one.series() for name, one in stored.items()})
    labels = [schema.columns[old].label or ("" if n == old else old) for n, old in renamed.items()]
    options: dict[str, Any] = {
        "file_label": SYNTHETIC_MARK,
        "column_labels": [cut(label, label_bytes) or None for label in labels],
        "variable_format": {
            name.upper() if ending == ".por" else name: one.display_format
            for name, one in stored.items()
            if one.display_format
        },
    }
    if package == "stata":
        options["version"] = 14  # the first in Unicode, and read by all later ones
        options["missing_user_values"] = {n: one.tags for n, one in stored.items() if one.tags}
        options["variable_value_labels"] = {
            n: s.value_labels(most_bytes=32_000) for n, s in stored.items() if s.type is not str
        }
    elif package == "sas":
        options["table_name"] = "SYNTH"
    elif ending != ".por":
        options |= {
            "compress": ending == ".zsav",
            "note": SYNTHETIC_MARK,
            "variable_value_labels": {n: s.value_labels(most_bytes=120) for n, s in stored.items()},
            "missing_ranges": {n: one.spss_missing() for n, one in stored.items()},
            "variable_measure": {n: one.spss_measure() for n, one in stored.items()},
        }
    try:
        writer(frame, path, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError):  # whose message may quote a cell
        message = f"{ending} cannot hold this survey's text or labels; write .csv or .parquet"
        raise InputError(message) from None


def _is_text(values: list[Value], column: Column) -> bool:
    if any(isinstance(value, str) and not is_tag(value) for value in values):
        return True
    untyped = all(value is None or is_tag(value) for value in values) and not holds_dates(column)
    return untyped and column.dtype in ("str", "object") and column.kind == "categorical"


def _display_format(values: list[Value], column: Column, package: Package) -> str:
    """The input's own format if it came from this package, or else one that suits the values."""
    own = column.display_format if column.source == package else ""
    if (shows := _shows(values, column)) and not TimeFormat.of(package, own):
        return DEFAULTS[package][shows]
    numbers = [float(value) for value in values if isinstance(value, bool | float)]
    if package != "spss" or (own and column.kind not in RENUMBERED):
        return own
    # SPSS shows a number that is too wide for its format as asterisks. A fresh key may be.
    digits = min(40, max((len(spell_value(number)) for number in numbers), default=1))
    if own and (not (width := re.fullmatch(r"[FN](\d+).*", own)) or int(width[1]) >= digits):
        return own
    return f"F{digits}.0" if all(number.is_integer() for number in numbers) else ""


def _shows(values: list[Value], column: Column) -> Shows | None:
    if holds_dates(column):
        timed = any(isinstance(value, datetime.datetime) for value in values)
        return "datetime" if timed else "date"
    return "clock" if dtypes.holds_times(column.dtype) else None


def _numbers(values: list[Value], shown: TimeFormat | None) -> list[Any]:
    """Dates, times and flags as the package's numbers."""
    numbers: list[Any] = [float(value) if isinstance(value, bool) else value for value in values]
    for kind, clock in ((datetime.date, False), (datetime.timedelta, True)):
        if shown and (places := [p for p, value in enumerate(values) if isinstance(value, kind)]):
            times = np.array([values[p] for p in places], "m8[us]" if clock else "M8[s]")
            counted = times / np.timedelta64(1, "s") if clock else dates.to_days(times)
            for place, number in zip(places, shown.numbers(counted, clock).tolist(), strict=True):
                numbers[place] = number
    return numbers


def _tagged(
    values: list[Value], labels: dict[str, str], codes: list[str]
) -> tuple[list[Value], dict[str, str]]:
    """These codes as tags, with labels such as "-9 Refused". Any beyond the 26 tags are blank."""
    taken = {value.lower() for value in values if isinstance(value, str)}
    free = (f".{letter}" for letter in ascii_lowercase if f".{letter}" not in taken)
    tags = dict(zip(codes, free, strict=False))
    named = {tag: f"{code} {labels.get(code, '')}".strip() for code, tag in tags.items()}
    return (
        [tags.get(spell_value(value)) if isinstance(value, float) else value for value in values],
        {code: text for code, text in labels.items() if is_tag(code)} | named,
    )


def _tag(code: str, package: Package) -> str | None:
    """pyreadstat writes tags only to Stata. Elsewhere they are plain missing values."""
    return code[1].lower() if package == "stata" and code != "._" else None


def _key(code: str, package: Package) -> float | str | None:
    """A code as the key of a number's label; None where the package cannot label it."""
    if is_tag(code):
        return _tag(code, package)
    if not re.match(PLAIN_NUMBER, code):
        return None
    if package != "stata":
        return float(code)
    return int(float(code)) if _fits_long(float(code)) else None


def _fits_long(value: object) -> bool:
    return not isinstance(value, float) or (value.is_integer() and abs(value) <= STATA_LONG)


def cut(text: str, most_bytes: int) -> str:
    return text.encode()[:most_bytes].decode(errors="ignore")
