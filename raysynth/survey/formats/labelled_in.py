"""Reading SPSS, Stata and SAS files, with their labels and missing codes."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyreadstat

from raysynth.errors import InputError
from raysynth.survey.cells import Cells, spell_value
from raysynth.survey.formats.failures import reading_as
from raysynth.survey.limits import check_size
from raysynth.survey.schema import Reading, advice
from raysynth.survey.table import CellTable, listed

FORMATS: dict[str, tuple[str, Any]] = {
    ".sav": ("SPSS", pyreadstat.read_sav),
    ".zsav": ("SPSS", pyreadstat.read_sav),
    ".por": ("SPSS portable", pyreadstat.read_por),
    ".dta": ("Stata", pyreadstat.read_dta),
    ".sas7bdat": ("SAS", pyreadstat.read_sas7bdat),
    ".xpt": ("SAS transport", pyreadstat.read_xport),
}
FARTHEST = 1e300  # stands for SPSS's LOWEST and HIGHEST, as JSON has no infinity
TRANSPORT_RECORD = 80  # bytes


def read(path: Path, reading: Reading, names: Collection[str]) -> CellTable:
    ending = path.suffix.lower()
    what, reader = FORMATS[ending]
    options: dict[str, Any] = {} if ending in (".por", ".xpt") else {"user_missing": True}
    if reading.encoding and ending != ".por":
        options["encoding"] = reading.encoding
    with reading_as(what, path, f"; if its text is the cause, {advice('encoding')}"):
        _, about = reader(path, metadataonly=True, **options)
        rows = about.number_rows
        if ending == ".xpt":  # which states no count of rows
            rows = _transport_rows(path, about)
        check_size(rows or 0, about.number_columns, path)
        frame, about = reader(path, **options)
    labels, notes = about.variable_value_labels, []
    if ending == ".sas7bdat" and (catalog := _find_catalog(path, reading, about)):
        labels = _catalog_labels(catalog, about)
        notes.append(f"Took value labels from {catalog.name}.")
    columns = {name: _cells(frame[name], about) for name in frame}
    described = {name: _describe(name, about, labels.get(name, {})) for name in frame}
    return CellTable(columns, described).noting(*notes)


def _transport_rows(path: Path, about: Any) -> int:
    """At least this many. A transport file that is cut short reads without complaint."""
    size = path.stat().st_size
    if size % TRANSPORT_RECORD:
        raise InputError(f"{path} is cut short: it ends inside a record")
    return int(size // sum(about.variable_storage_width.values())) - 1_000


def _is_text(name: str, about: Any) -> bool:
    return bool(about.readstat_variable_types[name] == "string")


def _cells(series: pd.Series, about: Any) -> Cells:
    name = str(series.name)
    if _is_text(name, about):
        return replace(Cells.from_series(series), dtype="str")
    tags = about.missing_user_values.get(name, ())
    if tags:
        series = series.map(lambda value: f".{value}" if value in tags else value)
    elif about.readstat_variable_types[name] == "float" and series.dtype.kind == "f":
        series = series.astype(np.float32)  # or Stata's 0.1 would be 0.10000000149
    cells = Cells.from_series(series)
    if not tags and cells.words.any():  # dates and times
        return cells
    return replace(cells, dtype="float64" if (cells.numbers % 1 > 0).any() else "Int64")


def _describe(name: str, about: Any, labels: dict[Any, str]) -> dict[str, Any]:
    def code(value: object) -> str:
        tagged = isinstance(value, str) and not _is_text(name, about)
        return f".{value}" if tagged else normalize("NFC", spell_value(value).strip())

    ends = [(one["lo"], one["hi"]) for one in about.missing_ranges.get(name, ())]
    ranges = [pair for pair in ends if pair[0] != pair[1] and isinstance(pair[0], float)]
    return {
        "label": about.column_names_to_labels.get(name) or "",
        "value_labels": {code(value): text for value, text in labels.items()},
        "missing": tuple(code(low) for low, high in ends if low == high),
        "missing_range": tuple(np.clip(ranges[0], -FARTHEST, FARTHEST)) if ranges else None,
    }


def _find_catalog(path: Path, reading: Reading, about: Any) -> Path | None:
    """SAS keeps value labels in another file: the one nearby that has this file's formats."""
    if reading.catalog:
        if not (named := path.parent / Path(reading.catalog).expanduser()).is_file():
            raise InputError(f"setting catalog: there is no file {named}")
        return named
    nearby = sorted(file for file in path.parent.iterdir() if file.suffix.lower() == ".sas7bcat")
    fitting = [catalog for catalog in nearby if _catalog_labels(catalog, about)]
    fitting = [catalog for catalog in fitting if catalog.stem == path.stem] or fitting
    if len(fitting) > 1:
        found = listed([catalog.name for catalog in fitting])
        raise InputError(f"several catalogs fit {path} ({found}); {advice('catalog')}")
    return fitting[0] if fitting else None


def _catalog_labels(catalog: Path, about: Any) -> dict[str, dict[Any, str]]:
    with reading_as("a SAS catalog", catalog):
        formats = pyreadstat.read_sas7bcat(catalog)[1].value_labels
    return {
        name: formats[used] for name, used in about.variable_to_label.items() if used in formats
    }
