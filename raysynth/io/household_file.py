"""A file with a row for each household, joined to the persons' file by their key."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from raysynth.errors import InputError
from raysynth.io.cells import Cells
from raysynth.io.files import Table, sibling
from raysynth.io.table import CellTable, listed

SUFFIX = "households"  # of a household file that raysynth writes beside the persons' file
SECOND = "_household"  # added to its column's name, where the persons' file has other values


def key_texts(columns: Sequence[Cells]) -> np.ndarray:
    """Each row's key, the same whether a file spells a number 7, 007 or 7.0."""
    spelled = (
        pc.replace_substring_regex(cells.texts, r"^0*(\d+)([.,]0*)?$", r"\1").take(cells.codes)
        for cells in columns
    )
    return pc.binary_join_element_wise(*spelled, "\0").to_numpy(zero_copy_only=False)


def beside(persons: Table) -> Path | None:
    """The household file that raysynth wrote beside this file of persons, if there is one."""
    if isinstance(persons, pd.DataFrame):
        return None
    path = sibling(Path(persons).expanduser(), SUFFIX)
    return path if path.is_file() else None


def join(persons: CellTable, households: CellTable, key: Sequence[str]) -> CellTable:
    """A column of both files is kept once if they agree on it, and twice if they do not."""
    rows = _household_rows(persons, households, key)
    columns, described, renamed = dict(persons.columns), dict(persons.described), []
    for name, cells in households.columns.items():
        own, cells = households.described.get(name, {}), cells.take(rows)
        if name in key or (name in columns and _agree(columns[name], cells)):
            described[name] = described.get(name, {}) | {"file": "both"}
            continue
        if name in columns:
            renamed.append(name)
        while name in columns:
            name += SECOND
        columns[name], described[name] = cells, own | {"file": "households"}
    added = len(columns) - len(persons.columns)
    notes = [*households.notes, f"Joined {added:,} household columns."]
    if vacant := len(households) - len(np.unique(rows)):
        notes.append(f"Left out the households that have no persons: {vacant:,}.")
    if renamed:
        notes.append(f"The files disagree on {listed(renamed)}; the households' end in {SECOND}.")
    return replace(persons, columns=columns, described=described).noting(*notes)


def _household_rows(persons: CellTable, households: CellTable, key: Sequence[str]) -> np.ndarray:
    if not key:
        raise InputError("name the key that joins the household file, with --household")
    for called, table in (("household", households), ("persons'", persons)):
        if lacking := [name for name in key if name not in table.columns]:
            raise InputError(f"the {called} file lacks the key column {listed(lacking)}")
    known = pd.Index(key_texts([households.columns[name] for name in key]))
    if (again := known.duplicated()).any():
        raise InputError(f"data row {again.argmax() + 1} of the household file repeats a key")
    rows = known.get_indexer(pd.Index(key_texts([persons.columns[name] for name in key])))
    if (lost := rows < 0).any():
        raise InputError(
            f"the household file lacks the key of {lost.sum():,} persons, "
            f"the first in data row {lost.argmax() + 1}"
        )
    return rows


def _agree(first: Cells, second: Cells) -> bool:
    numbers = first.row_numbers == second.row_numbers
    texts = pc.equal(first.texts.take(first.codes), second.texts.take(second.codes))
    return bool((numbers | texts.to_numpy(zero_copy_only=False)).all())
