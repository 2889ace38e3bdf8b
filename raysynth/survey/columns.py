"""A table's columns to variables."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.errors import InputError
from raysynth.io import dates, dtypes
from raysynth.io.cells import Cells, parse_numbers, spell_numbers
from raysynth.io.files import Table
from raysynth.io.limits import check_codes
from raysynth.io.tidying import Labels, read_under
from raysynth.schema import (
    CODED,
    WITHHELD,
    Column,
    Schema,
)
from raysynth.survey.variable import MISSING, NUMBER, Variable

RATIO_DIGITS = 4  # of a further weight; finer ratios would be as unique as the weights are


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


def to_variable(
    name: str, cells: Cells, schema: Schema, weights: np.ndarray | None = None
) -> Variable:
    """A column as labels and numbers. A further weight becomes its ratio to the main `weights`."""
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
        special = cells.among(column.special)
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
    numbers = np.nan_to_num(parse_numbers(found), nan=np.inf)
    sizes = dict(zip(found.to_pylist(), numbers, strict=True))
    labels = sorted(sizes, key=lambda x: (x == MISSING, stated.get(x, len(stated)), sizes[x], x))
    codes = np.full(len(texts), NUMBER, dtype=np.int32)
    codes[chosen] = pc.index_in(found, pa.array(labels, pa.string())).to_numpy()
    return Variable(codes.take(cells.codes), tuple(labels))


def _ratios(ratios: np.ndarray) -> np.ndarray:
    """Rounded to a few digits of their usual size, which may be far from 1."""
    positive = ratios[ratios > 0]
    size = int(np.rint(np.log10(np.median(positive)))) if len(positive) else 0
    return np.round(ratios, RATIO_DIGITS - size)
