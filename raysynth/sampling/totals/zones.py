"""The zones of a table of totals, and the regions of the survey in which they lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from raysynth.encoding.graph import Level
from raysynth.errors import InputError
from raysynth.io.cells import Cells
from raysynth.io.dtypes import from_texts
from raysynth.io.household_file import key_texts
from raysynth.io.table import CellTable, require_name
from raysynth.model.model import Model
from raysynth.sampling.output import ZONE
from raysynth.sampling.totals.conditions import parse_cell
from raysynth.schema import Column

Region = tuple[tuple[str, int], ...]  # variables, each with its state


@dataclass(frozen=True)
class Zones:
    of_line: np.ndarray
    regions: list[Region]
    names: pd.Series | None  # None where the totals are of one unnamed zone
    columns: list[str]  # those of the totals that say where a zone lies, and not what is counted

    @classmethod
    def of(
        cls, totals: CellTable, counts: np.ndarray, places: CellTable | None, model: Model
    ) -> Self:
        cells = totals.columns[ZONE]
        if not cells.filled.all():
            raise InputError(f"totals, {cells.first_row(~cells.filled)}: the zone is blank")
        if ZONE in model.variables and places is not None:
            raise InputError(f"the survey has a column {ZONE!r} itself; rename it, and refit")
        of_line, keys = pd.factorize(key_texts([cells]))
        firsts = np.unique(of_line, return_index=True)[1]
        names = from_texts(
            cells.texts, cells.codes[firsts], Column(kind="categorical", dtype=cells.dtype or "str")
        )
        # An empty zone, such as one outside the study area, needs no region.
        peopled = np.flatnonzero(np.bincount(of_line, counts))
        stated = {
            name: cells.take(firsts[peopled])
            for name, cells in totals.columns.items()
            if name in model.variables
            and (name == ZONE or _may_be_region(name, model))
            and cells.filled.all()
            and (cells.codes == cells.codes[firsts][of_line]).all()
        }
        found = {} if places is None else _look_up(keys[peopled], places, model)
        regions: list[Region] = [()] * len(keys)
        for name, answers in (found | stated).items():
            for zone, state in zip(peopled, _states(name, answers, model), strict=True):
                regions[zone] += ((name, state),)
        return cls(of_line, regions, names, list(stated))


def _may_be_region(name: str, model: Model) -> bool:
    return model.graph[name].level == Level.HOUSEHOLD and not model.graph[name].encoder.numeric


def _look_up(keys: np.ndarray, places: CellTable, model: Model) -> dict[str, Cells]:
    """Other columns of the table, such as a zone's area, are passed over."""
    zones = places.columns[require_name(ZONE, places.columns, "in the zones")]
    listed = pd.Index(key_texts([zones]))
    if (again := listed.duplicated()).any():
        raise InputError(f"zones, data row {again.argmax() + 1}: the zone is listed twice")
    if (lacking := (rows := listed.get_indexer(pd.Index(keys))) < 0).any():
        raise InputError(f"the table of zones lacks zone {keys[lacking.argmax()]}")
    own = {name: one.take(rows) for name, one in places.columns.items() if name in model.variables}
    if not own:
        raise InputError("the table of zones has no column of the survey, such as its region")
    return own


def _states(name: str, cells: Cells, model: Model) -> list[int]:
    if not _may_be_region(name, model):
        raise InputError(f"zones: {name} must be a categorical variable of the household")
    encoder, states = model.graph[name].encoder, []
    for text in cells.texts.to_pylist():
        found = parse_cell(text, encoder, model.schema.columns[name]).states(encoder)
        if len(found) != 1:
            raise InputError(f"zones: the model cannot produce {name} = {text}")
        states.append(int(found[0]))
    return [states[code] for code in cells.codes]
