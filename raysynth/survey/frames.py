"""Synthetic variables back to a table, in the survey's columns, order and types."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.io import dates, dtypes
from raysynth.io.cells import CLOCK_DTYPES, Cells, spell_numbers, spell_seconds
from raysynth.schema import MODELLED, Column, Schema
from raysynth.survey.members import first_rows, owners, positions
from raysynth.survey.variable import NUMBER, Variable


class Frames:
    """Builds a file part by part. Fresh identifiers and rounding errors carry over to the next."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.rows = self.households = 0
        self.whole: bool | None = None  # whether weights are integers; the first part decides
        self.owed = 0.0  # the weight that rounding has taken off so far

    def next(
        self,
        variables: Mapping[str, Variable],
        weights: np.ndarray,
        sizes: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """The next part. Without the `sizes` of households, no key links its persons."""
        grouped = np.ones(len(weights), dtype=int) if sizes is None else sizes
        fresh = {"identifier": self.rows + 1 + np.arange(len(weights))}
        if sizes is not None:
            fresh["household"] = self.households + 1 + owners(sizes)
            fresh["person_number"] = positions(sizes)
        self.rows, self.households = self.rows + len(weights), self.households + len(grouped)
        columns: dict[str | int, pd.Series] = {}
        if self.schema.weight is not None:
            fresh["weight"] = self._main(weights, grouped)
        for name, column in self.schema.columns.items():
            if column.kind == "identifier" and column.shared and sizes is not None:
                variable = Variable.of_numbers(fresh["household"])
            elif column.kind in fresh:
                variable = Variable.of_numbers(fresh[column.kind])
            elif column.kind == "further_weight":
                variable = self._further(variables[name], weights, grouped, column)
            elif column.kind in MODELLED:
                variable = variables[name]
            else:
                continue
            integers = dtypes.family(column.dtype) in "iu"
            if column.kind in ("weight", "further_weight") and integers and not self.whole:
                column = column.model_copy(update={"dtype": "float64"})
            columns[column.header(name)] = _series(variable, column)
        return pd.DataFrame(columns, copy=False)

    def _main(self, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        assert self.schema.weight is not None
        if self.whole is None:
            # A weight under 1 would be rounded to 0, so such weights keep their decimals.
            integers = dtypes.family(self.schema.columns[self.schema.weight].dtype) in "iu"
            self.whole = integers and len(weights) > 0 and weights.min() >= 1
        if not self.whole:
            return weights
        rounded = np.maximum(1, _whole(weights, sizes, self.owed))
        self.owed += weights.sum() - rounded.sum()
        return rounded

    def _further(
        self, ratios: Variable, weights: np.ndarray, sizes: np.ndarray, column: Column
    ) -> Variable:
        assert ratios.numbers is not None
        products = ratios.numbers * weights
        if _shared(products, sizes):
            products = np.repeat(products[first_rows(sizes)], sizes)
        if self.whole and dtypes.family(column.dtype) in "iu":
            rounded = np.maximum(1, _whole(np.nan_to_num(products), sizes, 0))
            products = np.where(products > 0, rounded, products)
        return Variable(ratios.codes, ratios.labels, products)


def _shared(values: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the members of each household have the same value."""
    firsts = np.repeat(values[first_rows(sizes)], sizes)
    return bool(np.allclose(values, firsts, rtol=1e-9, atol=0, equal_nan=True))


def _whole(weights: np.ndarray, sizes: np.ndarray, owed: float) -> np.ndarray:
    """Integer weights with the same sum, plus `owed`. Members who shared a weight still do.

    Cumulative rounding: the running total is rounded and differenced, so 1.4, 1.4, 1.4 become
    1, 2, 1. Households of one size are rounded together; the rest passes to the next smaller size.
    """
    if not _shared(weights, sizes):
        sizes = np.ones(len(weights), dtype=int)
    each = weights[first_rows(sizes)].astype(np.float64)
    for size in np.unique(sizes)[::-1]:
        if len(alike := np.flatnonzero((sizes == size) & (each > 0))):
            shares = owed / size * np.arange(1, len(alike) + 1) / len(alike)
            totals = np.floor(np.cumsum(each[alike]) + shares + 0.5)
            owed += size * (each[alike].sum() - totals[-1])
            each[alike] = np.diff(totals, prepend=0)
    return np.repeat(each, sizes)


def _series(variable: Variable, column: Column) -> pd.Series:
    labels = pa.array(variable.labels, pa.string())
    if variable.numbers is None:
        return dtypes.from_texts(labels, variable.codes, column)
    numbered = variable.codes == NUMBER
    if column.kind != "date" and dtypes.family(column.dtype) in "iuf":
        coded = Cells(variable.codes, labels)
        if not coded.words.any():
            of_labels = np.append(coded.numbers, np.nan)[variable.codes]
            numbers = np.where(numbered, variable.numbers, of_labels)
            return dtypes.from_numbers(numbers, column.dtype)
    places, distinct = pd.factorize(variable.numbers[numbered], use_na_sentinel=False)
    codes = variable.codes.astype(np.int64)
    codes[numbered] = places + len(labels)
    if column.kind == "date":
        texts = _date_texts(labels, dates.coarsen(distinct, column.precision), column)
    else:
        spell = spell_seconds if column.dtype in CLOCK_DTYPES else spell_numbers
        texts = pa.concat_arrays([labels, spell(distinct)])
    return dtypes.from_texts(texts, codes, column)


def _date_texts(labels: pa.Array, days: np.ndarray, column: Column) -> pa.Array:
    """The labels, then the dates, spelled as the column spells its dates."""
    if dtypes.holds_dates(column.dtype) or column.date_format is None:
        return pa.concat_arrays([labels, dates.spell_days(days)])
    days = np.concatenate([dates.iso_days(labels.to_pylist()), days])
    spelled = pd.DatetimeIndex(dates.to_moments(days)).strftime(column.date_format)
    written = pa.concat_arrays([labels, pa.nulls(len(days) - len(labels), pa.string())])
    return pc.coalesce(pa.array(spelled.to_numpy(object), pa.string(), from_pandas=True), written)
