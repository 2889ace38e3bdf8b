"""A table's columns to variables."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.errors import InputError
from raysynth.io import dates, dtypes
from raysynth.io.cells import CLOCK, UNTYPED, Cells, parse_codes, parse_numbers, spell_numbers
from raysynth.io.files import Table, read_table
from raysynth.io.formats.time_formats import TimeFormat
from raysynth.io.household_file import beside, join
from raysynth.io.limits import check_codes
from raysynth.io.separators import FEW, plain_numbers
from raysynth.io.table import CellTable
from raysynth.schema import (
    CODED,
    MISSING_MARK,
    MISSING_TAG,
    MODELLED,
    WITHHELD,
    Column,
    Hints,
    Schema,
)
from raysynth.survey.declarations import Declarations, Declared
from raysynth.survey.matching import spelled_like, untagged
from raysynth.survey.variable import MISSING, NUMBER, Variable

Labels = Mapping[str, Collection[str]]
RATIO_DIGITS = 4  # of a further weight; finer ratios would be as unique as the weights are


def tidied(table: CellTable, declared: Declarations, schema: object = None) -> CellTable:
    """A survey's own file, ready for inference. `schema` is what `declared` was loaded from."""
    if isinstance(schema, Schema):
        table = _with_bare_numbers(table, _held_as_numbers(schema))
    table = _with_bare_numbers(table, declared.names("numeric"), dates_only=True)
    table = plain_numbers(table, declared.kinds, declared.reading)
    columns = {}
    with_na = (cells for cells in table.columns.values() if cells.matches("^NA$").any())
    from_r = any(not np.isnan(cells.numbers).all() for cells in with_na)
    for name, cells in table.columns.items():
        stated = declared.columns.get(name, Declared())
        described = table.described.get(name, {})
        kept = [*(stated.special or ()), *described.get("value_labels", ())]
        if not from_r and cells.texts.filter(cells.filled)[:2].to_pylist() == ["NA"]:
            kept.append("NA")  # a survey of Namibia alone
        cells = _without_marks(cells, stated.kind in ("numeric", "date"), kept)
        if stated.kind == "numeric" and cells.dtype == UNTYPED and cells.matches(CLOCK).any():
            cells = replace(cells, dtype="object[duration]")
        columns[name] = cells
    return replace(table, columns=columns)


def _without_marks(cells: Cells, amounts: bool, kept: list[str]) -> Cells:
    """NA, "." and the like become blanks among numbers and dates, unless they are to be `kept`.

    Among words, as in a column of countries, they are answers. So they are among a few codes in a
    column whose type says text, unless the user names it as `amounts` or dates.
    """
    marks = cells.matches(MISSING_MARK)
    if not marks.any() or cells.dtype.startswith("category"):
        return cells
    values = ~np.isnan(cells.numbers) | cells.matches(f"{dates.ANY_DATE}|^-?\\d+:\\d\\d")
    words = cells.filled & ~values & ~marks & ~cells.matches(f"^{MISSING_TAG.pattern}$")
    typed_text = dtypes.holds_text(cells.dtype) and cells.dtype not in (UNTYPED, "object[number]")
    only_marks = not (values.any() or words.any() or typed_text)
    if not (amounts or only_marks) and values.sum() <= max(words.sum(), FEW * typed_text):
        return cells
    blank = pc.and_not(marks, pc.is_in(cells.texts, pa.array(kept, pa.string())))
    return cells.respelled(pc.if_else(blank, MISSING, cells.texts))


def _held_as_numbers(schema: Schema) -> list[str]:
    return [
        name
        for name, column in schema.columns.items()
        if column.kind != "date" and dtypes.family(column.dtype) in "iuf"
    ]


def _with_bare_numbers(
    table: CellTable, names: Collection[str], dates_only: bool = False
) -> CellTable:
    """These columns' dates and times as the numbers that SPSS, Stata or SAS stores for them.

    Models and schema files of release 0.2.0 know a column such as Stata's %tm by those numbers.
    """
    columns = dict(table.columns)
    for name in columns.keys() & set(names):
        cells, described = columns[name], table.described.get(name, {})
        shown = TimeFormat.of(described.get("source"), described.get("display_format", ""))
        clock = dtypes.holds_times(cells.dtype) and not dates_only
        if shown and (clock or dtypes.holds_dates(cells.dtype)):
            values = cells.numbers if clock else dates.read_dates(name, cells, None).days
            numbers = shown.numbers(values, clock)
            texts = pc.if_else(np.isnan(numbers), cells.texts, spell_numbers(numbers))
            columns[name] = Cells.from_texts(cells.codes, texts, "float64")
    return replace(table, columns=columns)


