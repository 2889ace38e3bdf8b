"""Excel workbooks, read and written; and OpenDocument spreadsheets, read only."""

import datetime
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter
from python_calamine import CalamineWorkbook

from raysynth.errors import InputError
from raysynth.io.cells import UNTYPED, Cells, spell_value
from raysynth.io.dtypes import holds_text
from raysynth.io.formats import SYNTHETIC_MARK, reading_as
from raysynth.io.formats.typed import Value, typed_values
from raysynth.io.limits import CAPACITIES, check_size
from raysynth.io.table import HEAD_ROWS, CellTable, count_named, find_header, find_name, listed
from raysynth.schema import Column, Reading, Schema, advice

Styled = tuple[Value, Any]  # a cell's value and format
FIRST_YEAR = 1900  # Excel has no earlier dates
DAY = datetime.timedelta(days=1)
DATE, DATETIME, TIME = "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss"
MINUTES, SECONDS = "[h]:mm", "[h]:mm:ss"  # of durations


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
        formats = (DATE, DATETIME, TIME, MINUTES, SECONDS)
        styles = {shown: book.add_format({"num_format": shown}) for shown in formats}
        written = 0
        for index, part in enumerate(parts):
            for place, name in enumerate(part.columns if index == 0 else ()):
                sheet.write_string(0, place, name)
            columns = (_styled(s, schema.columns[str(n)], styles) for n, s in part.items())
            for row in zip(*columns, strict=True):
                written += 1
                _write_row(sheet, written, row)


def _cells(series: pd.Series) -> Cells:
    """Sheets mix numbers and text freely, so those are typed as a text file's are."""
    cells = Cells.from_series(series.mask(series == ""))
    return replace(cells, dtype=UNTYPED) if holds_text(cells.dtype) else cells


def _styled(series: pd.Series, column: Column, styles: dict[str, Any]) -> Iterator[Styled]:
    values, codes = typed_values(series, column, CAPACITIES[".xlsx"])
    spans = (value for value in values if isinstance(value, datetime.timedelta))
    clock = SECONDS if any(span.total_seconds() % 60 for span in spans) else MINUTES

    def styled(value: Value) -> Styled:
        if isinstance(value, datetime.timedelta):
            return value / DAY, styles[TIME if column.dtype == "object[time]" else clock]
        if isinstance(value, datetime.date):
            shown = DATETIME if isinstance(value, datetime.datetime) else DATE
            return (value, styles[shown]) if value.year > FIRST_YEAR else (spell_value(value), None)
        return value, None

    return map([styled(value) for value in values].__getitem__, codes)


def _write_row(sheet: Any, row: int, cells: Iterable[Styled]) -> None:
    for place, (value, style) in enumerate(cells):
        if isinstance(value, float):
            sheet.write_number(row, place, value, style)
        elif isinstance(value, str):
            sheet.write_string(row, place, value)  # so never a formula or a link
        elif value is not None:
            sheet.write(row, place, value, style)


def _head(sheet: Any, reading: Reading) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS + (reading.header_row or 0))
    return [[spell_value(value) for value in row] for row in rows]


def _choose_sheet(book: Any, reading: Reading, names: Collection[str], path: Path) -> str:
    """The sheet that is named, or else the only one whose header has the expected names."""
    sheets: list[str] = book.sheet_names
    if found := reading.sheet and find_name(reading.sheet, sheets):
        return found
    if reading.sheet is not None and reading.binding:
        raise InputError(f"{path} has no sheet {reading.sheet!r}, only {listed(sheets)}")
    if len(sheets) == 1:
        return sheets[0]
    opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in sheets)
    merits = {sheet.name: _merit(_head(sheet, reading), names) for sheet in opened}
    best = [name for name in sheets if merits[name] == max(merits.values())]
    if len(best) > 1:
        raise InputError(f"{path} has several sheets ({listed(best)}); {advice('sheet')}")
    return best[0]


def _merit(head: list[list[str]], names: Collection[str]) -> tuple[bool, int]:
    """Ranks sheets by the expected names. A codebook has them too, but with no numbers below."""
    merits = [(False, -1)]  # of an empty sheet
    for row, below in pairwise(head):
        over_numbers = [cell for cell, under in zip(row, below, strict=True) if under[:1].isdigit()]
        merits.append((count_named(over_numbers, names) > 0, count_named(row, names)))
    return max(merits)
