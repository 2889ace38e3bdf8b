"""A tidy table of known totals, and the regions in which its zones lie."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from raysynth.errors import InputError
from raysynth.release.batch import Variables
from raysynth.release.model import Model
from raysynth.release.output import ZONE
from raysynth.release.totals.conditions import Condition
from raysynth.rules.exclusions import unpack
from raysynth.rules.households.plan import SIZE, Stage
from raysynth.survey.dtypes import from_texts
from raysynth.survey.files import Table, read_table
from raysynth.survey.household_file import key_texts
from raysynth.survey.members import first_rows, owners
from raysynth.survey.schema import CODED, Column, Kind
from raysynth.survey.separators import plain_numbers
from raysynth.survey.table import CellTable, require_name

UNIT, COUNT, HOUSEHOLD_SIZE = "unit", "count", "household_size"
MOST_CONTROLS = 1_000  # distinct kinds of total, over all zones
MOST_COUNT = 200_000_000

Region = tuple[tuple[int, int], ...]  # variables, each with its state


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
    zone_of: np.ndarray
    counts: np.ndarray
    regions: list[Region]  # of each zone
    names: pd.Series | None  # of each zone, where the table has zones

    @classmethod
    def read(cls, source: Table, zones: Table | None, model: Model) -> "Totals":
        table = _read(source, model)
        for name in (UNIT, COUNT):
            require_name(name, table.columns, "which a table of totals needs")
        cells = table.columns[COUNT]
        if (bad := ~((cells.numbers >= 0) & (cells.numbers <= MOST_COUNT))).any():
            place = cells.first_row(bad)
            raise InputError(f"totals, {place}: the count is no number from 0 to {MOST_COUNT:,}")
        counts = cells.numbers[cells.codes]
        controls, control_of = _controls(table, counts, model)
        if ZONE not in table.columns:
            if zones is not None:
                raise InputError(f"a table of zones needs totals with a column {ZONE!r}")
            return cls(table, controls, control_of, np.zeros(len(table), int), counts, [()], None)
        cells = table.columns[ZONE]
        if not cells.filled.all():
            raise InputError(f"totals, {cells.first_row(~cells.filled)}: the zone is blank")
        zone_of, keys = pd.factorize(key_texts([cells]))
        firsts = np.unique(zone_of, return_index=True)[1]
        column = Column(kind="categorical", dtype=cells.dtype or "str")
        names = from_texts(cells.texts, cells.codes[firsts], column)
        regions: list[Region] = [()] * len(keys)
        if ZONE in model.variables:
            if zones is not None:
                raise InputError(f"the survey has a column {ZONE!r} itself; rename it, and refit")
            regions = _regions(CellTable({ZONE: cells.take(firsts)}), model)
        elif zones is not None:
            regions = _look_up(pd.Index(keys), names, _read(zones, model), model)
        return cls(table, controls, control_of, zone_of, counts, regions, names)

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
    return plain_numbers(table, {name: kinds.get(name, "drop") for name in table.columns}, None)


def _controls(
    table: CellTable, counts: np.ndarray, model: Model
) -> tuple[list[Control], np.ndarray]:
    texts = {
        name: np.array(cells.texts.to_pylist(), dtype=object)[cells.codes]
        for name, cells in table.columns.items()
        if name not in (ZONE, COUNT)
    }
    control_of = pd.DataFrame(texts).groupby([*texts], sort=False).ngroup().to_numpy()
    if control_of.max() >= MOST_CONTROLS:
        raise InputError(f"the totals count over {MOST_CONTROLS:,} different things in a zone")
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
    logic, unit = model.logic, cells.pop(UNIT, "").lower().removesuffix("s")
    if unit not in ("household", "person"):
        raise InputError("the unit must be household or person")
    if unit == "household" and logic.plan is None:
        raise InputError("the model draws persons alone; fit it with --household")
    conditions = {name: _condition(name, text, model) for name, text in cells.items()}
    states = {
        name: logic.starts[logic.index[one.variable]]
        + one.states(logic.encoders[logic.index[one.variable]])
        for name, one in conditions.items()
    }
    for names in [*combinations(states, 1), *combinations(states, 2)] if wanted else ():
        first, last = states[names[0]], states[names[-1]]
        if unpack(logic.firm[first], logic.starts[-1])[:, last].all():
            named = " with ".join(f"{name} = {cells[name]}" for name in names)
            raise InputError(
                f"the model cannot produce {named}, which is rare or absent in the survey"
            )
    return Control(unit == "household", tuple(conditions.values()))


def _condition(name: str, text: str, model: Model) -> Condition:
    logic, column = model.logic, Column(kind="numeric")
    if name == HOUSEHOLD_SIZE and name not in model.variables and logic.plan:
        name = SIZE
    else:
        name = require_name(name, model.variables, "which the model would have to draw")
        column = model.schema.columns[name]
        if column.kind not in (*CODED, "numeric"):
            raise InputError(f"{name} is of the kind {column.kind}, which totals cannot count")
    return Condition.parse(text, logic.encoders[logic.index[name]], column)


def _look_up(keys: pd.Index, names: pd.Series, zones: CellTable, model: Model) -> list[Region]:
    """Other columns of the table, such as a zone's area, are passed over."""
    listed = pd.Index(key_texts([zones.columns[require_name(ZONE, zones.columns, "in the zones")]]))
    if (again := listed.duplicated()).any():
        raise InputError(f"zones, data row {again.argmax() + 1}: the zone is listed twice")
    if (lacking := (rows := listed.get_indexer(keys)) < 0).any():
        raise InputError(f"the table of zones lacks zone {names[lacking.argmax()]}")
    own = {
        name: cells for name, cells in zones.take(rows).columns.items() if name in model.variables
    }
    if not own:
        raise InputError("the table of zones has no column of the survey, such as its region")
    return _regions(CellTable(own), model)


def _regions(zones: CellTable, model: Model) -> list[Region]:
    logic, columns = model.logic, []
    for name, cells in zones.columns.items():
        encoder = logic.encoders[variable := logic.index[name]]
        if encoder.numeric or (logic.plan and logic.plan.stages[name] != Stage.HOUSEHOLD):
            raise InputError(f"zones: {name} must be a categorical variable of the household")
        states = []
        for text in cells.texts.to_pylist():
            if len(found := _condition(name, text, model).states(encoder)) != 1:
                raise InputError(f"zones: the model cannot produce {name} = {text}")
            states.append((variable, int(found[0])))
        columns.append([states[code] for code in cells.codes])
    return list(zip(*columns, strict=True))
