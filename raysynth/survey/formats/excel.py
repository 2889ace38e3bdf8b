"""Excel workbooks, and reading OpenDocument's."""

import datetime
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter
from python_calamine import CalamineWorkbook

from raysynth.errors import InputError
from raysynth.survey.cells import UNTYPED, Cells, spell_value
from raysynth.survey.dtypes import holds_text
from raysynth.survey.formats import SYNTHETIC_MARK
from raysynth.survey.formats.failures import reading_as
from raysynth.survey.formats.header import HEAD_ROWS, count_named, find_header
from raysynth.survey.formats.typed import typed_values
from raysynth.survey.limits import check_limit, check_size
from raysynth.survey.schema import Reading, Schema, advice
from raysynth.survey.table import CellTable, find_name, listed

SHEET_ROWS = 1_048_575  # below the header
FIRST_YEAR = 1900  # Excel has no earlier dates
MOMENT_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
}


def read(path: Path, reading: Reading, names: Collection[str]) -> CellTable:
    with reading_as("a workbook", path), CalamineWorkbook.from_path(path) as book:
        chosen = _choose_sheet(book, reading, names, path)
        sheet = book.get_sheet_by_name(chosen, load_merged_cells=False)
        check_size(sheet.height, sheet.width, path)
        head, rows = _head(sheet, reading), sheet.to_python(skip_empty_area=False)
        notes = [f"Read the sheet {chosen!r}."] if len(book.sheet_names) > 1 else []
    header = find_header(head, reading, names, path)
    body = pd.DataFrame(rows[header + 1 :], columns=range(len(head[header])), dtype=object)
    cells = [_cells(series) for _, series in body.items()]
    return CellTable.from_sheet(head[header], cells, header).noting(*notes)


def write(parts: Iterable[pd.DataFrame], path: Path, schema: Schema) -> None:
    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    with xlsxwriter.Workbook(path, options) as book:
        book.set_properties({"title": SYNTHETIC_MARK})
        sheet = book.add_worksheet("Synthetic data")
        styles = {kind: book.add_format({"num_format": f}) for kind, f in MOMENT_FORMATS.items()}
        written = 0
        for index, part in enumerate(parts):
            remedy = " of an Excel sheet; write .csv or .parquet"
            check_limit(written + len(part), SHEET_ROWS, "rows", path.name, remedy)
            if index == 0:
                _write_row(sheet, 0, part.columns, styles)
            typed = (typed_values(series, schema.columns[str(n)]) for n, series in part.items())
            for row in zip(
                *(map(values.__getitem__, codes) for values, codes in typed), strict=True
            ):
                written += 1
                _write_row(sheet, written, row, styles)


def _cells(series: pd.Series) -> Cells:
    """Sheets mix numbers and text freely, so those are typed as a text file's are."""
    cells = Cells.from_series(series.mask(series == ""))
    return replace(cells, dtype=UNTYPED) if holds_text(cells.dtype) else cells


def _write_row(sheet: Any, row: int, values: Iterable[Any], styles: dict[type, Any]) -> None:
    for place, value in enumerate(values):
        if isinstance(value, float):
            sheet.write_number(row, place, value)
        elif isinstance(value, bool):
            sheet.write_boolean(row, place, value)
        elif type(value) in styles and getattr(value, "year", FIRST_YEAR + 1) > FIRST_YEAR:
            sheet.write_datetime(row, place, value, styles[type(value)])
        elif value is not None:
            sheet.write_string(row, place, spell_value(value))  # so never a formula or a link


def _head(sheet: Any, reading: Reading) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS + (reading.header_row or 0))
    return [[spell_value(value) for value in row] for row in rows]


def _choose_sheet(book: Any, reading: Reading, names: Collection[str], path: Path) -> str:
    """The sheet that is named, or else the only one whose header has the expected names."""
    sheets: list[str] = book.sheet_names
    if reading.sheet is not None:
        if (found := find_name(reading.sheet, sheets)) is None:
            raise InputError(f"{path} has no sheet {reading.sheet!r}, only {listed(sheets)}")
        return found
    if len(sheets) == 1:
        return sheets[0]
    opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in sheets)
    merits = {sheet.name: _merit(_head(sheet, reading), names) for sheet in opened}
    best = [name for name in sheets if merits[name] == max(merits.values())]
    if len(best) > 1:
        raise InputError(f"{path} has several sheets ({listed(best)}); {advice('sheet')}")
    return best[0]


def _merit(head: list[list[str]], names: Collection[str]) -> tuple[bool, int]:
    """A list of variables has the names too, but with no numbers below them."""
    merits = [(False, -1)]  # of an empty sheet
    for row, below in pairwise(head):
        over_numbers = [cell for cell, under in zip(row, below, strict=True) if under[:1].isdigit()]
        merits.append((count_named(over_numbers, names) > 0, count_named(row, names)))
    return max(merits)
