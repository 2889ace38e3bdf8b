"""Survey files in and out. A file's ending names its format."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from raysynth.atomic import staged
from raysynth.errors import InputError
from raysynth.io.cells import parse_codes
from raysynth.io.limits import CAPACITIES
from raysynth.io.table import CellTable
from raysynth.schema import WITHHELD, Reading, Schema

Table: TypeAlias = pd.DataFrame | str | PathLike[str]

TEXT = (".csv", ".tsv", ".tab", ".txt")
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
# By ending, the module of `formats` that reads or writes it. Other endings are read as text.
READERS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), "labelled_in"),
}
WRITERS = {
    **dict.fromkeys((text + packed for text in TEXT for packed in ("", *COMPRESSED)), "text"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".xlsx": "excel",
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".xpt"), "labelled_out"),
}


def read_table(
    source: Table, reading: Reading | None = None, names: Collection[str] = ()
) -> CellTable:
    """Every cell as written. The `names` of expected columns help to find the header."""
    if isinstance(source, pd.DataFrame):
        return CellTable.from_frame(source)
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is a folder" if path.is_dir() else f"there is no file {path}")
    ending = _ending(path)
    if ending.startswith(tuple(f"{binary}." for binary in READERS)):
        raise InputError(f"{path} must be unpacked first; only CSV and TSV are read compressed")
    module = import_module(f"raysynth.io.formats.{READERS.get(ending, 'text')}")
    return module.read(path, reading or Reading(), names)


def write_table(parts: Iterable[pd.DataFrame], path: Path, schema: Schema) -> None:
    """Write synthetic rows, part after part, in the format that the path's ending names."""
    check_output(path)
    module = import_module(f"raysynth.io.formats.{WRITERS[_ending(path)]}")
    with staged(path) as draft:
        module.write(_counted(parts, path), draft, schema)


def check_output(path: Path) -> None:
    if _ending(path) not in WRITERS:
        endings = ", ".join(ending for ending in WRITERS if ending.count(".") == 1)
        raise InputError(f"{path} cannot be written; end its name in {endings} or .csv.gz")


def check_size(path: Path, rows: int, columns: int) -> None:
    """Refuse a table that is too large for the path's format."""
    if capacity := CAPACITIES.get(_ending(path)):
        capacity.check_size(rows, columns)


def check_contents(path: Path, schema: Schema, largest: Mapping[str, float]) -> None:
    """Refuse what the path's format cannot hold.

    `schema` comes from `Schema.listing`, and `largest` holds each variable's greatest magnitude.
    """
    if capacity := CAPACITIES.get(_ending(path)):
        for name, column in schema.columns.items():
            if column.kind not in WITHHELD:
                capacity.check_texts(pa.array(column.special, pa.string()), name)
                capacity.check_characters(pa.array([column.label or name]), name)
                if column.dtype != "str":
                    capacity.check_numbers(parse_codes(column.special), name)
                capacity.check_numbers(np.array(largest.get(name, 0)), name)


def _counted(parts: Iterable[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    rows = 0
    for part in parts:
        rows += len(part)
        check_size(path, rows, part.shape[1])
        yield part.rename(columns=str)


def release_ending(input_path: Path) -> str:
    """The input's format where it can be written, without compression."""
    ending = _ending(input_path)
    if ending.startswith((".tsv", ".tab")):
        return ".tsv"
    if ending == ".por":  # .por would be written without value labels or accents
        return ".sav"
    if READERS.get(ending) == "excel":
        return ".xlsx"
    return ending if ending in READERS and ending in WRITERS else ".csv"


def sibling(path: Path, suffix: str, ending: str | None = None) -> Path:
    """With the suffix "households", people.csv.gz gives people-households.csv.gz."""
    stem = path.name[: len(path.name) - len(_ending(path))]
    return path.with_name(f"{stem}-{suffix}{ending or path.name[len(stem) :]}")


def _ending(path: Path) -> str:
    last = path.suffix.lower()
    return Path(path.stem).suffix.lower() + last if last in COMPRESSED else last
