"""A tidy table of known totals."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from raysynth.constraints.conditions import Condition
from raysynth.errors import InputError
from raysynth.groups.plan import POSITION, SIZE
from raysynth.io.cells import Cells
from raysynth.io.dtypes import from_texts
from raysynth.io.files import Table, read_table
from raysynth.io.numbers import plain_numbers
from raysynth.io.table import CellTable, listed, require_name
from raysynth.model.model import Model
from raysynth.sampling.batch import Variables
from raysynth.sampling.output import ZONE
from raysynth.sampling.totals.conditions import parse_cell
from raysynth.sampling.totals.zones import Zones
from raysynth.schema import CODED, Column, Kind, Reading
from raysynth.survey.members import first_rows, owners

UNIT, COUNT, HOUSEHOLD_SIZE = "unit", "count", "household_size"
HEAD = "a head, whose answers are the household's"
PERSONS_ALONE = "the model draws persons alone; fit it with --household"
MOST_CONTROLS = 1_000  # distinct kinds of total, over all zones
MOST_COUNT = 200_000_000


@dataclass(frozen=True)
class Control:
    """What a total counts. A household's answer to a member's variable is its head's."""

    households: bool
    conditions: tuple[Condition, ...]

    def counts(self, variables: Variables, sizes: np.ndarray) -> np.ndarray:
        """What each household adds to it."""
        met = np.ones(sizes.sum(), dtype=bool)
        for condition in self.conditions:
            met &= condition.met(variables[condition.variable])
        return met[first_rows(sizes)] if self.households else np.bincount(owners(sizes), met)


@dataclass(frozen=True)
class Totals:
    table: CellTable
    controls: list[Control]
    control_of: np.ndarray  # for each line of the table
    counts: np.ndarray
    zones: Zones
    notes: list[str]

    @classmethod
    def read(cls, source: Table, places: Table | None, model: Model) -> "Totals":
        table = _read(source, model)
        for name in (UNIT, COUNT):
            require_name(name, table.columns, "which a table of totals needs")
        cells = table.columns[COUNT]
        if (bad := ~((cells.numbers >= 0) & (cells.numbers <= MOST_COUNT))).any():
            place = cells.first_row(bad)
            raise InputError(f"totals, {place}: the count is no number from 0 to {MOST_COUNT:,}")
        counts = cells.numbers[cells.codes]
        if ZONE in table.columns:
            zones = Zones.of(table, counts, None if places is None else _read(places, model), model)
        elif places is None:
            zones = Zones(np.zeros(len(table), int), [()], None, [])
        else:
            raise InputError(f"a table of zones needs totals with a column {ZONE!r}")
        counted = {name: one for name, one in table.columns.items() if name not in zones.columns}
        controls, control_of = _controls(counted, counts, model)
        return cls(table, controls, control_of, counts, zones, _notes(controls, model))

    def misses(self, reached: np.ndarray) -> pd.DataFrame:
        """The table's lines that were not met, with what was `reached` in each."""
        lines = np.flatnonzero(np.abs(reached - self.counts) > 0.5)
        columns = {
            name: from_texts(cells.texts, cells.codes[lines], Column(kind="categorical"))
            for name, cells in self.table.columns.items()
        }
        reached, counts = reached[lines], self.counts[lines]
        return pd.DataFrame(columns | {COUNT: counts, "reached": reached, "miss": reached - counts})


def _read(source: Table, model: Model) -> CellTable:
    kinds: dict[str, Kind] = dict.fromkeys([*model.variables, ZONE, UNIT, HOUSEHOLD_SIZE], "drop")
    kinds[COUNT] = "numeric"
    table = read_table(source, None, kinds).named_like(kinds)
    if not len(table):
        raise InputError("the table of totals or of zones has no rows")
    kinds = {name: kinds.get(name, "drop") for name in table.columns}
    return plain_numbers(table, kinds, Reading(), "write the totals without thousands separators")


def _controls(
    columns: Mapping[str, Cells], counts: np.ndarray, model: Model
) -> tuple[list[Control], np.ndarray]:
    texts = {
        name: np.array(cells.texts.to_pylist(), dtype=object)[cells.codes]
        for name, cells in columns.items()
        if name not in (ZONE, COUNT)
    }
    control_of = pd.DataFrame(texts).groupby([*texts], sort=False).ngroup().to_numpy()
    if control_of.max() >= MOST_CONTROLS:
        raise InputError(f"the totals count over {MOST_CONTROLS:,} different things")
    controls = []
    wanted = np.bincount(control_of, counts) > 0
    for line, is_wanted in zip(np.unique(control_of, return_index=True)[1], wanted, strict=True):
        cells = {name: column[line] for name, column in texts.items() if column[line]}
        try:
            controls.append(_control(cells, is_wanted, model))
        except InputError as error:
            raise InputError(f"totals, data row {line + 1}: {error}") from None
    return controls, control_of


def _control(cells: dict[str, str], wanted: bool, model: Model) -> Control:
    graph, unit = model.graph, cells.pop(UNIT, "").lower().removesuffix("s")
    if unit not in ("household", "person"):
        raise InputError("the unit must be household or person")
    if unit == "household" and model.plan is None:
        raise InputError(PERSONS_ALONE)
    conditions = {name: _condition(name, text, model) for name, text in cells.items()}
    states = {
        n: (graph[c.variable], c.states(graph[c.variable].encoder)) for n, c in conditions.items()
    }
    if unit == "household":
        states[HEAD] = graph[POSITION], np.array([0])
    for names in [*combinations(states, 1), *combinations(states, 2)] if wanted else ():
        (node, first), (other, last) = states[names[0]], states[names[-1]]
        is_open = model.constraints.hard_open({node.name: first}, other, np.arange(len(first)))
        if not is_open[last].any():
            named = " with ".join(f"{n} = {cells[n]}" if n in cells else n for n in names)
            raise InputError(
                f"the model cannot produce {named}, which is rare or absent in the survey"
            )
    return Control(unit == "household", tuple(conditions.values()))


def _condition(name: str, text: str, model: Model) -> Condition:
    column = Column(kind="numeric")
    if name == HOUSEHOLD_SIZE and name not in model.variables:
        if model.plan is None:
            raise InputError(PERSONS_ALONE)
        name = SIZE
    else:
        others = f"and other columns must be {ZONE}, {UNIT}, {COUNT} or {HOUSEHOLD_SIZE}"
        name = require_name(name, model.variables, f"in the model, {others}")
        column = model.schema.columns[name]
        if column.kind not in (*CODED, "numeric"):
            raise InputError(f"{name} is of the kind {column.kind}, which totals cannot count")
    return parse_cell(text, model.graph[name].encoder, column)


def _notes(controls: list[Control], model: Model) -> list[str]:
    """On what the totals may mean otherwise than they were read."""
    notes = []
    conditions = [condition for control in controls for condition in control.conditions]
    for encoder in model.graph.encoders:
        own = [one for one in conditions if one.variable == encoder.name]
        named = {label for one in own for label in one.labels}
        if unknown := sorted(named.difference(encoder.labels)):
            notes.append(f"Nobody in the model has {encoder.name} = {listed(unknown)}.")
        unnamed = [label for label in encoder.labels if label and label not in named]
        if unnamed and any(one.bands for one in own):
            notes.append(f"No band of {encoder.name} holds the special code {listed(unnamed)}.")
    return notes
