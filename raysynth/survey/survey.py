"""A survey: rows, their sampling weights, their households and a schema."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from raysynth.errors import InputError
from raysynth.survey.columns import to_variables
from raysynth.survey.files import read_table
from raysynth.survey.inference import infer_schema
from raysynth.survey.schema import Kind, Schema

Names = str | Sequence[str]
Table = pd.DataFrame | str | PathLike[str]


@dataclass(frozen=True)
class Design:
    """What the file tells of the sample's design, row by row, for variances."""

    strata: np.ndarray | None = None  # integer codes
    clusters: np.ndarray | None = None  # integer codes
    replicates: np.ndarray | None = None  # rows by replicates, as ratios to the main weight

    def take(self, rows: np.ndarray) -> "Design":
        return Design(*(None if part is None else part[rows] for part in vars(self).values()))


class Survey:
    """Respondents with sampling weights. Rows of zero weight are dropped and counted."""

    def __init__(
        self,
        frame: pd.DataFrame,
        weight: str | None = None,
        household: Names = (),
        *,
        numeric: Names = (),
        categorical: Names = (),
        drop: Names = (),
        schema: Schema | None = None,
    ) -> None:
        named: dict[Kind, Names] = {
            "numeric": numeric,
            "categorical": categorical,
            "drop": drop,
            "household": household,
            "weight": weight or (),
        }
        declared = {
            name: kind
            for kind, names in named.items()
            for name in ([names] if isinstance(names, str) else names)
        }
        for name, kind in declared.items():
            if name not in frame:
                raise InputError(f"there is no column {name!r}, which was named as {kind}")
        self.schema = schema or infer_schema(frame, declared)
        weights = _read_weights(frame[self.schema.weight])
        self.frame = frame[weights > 0].reset_index(drop=True)
        self.weights = weights[weights > 0]
        self.variables = to_variables(self.frame, self.schema)
        self.design = Design()
        keys = [key for key in self.schema.names("household") if key in frame]
        self.households = (
            self.frame.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
            if keys
            else np.arange(len(self.frame))
        )
        # What was decided while reading, in sentences for the user.
        dropped = len(frame) - len(self.frame)
        self.notes = [f"Dropped {dropped} rows of zero weight."] if dropped else []

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def population(self) -> float:
        return float(self.weights.sum())

    def take(self, rows: np.ndarray) -> "Survey":
        """These rows, reweighted to stand for the whole population."""
        part = copy.copy(self)
        part.frame = self.frame.iloc[rows].reset_index(drop=True)
        part.weights = self.weights[rows] * (self.population / self.weights[rows].sum())
        part.variables = {name: variable.take(rows) for name, variable in self.variables.items()}
        part.households = np.unique(self.households[rows], return_inverse=True)[1]
        part.design = self.design.take(rows)
        return part

    def split(self, share: float, seed: int | None = None) -> tuple["Survey", "Survey"]:
        """The rest, and a holdout with this share of the households."""
        held = hold_out(self.households, share, np.random.default_rng(seed))
        return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))

    def read_like(self, table: "Table | Survey") -> "Survey":
        """Another table under this survey's schema. Without the weight column, rows count alike."""
        if isinstance(table, Survey):
            return table
        frame = table if isinstance(table, pd.DataFrame) else read_table(Path(table))
        if self.schema.weight not in frame:
            frame = frame.assign(**{self.schema.weight: self.population / len(frame)})
        return Survey(frame, schema=self.schema)


def read_survey(
    path: str | PathLike[str], weight: str | None = None, household: Names = (), **columns: Any
) -> Survey:
    """Read a file. The keywords are those of `Survey`."""
    return Survey(read_table(Path(path)), weight, household, **columns)


def hold_out(households: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Which rows belong to a random share of the households."""
    count = int(households.max()) + 1
    held = round(count * share)
    if not 0 < held < count:
        raise InputError(f"a share of {share} of {count} households leaves one part empty")
    return (rng.permutation(count) < held)[households]


def _read_weights(column: pd.Series) -> np.ndarray:
    weights = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any():
        raise InputError(f"weight {column.name!r} is not a weight in row {bad.argmax() + 1}")
    if not weights.any():
        raise InputError(f"weight {column.name!r} has no row above zero")
    return weights
