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
from raysynth.io.cells import Cells, spell_numbers, spell_value
from raysynth.io.formats import reading_as
from raysynth.io.formats.labelled_times import TimeFormat, as_times
from raysynth.io.limits import check_size
from raysynth.io.table import CellTable, listed
from raysynth.schema import Reading, advice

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
    options["disable_datetime_conversion"] = True
    if ending == ".dta":
        # In a DataFrame, pyreadstat leaves an integer column's "." uninitialised after a tag.
        options["output_format"] = "dict"
    if reading.encoding and ending != ".por":
        options["encoding"] = reading.encoding
    with reading_as(what, path, f"; if its text is the cause, {advice('encoding')}"):
        _, about = reader(path, metadataonly=True, **options)
        rows = _transport_rows(path, about) if ending == ".xpt" else about.number_rows
        check_size(rows or 0, about.number_columns, path)
        frame, about = reader(path, **options)
    labels, notes = about.variable_value_labels, []
    if ending == ".sas7bdat" and (catalog := _find_catalog(path, reading, about)):
        labels = _catalog_labels(catalog, about)
        notes.append(f"Took value labels from {catalog.name}.")
    package = what.split()[0].lower()
    described = {name: _describe(name, about, labels.get(name, {}), package) for name in frame}
    columns = {name: _cells(frame[name], name, about, described[name]) for name in frame}
    return CellTable(columns, described).noting(*notes)


def _transport_rows(path: Path, about: Any) -> int:
    """A lower bound on the rows, from the file's size; 1,000 are taken off for its header."""
    size = path.stat().st_size
    if size % TRANSPORT_RECORD:  # pyreadstat would read it without complaint
        raise InputError(f"{path} is cut short: it ends inside a record")
    return int(size // sum(about.variable_storage_width.values())) - 1_000


def _cells(values: Any, name: str, about: Any, described: dict[str, Any]) -> Cells:
    if about.readstat_variable_types[name] == "string":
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
    cells = Cells.from_texts(codes, texts, "float64" if (numbers % 1 > 0).any() else "Int64")
    if shown := TimeFormat.of(described["source"], described["display_format"]):
        declared = [*described["missing"], *described["value_labels"]]
        return as_times(cells, shown, cells.among(declared, described["missing_range"]))
    return cells


def _describe(name: str, about: Any, labels: dict[Any, str], package: str) -> dict[str, Any]:
    is_text = about.readstat_variable_types[name] == "string"

    def code(value: object) -> str:
        tagged = isinstance(value, str) and not is_text
        return f".{value}" if tagged else normalize("NFC", spell_value(value).strip())

    ends = [(one["lo"], one["hi"]) for one in about.missing_ranges.get(name, ())]
    ranges = [pair for pair in ends if pair[0] != pair[1] and isinstance(pair[0], float)]
    measure = about.variable_measure.get(name)
    return {
        "source": package,
        # A text's format is not kept: its width is that of the longest answer.
        "display_format": "" if is_text else about.original_variable_types[name] or "",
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
