"""Reading SPSS, Stata and SAS files, with their labels and missing codes."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from raysynth.errors import InputError
from raysynth.io.cells import Cells, parse_codes, spell_numbers, spell_value
from raysynth.io.formats import reading_as
from raysynth.io.formats.labelled_times import TimeFormat, as_times
from raysynth.io.limits import check_size
from raysynth.io.table import CellTable, listed
from raysynth.schema import Package, Reading, advice

FORMATS: dict[str, tuple[str, Any]] = {
    ".sav": ("SPSS", pyreadstat.read_sav),
    ".zsav": ("SPSS", pyreadstat.read_sav),
    ".por": ("SPSS portable", pyreadstat.read_por),
    ".dta": ("Stata", pyreadstat.read_dta),
    ".sas7bdat": ("SAS", pyreadstat.read_sas7bdat),
    ".xpt": ("SAS transport", pyreadstat.read_xport),
}
PACKAGES: dict[str, Package] = {"SPSS": "spss", "Stata": "stata", "SAS": "sas"}
FARTHEST = 1e300  # stands for SPSS's LOWEST and HIGHEST, as JSON has no infinity
TRANSPORT_RECORD = 80  # bytes


def read(path: Path, reading: Reading, names: Collection[str]) -> CellTable:
    ending = path.suffix.lower()
    what, reader = FORMATS[ending]
    options: dict[str, Any] = {} if ending in (".por", ".xpt") else {"user_missing": True}
    options["disable_datetime_conversion"] = True
    if ending == ".dta":
        # In a DataFrame, pyreadstat leaves an integer column's "." uninitialised after a tag.
        options["output_format"] = "dict"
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
    package = PACKAGES[what.split()[0]]
    described = {name: _describe(name, about, labels.get(name, {}), package) for name in frame}
    columns = {name: _cells(frame[name], name, about, described[name]) for name in frame}
    return CellTable(columns, described).noting(*notes)


def _transport_rows(path: Path, about: Any) -> int:
    """At least this many. A transport file that is cut short reads without complaint."""
    size = path.stat().st_size
    if size % TRANSPORT_RECORD:
        raise InputError(f"{path} is cut short: it ends inside a record")
    return int(size // sum(about.variable_storage_width.values())) - 1_000


def _is_text(name: str, about: Any) -> bool:
    return bool(about.readstat_variable_types[name] == "string")


def _cells(values: Any, name: str, about: Any, described: dict[str, Any]) -> Cells:
    if _is_text(name, about):
        return replace(Cells.from_series(pd.Series(values)), dtype="str")
    tagged = name in about.missing_user_values
    codes, distinct = pd.factorize(np.asarray(values, object if tagged else np.float64))
    tags = [f".{one}" if isinstance(one, str) else None for one in distinct] if tagged else []
    # As a double, Stata's float 0.1 would be 0.10000000149.
    single = about.readstat_variable_types[name] == "float"
    numbers = pd.to_numeric(distinct, errors="coerce").astype(np.float32 if single else np.float64)
    texts = spell_numbers(numbers)
    if tagged:
        texts = pc.coalesce(pa.array(tags, pa.string()), texts)
    if (codes < 0).any():  # a blank has the code -1, which picks the last text
        texts = pa.concat_arrays([texts, pa.array([""])])
    cells = Cells.from_texts(codes, texts, "float64" if (numbers % 1 > 0).any() else "Int64")
    if shown := TimeFormat.of(described["source"], described["display_format"]):
        low, high = described["missing_range"] or (np.inf, np.inf)
        stated = parse_codes([*described["missing"], *described["value_labels"]])
        within = (cells.numbers >= low) & (cells.numbers <= high)
        return as_times(cells, shown, np.isin(cells.numbers, stated) | within)
    return cells


def _describe(name: str, about: Any, labels: dict[Any, str], package: Package) -> dict[str, Any]:
    def code(value: object) -> str:
        tagged = isinstance(value, str) and not _is_text(name, about)
        return f".{value}" if tagged else normalize("NFC", spell_value(value).strip())

    ends = [(one["lo"], one["hi"]) for one in about.missing_ranges.get(name, ())]
    ranges = [pair for pair in ends if pair[0] != pair[1] and isinstance(pair[0], float)]
    measure = about.variable_measure.get(name)
    return {
        "source": package,
        # A text's format is not kept: its width is that of the longest answer.
        "display_format": ""
        if _is_text(name, about)
        else about.original_variable_types[name] or "",
        "measure": measure if measure in ("nominal", "ordinal", "scale") else None,
        "label": about.column_names_to_labels.get(name) or "",
        "value_labels": {code(value): text for value, text in labels.items()},
        "missing": tuple(code(low) for low, high in ends if low == high),
        "missing_range": tuple(np.clip(ranges[0], -FARTHEST, FARTHEST)) if ranges else None,
    }


def _find_catalog(path: Path, reading: Reading, about: Any) -> Path | None:
    """SAS keeps value labels in another file: the one nearby that has this file's formats."""
    if reading.catalog and reading.binding:
        if not (named := path.parent / Path(reading.catalog).expanduser()).is_file():
            raise InputError(f"setting catalog: there is no file {named}")
        return named
    nearby = sorted(file for file in path.parent.iterdir() if file.suffix.lower() == ".sas7bcat")
    fitting = [catalog for catalog in nearby if _catalog_labels(catalog, about)]
    stem = Path(reading.catalog or path).stem
    fitting = [catalog for catalog in fitting if catalog.stem == stem] or fitting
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
