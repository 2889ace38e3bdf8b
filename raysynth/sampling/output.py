"""Synthetic rows to their files: one of persons and, if wanted, one of households."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from raysynth.atomic import check_free, staged
from raysynth.disclosure.policy import Policy
from raysynth.encoding.graph import Level
from raysynth.errors import InputError
from raysynth.groups.plan import RATIO
from raysynth.io.dtypes import family
from raysynth.io.files import check_contents, check_output, check_size, sibling, write_table
from raysynth.io.household_file import SUFFIX
from raysynth.model.model import Model
from raysynth.schema import WITHHELD, Column, Schema
from raysynth.survey.survey import Survey

ZONE = "zone"
MISSES = "misses"


def _released(schema: Schema) -> dict[str, Column]:
    return {name: one for name, one in schema.columns.items() if one.kind not in WITHHELD}


def split(frame: pd.DataFrame, model: Model) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The households and the persons. A survey that came in two files gets its own two back."""
    schema, graph = model.schema, model.graph
    headers = {column.header(name): name for name, column in _released(schema).items()}
    key = [header for header, name in headers.items() if name in schema.names("household")]
    if model.plan is None or not set(key) <= set(frame):
        raise InputError("these rows are persons alone, so they have no household file")
    shared = {node.name for node in graph.at(Level.HOUSEHOLD, Level.CLOSING)}

    def file_of(header: str | int) -> str:
        if header not in headers:
            return "households"  # the zone
        name, column = headers[header], schema.columns[headers[header]]
        if schema.has_household_file:
            return column.file
        if column.kind == "household" or (name == schema.weight and RATIO not in graph):
            return "both"
        return "households" if name in shared or column.shared else "persons"

    of_households = [header for header in frame if file_of(header) != "persons"]
    of_persons = [header for header in frame if file_of(header) != "households"]
    households = frame.loc[~frame.duplicated(key), of_households].reset_index(drop=True)
    return households, frame[of_persons]


def check_release(survey: Survey, path: Path, rows: int, policy: Policy) -> None:
    """Before a model is fitted, refuse what its file could not hold.

    Only the labels and magnitudes that are not rare can be drawn.
    """
    check_size(path, rows, len(_released(survey.schema)))
    labels, largest = {}, {}
    for name, variable in survey.variables.items():
        labels[name] = variable.common_labels(survey.households, policy)
        if variable.numbers is not None:
            sizes = np.zeros(survey.households.max() + 1)
            np.fmax.at(sizes, survey.households, np.abs(variable.numbers))
            largest[name] = np.sort(sizes)[-policy.min_households :][0]
    check_contents(path, survey.schema.listing(labels), largest)


@dataclass(frozen=True)
class OutputFiles:
    model: Model
    persons: Path
    households: Path | None
    misses: Path | None  # of known totals

    @classmethod
    def of(
        cls, model: Model, path: Path, households: str | PathLike[str] | None, totals: bool
    ) -> "OutputFiles":
        if households is not None and model.plan is None:
            raise InputError("the model draws persons alone, so there is no household file")
        if households is None and model.plan and model.schema.has_household_file:
            households = sibling(path, SUFFIX)
        misses = sibling(path, MISSES, ".csv") if totals else None
        return cls(
            model, path, None if households is None else Path(households).expanduser(), misses
        )

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.persons, self.households, self.misses) if path]

    @cached_property
    def schema(self) -> Schema:
        schema = self.model.schema.listing(self.model.labels)
        columns = {ZONE: Column(kind="categorical"), **_released(schema)}
        for name in columns.keys() & {e.name for e in self.model.graph.encoders if e.decimals > 0}:
            if family(columns[name].dtype) in "iu":  # as with a min_households under 5
                columns[name] = columns[name].model_copy(update={"dtype": "float64"})
        return schema.model_copy(update={"columns": columns})

    def check_rows(self, rows: int) -> None:
        """Refuse a number of persons that their file cannot hold."""
        check_size(self.persons, rows, len(_released(self.model.schema)))

    def check(self, overwrite: bool, inputs: Iterable[object]) -> None:
        encoders = self.model.graph.encoders
        largest = {one.name: np.abs(one.ranges).max(initial=0) for one in encoders}
        taken = [
            Path(one).expanduser().resolve() for one in inputs if isinstance(one, str | PathLike)
        ]
        for path in self.paths:
            check_free(path, overwrite)
            check_output(path)
            check_contents(path, self.schema, largest)
            if path.resolve() in taken:
                raise InputError(f"{path} is also an input or another output; choose another path")
            taken.append(path.resolve())

    def write(
        self,
        parts: Iterable[pd.DataFrame],
        misses: Callable[[], pd.DataFrame | None],
        overwrite: bool,
    ) -> list[Path]:
        """No file appears before all are whole. `misses` is asked after the last part."""
        schema = self.schema
        with ExitStack() as stack:
            drafts = {path: stack.enter_context(staged(path, overwrite)) for path in self.paths}
            if self.households is None:
                write_table(parts, drafts[self.persons], schema)
            else:
                folder = drafts[self.persons].parent
                spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                write_table(self._spooling(parts, spool), drafts[self.persons], schema)
                write_table(_spooled(spool), drafts[self.households], schema)
            if self.misses and (missed := misses()) is not None:
                write_table([missed], drafts[self.misses], schema)
        return self.paths

    def _spooling(self, parts: Iterable[pd.DataFrame], spool: IO[bytes]) -> Iterator[pd.DataFrame]:
        """The persons of each part. Its households wait on disk for their turn."""
        for part in parts:
            households, persons = split(part, self.model)
            pickle.dump(households, spool)
            yield persons


def _spooled(spool: IO[bytes]) -> Iterator[pd.DataFrame]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)
