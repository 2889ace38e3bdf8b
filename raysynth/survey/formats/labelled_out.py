"""Writing SPSS, Stata and SAS transport files, with what each can hold of labels and codes."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyreadstat

from raysynth.errors import InputError
from raysynth.survey.cells import spell_value
from raysynth.survey.formats import SYNTHETIC_MARK
from raysynth.survey.formats.typed import Value, is_tag, typed_values
from raysynth.survey.schema import Column, Schema


@dataclass(frozen=True)
class _Package:
    name_bytes: int
    illegal: str  # in a name
    label_bytes: int
    reserved: str = ""


SPSS = _Package(64, r"[^\w.@#$]|\.$", 255, "all and by eq ge gt le lt ne not or to with")
PORTABLE = _Package(8, r"[^A-Za-z0-9_]", 255, SPSS.reserved)
STATA = _Package(32, r"\W", 80, "byte double float if in int long strl using with")
TRANSPORT = _Package(32, r"[^A-Za-z0-9_]", 255)
PACKAGES = {".sav": SPSS, ".zsav": SPSS, ".por": PORTABLE, ".dta": STATA, ".xpt": TRANSPORT}
STATA_LONG = 2_147_483_620  # larger integers are Stata's missing codes
SPSS_VALUE_LABEL_BYTES = 120
SPSS_MISSING_TEXT_BYTES = 8


@dataclass(frozen=True)
class _Stored:
    """A column in the one type that the file gives it."""

    column: Column
    values: list[Any]
    codes: np.ndarray
    type: type

    @classmethod
    def of(cls, series: pd.Series, column: Column, package: _Package) -> "_Stored":
        values, codes = typed_values(series, column)
        values = [float(value) if isinstance(value, bool) else value for value in values]
        types = {type(value) for value in values if value is not None and not is_tag(value)}
        blank_text = (
            not types and column.dtype in ("str", "object") and column.kind == "categorical"
        )
        if str in types or blank_text:
            return cls(column, ["" if v is None else spell_value(v) for v in values], codes, str)
        kind = types.pop() if types else float
        if package is STATA and kind is float and all(map(_fits_long, values)):
            kind = int  # as Stata labels only integers
        return cls(column, [_stored(value, kind, package) for value in values], codes, kind)

    @property
    def tags(self) -> list[str]:
        return [] if self.type is str else sorted({v for v in self.values if isinstance(v, str)})

    def series(self) -> pd.Series:
        dtypes: dict[type, str] = {float: "float64", int: "Int32"}
        dtype = "object" if self.tags else dtypes.get(self.type, "object")
        return pd.Series(pd.Series(self.values, dtype=dtype).array.take(self.codes), dtype=dtype)

    def key(self, code: str) -> Any:
        """A code as a value of the column's type; None where it cannot be one."""
        if self.type is str:
            return code
        if is_tag(code):
            return code[1].lower() if code[1].lower() in self.tags else None
        if self.type in (int, float) and re.fullmatch(r"-?\d+(\.\d+)?", code):
            return self.type(float(code)) if self.type is float or _fits_long(float(code)) else None
        return None

    def value_labels(self, most_bytes: int) -> dict[Any, str]:
        labels = self.column.value_labels.items()
        return {
            key: _cut(text, most_bytes) for c, text in labels if (key := self.key(c)) is not None
        }

    def missing(self) -> list[Any]:
        """SPSS holds three codes, or a range and one code."""
        codes = [
            c
            for c in self.column.missing
            if self.type is not str or len(c.encode()) <= SPSS_MISSING_TEXT_BYTES
        ]
        keys = [key for code in codes if (key := self.key(code)) is not None]
        if self.column.missing_range is None or self.type is not float:
            return keys[:3]
        low, high = self.column.missing_range
        return [{"lo": float(low), "hi": float(high)}, *keys[:1]]

    def spss_format(self) -> str | None:
        """Whole numbers are shown without decimals, and dates with four-digit years."""
        if self.type is datetime.date:
            return "DATE11"
        if self.type is float and all(v is None or v.is_integer() for v in self.values):
            digits = max((len(spell_value(v)) for v in self.values if v is not None), default=1)
            return f"F{min(digits, 40)}.0"
        return None