def read_given(
    table: Table, schema: Schema, labels: Labels | None = None
) -> tuple[dict[str, Variable], dict[str | int, pd.Series]]:
    """The answers that a table holds; and its weights and identifiers, by their headers.

    `labels`, by variable, are the known codes, which the table may spell otherwise: 1 for "01".
    """
    read = read_under(table, schema, labels or {})
    answers, carried = {}, {}
    for name, cells in read.columns.items():
        if (column := schema.columns.get(name)) is None:
            raise InputError(f"column {name!r} is not a column of the survey")
        if column.kind in (*CODED, "numeric", "date"):
            answers[name] = to_variable(name, cells, schema)
        elif column.kind not in WITHHELD:
            carried[column.header(name)] = dtypes.from_texts(cells.texts, cells.codes, column)
    return answers, carried


def read_under(
    source: Table, schema: Schema, labels: Labels, household_file: Table | None = None
) -> CellTable:
    """Another table, with its names, numbers and codes spelled as the survey spells them.

    If it lacks columns, any household file beside it is joined to it.
    """
    table = _read_under(source, schema, labels)
    lacking = set(schema.names(*MODELLED)) - table.columns.keys()
    if household_file is None and lacking and set(schema.names("household")) & table.columns.keys():
        household_file = beside(source)
    if household_file is None:
        return table
    return join(table, _read_under(household_file, schema, labels), schema.names("household"))


def _read_under(source: Table, schema: Schema, labels: Labels) -> CellTable:
    kinds = {name: schema.columns[name].kind for name in schema.columns}
    hints = Hints(**schema.reading.model_dump())
    table = read_table(source, hints, kinds).named_like(kinds)
    table = _with_bare_numbers(table, _held_as_numbers(schema))
    table = plain_numbers(table, {name: kinds.get(name, "drop") for name in table.columns}, hints)
    for name in table.columns.keys() & schema.names(*MODELLED):
        value_labels = table.described.get(name, {}).get("value_labels", {})
        cells = untagged(table.columns[name], value_labels, labels.get(name, ()))
        table.columns[name] = spelled_like(cells, schema.columns[name], labels.get(name))
    return table


def to_variable(
    name: str, cells: Cells, schema: Schema, weights: np.ndarray | None = None
) -> Variable:
    """A further weight becomes its ratio to the rows' main `weights`."""
    column, texts = schema.columns[name], cells.texts
    if column.kind in CODED:
        check_codes(len(texts), name)
        return _labelled(cells, texts, np.ones(len(texts), dtype=bool), column)
    if column.kind == "date":
        days = dates.read_dates(name, cells, column.date_format, schema.reading.date_order).days
        special = np.isin(days, dates.iso_days(column.special))
        texts = pc.if_else(special, dates.spell_days(np.where(special, days, 0)), texts)
        numbers = dates.coarsen(days, column.precision)
    else:
        numbers = cells.numbers
        special = np.isin(numbers, parse_codes(column.special))
        texts = pc.if_else(special, spell_numbers(np.where(special, numbers, 0)), texts)
    numbers = np.where(special, np.nan, numbers)
    check_codes(int(np.isnan(numbers).sum()), name)
    variable = _labelled(cells, texts, np.isnan(numbers), column)
    by_row = numbers.take(cells.codes)
    if column.kind == "further_weight":
        with np.errstate(over="ignore"):
            by_row = _ratios(by_row / weights)
    return Variable(variable.codes, variable.labels, by_row)


def _labelled(cells: Cells, texts: pa.Array, chosen: np.ndarray, column: Column) -> Variable:
    """The chosen texts as labels: in the input's order of categories, or else by size."""
    found = texts.filter(chosen)
    stated = {label: place for place, label in enumerate(column.categories)}
    sizes = dict(
        zip(found.to_pylist(), np.nan_to_num(parse_numbers(found), nan=np.inf), strict=True)
    )
    labels = sorted(sizes, key=lambda x: (x == MISSING, stated.get(x, len(stated)), sizes[x], x))
    codes = np.full(len(texts), NUMBER, dtype=np.int32)
    codes[chosen] = pc.index_in(found, pa.array(labels, pa.string())).to_numpy()
    return Variable(codes.take(cells.codes), tuple(labels))


def _ratios(ratios: np.ndarray) -> np.ndarray:
    """Rounded to a few digits of their usual size, which may be far from 1."""
    positive = ratios[ratios > 0]
    size = int(np.rint(np.log10(np.median(positive)))) if len(positive) else 0
    return np.round(ratios, RATIO_DIGITS - size)
