"""A survey: rows, their sampling weights, their households and a schema."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b, sha256
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from raysynth.disclosure.outliers import trim_weights, weight_limit
from raysynth.disclosure.policy import Policy
from raysynth.errors import InputError
from raysynth.io.dtypes import from_texts
from raysynth.io.files import Table, read_table
from raysynth.io.household_file import join, key_texts
from raysynth.io.table import CellTable, listed
from raysynth.io.tidying import read_under, tidied, with_numbers_of
from raysynth.schema import MODELLED, Kind, Reading, Schema
from raysynth.survey.columns import to_variable
from raysynth.survey.design import Design, columns_of, group_rows, hold_out, weighted_rows
from raysynth.survey.inference.kinds import infer_schema
from raysynth.survey.members import household_weights
from raysynth.survey.notes import summarise
from raysynth.survey.schema_file import Declarations, SchemaSource
from raysynth.survey.variable import Variable

Names = str | Sequence[str] | None
MOST_TRIMMED = 0.25  # of the population; to trim more would change the survey's estimates too much


class Survey:
    """Respondents with sampling weights. Rows of zero weight are dropped and counted.

    What no argument says of a column is inferred, and `notes` tells how.

    Args:
        frame: A DataFrame, or the path of a file.
        weight: The column of sampling weights.
        household: The column, or columns, of the household key.
        unweighted: Says that there is no weight. Each row then has a weight of 1.
        numeric: Columns of amounts and counts.
        categorical: Columns of codes.
        drop: Columns to leave out.
        schema: A Schema, or the path of a schema file. The other arguments override it.
        reading: The keys of a schema file's [reading] table, such as {"decimal": ","}.
        household_file: A table with a row for each household, joined by the household key.
    """

    def __init__(
        self,
        frame: Table,
        weight: str | None = None,
        household: Names = None,
        *,
        unweighted: bool = False,
        numeric: Names = None,
        categorical: Names = None,
        drop: Names = None,
        schema: SchemaSource = None,
        reading: Reading | Mapping[str, Any] | None = None,
        household_file: Table | None = None,
    ) -> None:
        named: dict[Kind, list[str]] = {
            "weight": _names(weight),
            "household": _names(household),
            "numeric": _names(numeric),
            "categorical": _names(categorical),
            "drop": _names(drop),
        }
        declared = Declarations.load(schema).with_reading(reading)
        if unweighted:
            declared = declared.model_copy(update={"unweighted": True})
        expected = {*declared.columns, *(name for names in named.values() for name in names)}
        table = read_table(frame, declared.reading, expected)
        files = [table]
        if household_file is not None:
            homes = read_table(household_file, declared.reading, expected)
            files.append(homes.named_like(table.columns))
        names = {name: None for file in files for name in file.columns}
        declared = declared.applied_to(names, named, lenient=isinstance(schema, Schema))
        _check_rows(table, frame)
        if isinstance(schema, Schema):
            files = [with_numbers_of(schema, file) for file in files]
        special = {name: column.special or () for name, column in declared.columns.items()}
        table, *others = (tidied(file, declared.kinds, special, declared.reading) for file in files)
        for other in others:
            table = join(table, other, declared.names("household"))
        table, weights = weighted_rows(table, declared.weight)
        self.schema, suggested = infer_schema(table, declared, weights)
        if not self.schema.names(*MODELLED):
            raise InputError("no column is left to synthesise, besides weights and identifiers")
        self._hold(table, weights)
        self.notes = summarise(table, self.schema, self.variables, suggested)
        self._trim_weights()
        if (count := self.households.max() + 1) < len(self):
            self.notes[0] += (
                f" There are {count:,} households of {len(self) / count:.1f} persons on average, "
                f"and a household's weight is {self._household_weights()[1]}."
            )

    def _hold(self, table: CellTable, weights: np.ndarray) -> None:
        self._table = table
        self.weights = weights
        # False where `read_like` was given a table that lacks the survey's weight column.
        self.weighted = self.schema.weight is None or self.schema.weight in table.columns
        # Where `read_like` dropped rows of zero weight: the table with them, equally weighted.
        self.with_weightless: Survey | None = None
        self.variables = {
            name: to_variable(name, table.columns[name], self.schema, weights)
            for name in self.schema.names(*MODELLED)
        }
        self.design = Design.of(table, self.schema, weights)
        keys = columns_of(table, self.schema, "household")
        self.households = group_rows(keys) if keys else np.arange(len(table))

    def _trim_weights(self) -> None:
        """Weight trimming, since a household of outlying weight would get many look-alikes."""
        heavy = self.weights > (limit := weight_limit(self.weights, self.households))
        if not heavy.any():
            return
        if (self.weights[heavy] - limit).sum() > MOST_TRIMMED * self.population:
            cells = self._table.columns[str(self.schema.weight)]
            raise InputError(
                f"weight {self.schema.weight!r} is so large in "
                f"{cells.first_row(cells.numbers == self.weights.max())} that the synthetic file "
                "would expose that respondent; correct it, or trim the largest weights"
            )
        self.weights = trim_weights(self.weights, self.households)
        self.notes.append("Outlying weights were trimmed, to hide their households.")

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        head = f"A survey of {len(self):,} rows, for a population of {self.population:,.0f}."
        return "\n".join([head, *self.notes])

    @property
    def population(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    @property
    def answers(self) -> dict[str, Variable]:
        """The variables other than further weights. Rows that agree on these count as copies."""
        weights = self.schema.names("further_weight")
        return {name: one for name, one in self.variables.items() if name not in weights}

    @property
    def household_weights(self) -> np.ndarray:
        """For each row, the weight of its household."""
        return trim_weights(self._household_weights()[0], self.households)

    def _household_weights(self) -> tuple[np.ndarray, str]:
        further = {name: self.variables[name] for name in self.schema.names("further_weight")}
        return household_weights(self.weights, self.households, further)

    @property
    def person_numbers(self) -> np.ndarray:
        """Each row's number within its household, as in the file; 0 if the file has none."""
        found = columns_of(self._table, self.schema, "person_number")
        return np.nan_to_num(found[0].numbers)[found[0].codes] if found else np.zeros(len(self))

    @property
    def fingerprint(self) -> str:
        """A hash of the content, whatever the file's format or the order of its rows."""
        return sha256(np.sort(self.row_hashes()).tobytes()).hexdigest()

    def row_hashes(self) -> np.ndarray:
        """A hash of each row's cells. These identify respondents, so they must never be stored."""
        rows = np.zeros(len(self), dtype=np.uint64)
        for name, cells in self._table.columns.items():
            spelled = pc.replace_substring_regex(cells.texts, r"^(-?\d+)\.0*$", r"\1").to_pylist()
            texts = np.array([f"{name}\0{text}" for text in spelled], dtype=object)
            rows += pd.util.hash_array(texts, categorize=False)[cells.codes]
        return rows

    @property
    def lasting_key(self) -> list[str]:
        """The columns by which a household or a person is recognised in a later wave."""
        names = self.schema.names("household") or self.schema.names("identifier")
        return sorted(names, key=str.casefold)

    @property
    def frame(self) -> pd.DataFrame:
        """The real rows, tidied, in the types that synthetic rows get. Built anew on each use."""
        known = self._table.columns
        return pd.DataFrame(
            {
                column.header(name): from_texts(known[name].texts, known[name].codes, column)
                for name, column in self.schema.columns.items()
                if name in known
            }
        )

    def take(self, rows: np.ndarray) -> "Survey":
        """These `rows`, given as indices or flags, reweighted to stand for the whole population."""
        rows = np.arange(len(self))[rows]
        part = copy.copy(self)
        part._table = self._table.take(rows)
        part.variables = {name: variable.take(rows) for name, variable in self.variables.items()}
        part.households = np.unique(self.households[rows], return_inverse=True)[1]
        weights = trim_weights(self.weights[rows], part.households)
        part.weights = weights * (self.population / weights.sum())
        part.design = self.design.take(rows)
        return part

    def split(self, share: float, seed: int | None = None) -> tuple["Survey", "Survey"]:
        """The rest, and a random holdout of this `share`; each stands for the whole population.

        Clusters stay whole where the design allows it, and households always do.
        """
        units = self.design.units(self.households, self.answers.values())
        held = hold_out(units, share, np.random.default_rng(seed))
        return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))

    def with_random_numbers(self, key: bytes) -> "Survey":
        """A copy with a permanent random number for each household, in `design.random_numbers`.

        The number is a keyed hash of the household's identifier, or of its answers if it has none.
        """
        names = self.lasting_key or sorted(self.variables, key=str.casefold)
        keys = key_texts([self._table.columns[name] for name in names])
        firsts = np.unique(self.households, return_index=True)[1]
        hashes = [blake2b(text.encode(), key=key, digest_size=6).digest() for text in keys[firsts]]
        numbers = np.array([int.from_bytes(one) for one in hashes]) / 2**48
        drawn = copy.copy(self)
        drawn.design = replace(self.design, random_numbers=numbers[self.households])
        return drawn

    def only(self, names: Collection[str]) -> "Survey":
        """A copy that has only these variables."""
        part = copy.copy(self)
        part.variables = {name: one for name, one in self.variables.items() if name in names}
        gone = self.variables.keys() - part.variables.keys()
        columns = {name: one for name, one in self.schema.columns.items() if name not in gone}
        part.schema = self.schema.model_copy(update={"columns": columns})
        return part

    def read_like(self, table: "Table | Survey", household_file: Table | None = None) -> "Survey":
        """Another `table`, with any `household_file` of its own, under this survey's schema.

        It needs every variable. Without the weight column, its rows count alike.
        """
        if isinstance(table, Survey):
            if table.schema == self.schema:
                return table
            table = table.frame
        labels = {name: variable.labels for name, variable in self.variables.items()}
        read = read_under(table, self.schema, labels, household_file)
        _check_rows(read, table)
        if lacking := [name for name in self.variables if name not in read.columns]:
            keyed = self.schema.names("household")
            hint = "; name any household file with --households" if keyed else ""
            raise InputError(f"{_called(table)} lacks the survey's {listed(lacking)}{hint}")
        weight, alike = self.schema.weight, np.full(len(read), self.population / len(read))
        if weight is None:
            return self._like(read, alike)
        if weight not in read.columns:
            return self._like(read.noting(f"There is no column {weight}: rows count alike."), alike)
        other = self._like(*weighted_rows(read, weight))
        if (read.columns[weight].numbers == 0).any():
            other.with_weightless = self._like(read, alike)
        return other

    def _like(self, table: CellTable, weights: np.ndarray) -> "Survey":
        other = copy.copy(self)
        other._hold(table, weights)
        other.notes = list(table.notes)
        return other

    def shareable_schema(self) -> Schema:
        """The schema without the values that few households hold."""
        labels = {n: v.common_labels(self.households, Policy()) for n, v in self.variables.items()}
        return self.schema.restricted_to(labels).model_copy(update={"reading": self.schema.reading})


def read_survey(
    path: str | PathLike[str],
    weight: str | None = None,
    household: Names = None,
    *,
    unweighted: bool = False,
    numeric: Names = None,
    categorical: Names = None,
    drop: Names = None,
    schema: SchemaSource = None,
    reading: Reading | Mapping[str, Any] | None = None,
    household_file: Table | None = None,
) -> Survey:
    """Read a survey from a file. The other arguments are those of `Survey`."""
    return Survey(
        path,
        weight,
        household,
        unweighted=unweighted,
        numeric=numeric,
        categorical=categorical,
        drop=drop,
        schema=schema,
        reading=reading,
        household_file=household_file,
    )


def _names(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def _called(source: Table) -> str:
    return "the table" if isinstance(source, pd.DataFrame) else str(source)


def _check_rows(table: CellTable, source: Table) -> None:
    if not len(table):
        raise InputError(f"{_called(source)} has no rows")
