"""A table's columns to variables, and synthetic variables back to a table."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.errors import InputError
from raysynth.survey import dates, dtypes
from raysynth.survey.cells import Cells, parse_codes, parse_numbers, spell_numbers
from raysynth.survey.files import Table, read_table
from raysynth.survey.limits import check_codes
from raysynth.survey.matching import spelled_like
from raysynth.survey.schema import CODED, MODELLED, RENUMBERED, WITHHELD, Column, Reading, Schema
from raysynth.survey.separators import plain_numbers
from raysynth.survey.table import CellTable
from raysynth.survey.variable import MISSING, NUMBER, Variable

Labels = Mapping[str, Collection[str]]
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


def read_under(source: Table, schema: Schema, labels: Labels) -> CellTable:
    """Another table, with its names, numbers and codes spelled as the survey spells them."""
    kinds = {name: schema.columns[name].kind for name in schema.columns}

    def read(reading: Reading) -> CellTable:
        table = read_table(source, reading, kinds).named_like(kinds)
        return plain_numbers(
            table, {n: kinds.get(n, "drop") for n in table.columns}, reading.decimal
        )

    # The survey's own settings describe a holdout, but not a file that another tool wrote.
    unaided = Reading(encoding=schema.reading.encoding)
    try:
        table = read(unaided)
    except InputError:
        if schema.reading == unaided:
            raise
        table = read(schema.reading)
    for name in table.columns.keys() & schema.names(*MODELLED):
        table.columns[name] = spelled_like(
            table.columns[name], schema.columns[name], labels.get(name)
        )
    return table


def to_variable(
    name: str, cells: Cells, schema: Schema, weights: np.ndarray | None = None
) -> Variable:
    """A further weight needs the rows' main `weights`."""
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
        by_row = _ratios(by_row / weights)
    return Variable(variable.codes, variable.labels, by_row)


def to_frame(
    variables: Mapping[str, Variable], weights: np.ndarray, schema: Schema, first_row: int = 0
) -> pd.DataFrame:
    """Synthetic rows in the survey's columns, order and types, with fresh identifiers."""
    if _counts_people(weights, schema.columns[schema.weight]):
        weights = _whole(weights, first_row)
    columns: dict[str | int, pd.Series] = {}
    for name, column in schema.columns.items():
        if column.kind == "weight":
            variable = _numbers(weights)
        elif column.kind in RENUMBERED:
            variable = _numbers(np.arange(len(weights)) + (first_row + 1.0))
        elif column.kind == "further_weight":
            variable = _multiplied(variables[name], weights, column)
        elif column.kind in MODELLED:
            variable = variables[name]
        else:
            continue
        columns[column.header(name)] = _series(variable, column)
    return pd.DataFrame(columns, copy=False)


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


def _numbers(numbers: np.ndarray) -> Variable:
    return Variable(np.full(len(numbers), NUMBER), (), np.asarray(numbers, dtype=np.float64))


def _counts_people(weights: np.ndarray, column: Column) -> bool:
    """Whether the weights are to be whole. Under 1 they cannot be, as a row would vanish."""
    return dtypes.family(column.dtype) in "iu" and len(weights) > 0 and weights.min() >= 1


def _whole(weights: np.ndarray, first_row: int) -> np.ndarray:
    """Rounded so that they keep their sum; equal weights keep it over a file's parts too."""
    before = first_row * float(np.mean(weights))
    totals = np.floor(before + np.cumsum(weights, dtype=np.float64) + 0.5)
    return np.diff(totals, prepend=np.floor(before + 0.5))


def _multiplied(ratios: Variable, weights: np.ndarray, column: Column) -> Variable:
    assert ratios.numbers is not None
    products = ratios.numbers * weights
    held = products > 0
    if dtypes.family(column.dtype) in "iu" and (weights == np.rint(weights)).all() and held.any():
        products[held] = np.maximum(1, _whole(products[held], 0))
    return Variable(ratios.codes, ratios.labels, products)


def _series(variable: Variable, column: Column) -> pd.Series:
    labels = pa.array(variable.labels, pa.string())
    if variable.numbers is None:
        return dtypes.from_texts(labels, variable.codes, column)
    numbered = variable.codes == NUMBER
    if column.kind != "date" and dtypes.family(column.dtype) in "iuf":
        coded = Cells(variable.codes, labels)
        if not coded.words.any():
            of_labels = np.append(coded.numbers, np.nan)[variable.codes]
            return dtypes.from_numbers(
                np.where(numbered, variable.numbers, of_labels), column.dtype
            )
    places, distinct = pd.factorize(variable.numbers[numbered], use_na_sentinel=False)
    codes = variable.codes.astype(np.int64)
    codes[numbered] = places + len(labels)
    if column.kind == "date":
        texts = _date_texts(labels, dates.coarsen(distinct, column.precision), column)
    else:
        texts = pa.concat_arrays([labels, spell_numbers(distinct)])
    return dtypes.from_texts(texts, codes, column)


def _date_texts(labels: pa.Array, days: np.ndarray, column: Column) -> pa.Array:
    """The labels, then the dates, spelled as the column spells its dates."""
    if dtypes.holds_dates(column.dtype) or column.date_format is None:
        return pa.concat_arrays([labels, dates.spell_days(days)])
    days = np.concatenate([dates.iso_days(labels.to_pylist()), days])
    spelled = pd.DatetimeIndex(dates.to_moments(days)).strftime(column.date_format)
    written = pa.concat_arrays([labels, pa.nulls(len(days) - len(labels), pa.string())])
    return pc.coalesce(pa.array(spelled.to_numpy(object), pa.string(), from_pandas=True), written)
