"""DataFrame columns to variables, and back to the types they came in."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from raysynth.survey.schema import Column, Schema
from raysynth.survey.variable import MISSING, NUMBER, Variable


def to_variables(frame: pd.DataFrame, schema: Schema) -> dict[str, Variable]:
    """The modelled variables among the frame's columns, in the schema's order."""
    names = [name for name in schema.names("numeric", "categorical") if name in frame]
    return {name: to_variable(frame[name], schema.columns[name]) for name in names}


def to_variable(series: pd.Series, column: Column) -> Variable:
    codes, values = pd.factorize(series, sort=True)
    texts = np.array([*(_text(value) for value in values), MISSING], dtype=object)
    if column.kind == "categorical":
        label_codes, labels = pd.factorize(texts)
        return Variable(label_codes.astype(np.int32)[codes], tuple(labels))
    numbers = pd.to_numeric(pd.Series(texts), errors="coerce").to_numpy(np.float64, copy=True)
    is_label = ~np.isfinite(numbers) | np.isin(texts, column.special)
    numbers[is_label] = np.nan
    label_codes = np.full(len(texts), NUMBER, dtype=np.int32)
    label_codes[is_label], labels = pd.factorize(texts[is_label])
    return Variable(label_codes[codes], tuple(labels), numbers[codes])


def to_frame(
    variables: Mapping[str, Variable], weights: np.ndarray, schema: Schema, first_row: int = 0
) -> pd.DataFrame:
    """Synthetic rows in the survey's columns, order and types, with fresh identifiers."""
    columns = {}
    for name, column in schema.columns.items():
        if column.kind == "weight":
            columns[name] = pd.Series(_weights(weights, column))
        elif column.kind == "household":
            columns[name] = pd.Series(np.arange(len(weights)) + first_row + 1).astype(column.dtype)
        elif column.kind != "drop":
            columns[name] = _series(variables[name], column)
    return pd.DataFrame(columns)


def _text(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _weights(weights: np.ndarray, column: Column) -> np.ndarray:
    if "int" in column.dtype.lower() and weights.min() >= 1:
        return np.diff(np.rint(np.cumsum(weights)), prepend=0).astype(np.int64)
    return weights


def _series(variable: Variable, column: Column) -> pd.Series:
    labels = np.array([*(label or None for label in variable.labels), None], dtype=object)
    values = labels[variable.codes]
    if variable.numbers is not None:
        held = variable.codes == NUMBER
        as_text = column.dtype in ("str", "object")
        values[held] = (
            [_text(x) for x in variable.numbers[held]] if as_text else variable.numbers[held]
        )
    if column.dtype in ("str", "object", "category", "string"):
        return pd.Series(values, dtype=column.dtype)
    if column.dtype.startswith("bool"):
        return pd.Series(values).map({"True": True, "False": False}).astype(column.dtype)
    return pd.to_numeric(pd.Series(values)).astype(column.dtype)