def write(parts: Iterable[pd.DataFrame], path: Path, schema: Schema) -> None:
    """These formats state sizes before rows, so the parts are gathered first."""
    whole, ending = pd.concat(parts, ignore_index=True), path.suffix.lower()
    package = PACKAGES[ending]
    names = dict(zip(_legal_names(list(whole.columns), package), whole.columns, strict=True))
    stored = {n: _Stored.of(whole[old], schema.columns[old], package) for n, old in names.items()}
    frame = pd.DataFrame({name: one.series() for name, one in stored.items()})
    labels = [schema.columns[old].label or ("" if n == old else old) for n, old in names.items()]
    shared: dict[str, Any] = {
        "file_label": SYNTHETIC_MARK,
        "column_labels": [_cut(label, package.label_bytes) or None for label in labels],
    }
    try:
        if package is SPSS:
            options = _spss_options(stored)
            pyreadstat.write_sav(frame, path, compress=ending == ".zsav", **shared, **options)
        elif package is STATA:
            pyreadstat.write_dta(frame, path, **shared, **_stata_options(stored))
        elif package is PORTABLE:
            pyreadstat.write_por(frame, path, **shared)
        else:
            pyreadstat.write_xport(frame, path, table_name="SYNTH", **shared)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
        message = f"{ending} cannot hold this survey's text or labels; write .csv or .parquet"
        raise InputError(message) from None


def _spss_options(stored: dict[str, _Stored]) -> dict[str, Any]:
    return {
        "note": SYNTHETIC_MARK,
        "variable_value_labels": {
            n: s.value_labels(SPSS_VALUE_LABEL_BYTES) for n, s in stored.items()
        },
        "missing_ranges": {name: one.missing() for name, one in stored.items()},
        "variable_format": {n: shown for n, one in stored.items() if (shown := one.spss_format())},
        "variable_measure": {name: _measure(one) for name, one in stored.items()},
    }


def _stata_options(stored: dict[str, _Stored]) -> dict[str, Any]:
    return {
        "version": 14,  # the first in Unicode, and read by all later ones
        "variable_value_labels": {
            n: s.value_labels(32_000) for n, s in stored.items() if s.type is int
        },
        "missing_user_values": {name: one.tags for name, one in stored.items() if one.tags},
    }


def _measure(stored: _Stored) -> str:
    if stored.column.ordered:
        return "ordinal"
    amounts = stored.column.kind in ("numeric", "date", "weight", "further_weight")
    return "scale" if amounts and stored.type is not str else "nominal"


def _stored(value: Value, kind: type, package: _Package) -> Any:
    if isinstance(value, str):  # a tag, which only Stata is given
        return value[1].lower() if package is STATA and value != "._" else None
    return int(value) if kind is int and isinstance(value, float) else value


def _fits_long(value: Value) -> bool:
    return not isinstance(value, float) or (value.is_integer() and abs(value) <= STATA_LONG)


def _legal_names(names: Sequence[str], package: _Package) -> list[str]:
    """Names that the package takes as they are stay; the others change as little as need be."""
    wanted = [_legal(name, package) for name in names]
    taken: set[str] = set()
    legal = {}
    for place in sorted(range(len(names)), key=lambda place: wanted[place] != names[place]):
        name, number = wanted[place], 1
        while (key := name if package is STATA else name.upper()) in taken:
            number += 1
            name = f"{_cut(wanted[place], package.name_bytes - len(str(number)) - 1)}_{number}"
        taken.add(key)
        legal[place] = name
    return [legal[place] for place in range(len(names))]


def _legal(name: str, package: _Package) -> str:
    if re.search(package.illegal, name):
        unaccented = re.sub("[\u0300-\u036f]", "", normalize("NFKD", name))
        name = re.sub(package.illegal, "_", unaccented)
    starts_well = name[:1].isalpha() or (name[:1] == "_" and package in (STATA, TRANSPORT))
    if not starts_well or name.lower() in package.reserved.split():
        name = f"v{name}"
    return _cut(name, package.name_bytes)


def _cut(text: str, most_bytes: int) -> str:
    return text.encode()[:most_bytes].decode(errors="ignore")
