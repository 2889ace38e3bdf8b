"""A schema for a table, from what the user declared and what its cells show."""

from collections.abc import Mapping

import pandas as pd

from raysynth.survey.schema import Column, Kind, Schema


def infer_schema(frame: pd.DataFrame, declared: Mapping[str, Kind]) -> Schema:
    columns = {}
    for name in frame.columns:
        values = pd.Series(frame[name].dropna().unique())
        numbers = pd.to_numeric(values, errors="coerce")
        guess: Kind = "numeric" if numbers.notna().sum() > 20 else "categorical"
        kind, dtype = declared.get(name, guess), str(frame[name].dtype)
        if dtype == "str" and kind in ("numeric", "weight") and numbers.notna().all():
            dtype = "Int64" if (numbers % 1 == 0).all() else "float64"
        columns[name] = Column(kind=kind, dtype=dtype)
    return Schema(columns=columns)
