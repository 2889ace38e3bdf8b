"""A file's or a DataFrame's named columns, before anything is known of what they are for."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from raysynth.errors import InputError
from raysynth.io.cells import Cells, spell
from raysynth.io.limits import check_size
from raysynth.schema import Reading, advice

HEAD_ROWS = 100  # searched for the header


@dataclass(frozen=True)
class CellTable:
    columns: dict[str, Cells]
    described: dict[str, dict[str, Any]] = field(
        default_factory=dict
    )  # the file's own `Column` fields
    delimiter: str | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "CellTable":
        check_size(len(frame), len(frame.columns), "the table")
        names = [str(name) for name in frame.columns]
        _check_distinct(names)
        columns, described = {}, {}
        for name, (header, series) in zip(names, frame.items(), strict=True):
            try:
                columns[name] = Cells.from_series(series)
            except TypeError:
                raise InputError(f"column {name!r} holds lists or other nested values") from None
            described[name] = _describe(header, series)
        return cls(columns, described)

    @classmethod
    def from_sheet(
        cls, headers: Sequence[str], cells: Sequence[Cells], skipped: int
    ) -> "CellTable":
        """A table laid out by hand: names may be padded or absent, and rows may be empty."""
        named = [
            (normalize("NFC", header.strip()) or f"column_{place}", column)
            for place, (header, column) in enumerate(zip(headers, cells, strict=True), 1)
            if header.strip() or column.filled.any()
        ]
        _check_distinct([name for name, _ in named])
        notes = (f"Took the column names from row {skipped + 1}.",) if skipped else ()
        table = cls(dict(named), notes=notes)
        empty = np.arange(len(table))
        for column in table.columns.values():
            empty = empty[~column.filled[column.codes[empty]]]
        return table.take(np.delete(np.arange(len(table)), empty))

    def __len__(self) -> int:
        return next((len(cells.codes) for cells in self.columns.values()), 0)

    def take(self, rows: np.ndarray) -> "CellTable":
        if len(rows) == len(self) and (np.diff(rows) > 0).all():
            return self
        return replace(self, columns={n: cells.take(rows) for n, cells in self.columns.items()})

    def noting(self, *notes: str) -> "CellTable":
        return replace(self, notes=(*self.notes, *notes))

    def named_like(self, names: Collection[str]) -> "CellTable":
        """With columns renamed to these names, where they differ only in case or padding."""
        found = {find_name(name, self.columns): name for name in names if name not in self.columns}
        # A name that SPSS, Stata or SAS would not take was written as the column's label.
        for name, described in self.described.items():
            label = described.get("label", "")
            if label in names and find_name(label, self.columns) is None:
                found.setdefault(name, label)
        spelling = {name: name if name in names else found.get(name, name) for name in self.columns}
        return replace(
            self,
            columns={spelling[name]: cells for name, cells in self.columns.items()},
            described={spelling.get(name, name): one for name, one in self.described.items()},
        )


def folded(name: str) -> str:
    return normalize("NFC", name).strip().casefold()


def find_name(name: str, names: Collection[str]) -> str | None:
    """The name itself, or the only one that differs from it just in letter case or padding."""
    if name in names:
        return name
    alike = [other for other in names if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def require_name(name: str, names: Collection[str], why: str) -> str:
    found = find_name(name, names)
    if found is None:
        # In a file without a header, the names are a respondent's answers. So they are not
        # listed, and only a near miss is offered.
        by_fold = {folded(other): other for other in names}
        near = get_close_matches(folded(name), by_fold, n=1, cutoff=0.75)
        hint = f"; did you mean {by_fold[near[0]]!r}?" if near else ""
        raise InputError(f"there is no column {name!r}, {why}{hint}")
    return found


def listed(names: Sequence[str], most: int = 6) -> str:
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _check_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            places = [str(place) for place, other in enumerate(names, 1) if other == name]
            # The name is not quoted: in a file without a header, it is a respondent's answer.
            raise InputError(f"columns {listed(places)} have the same name; rename them")


def _describe(header: object, series: pd.Series) -> dict[str, Any]:
    described: dict[str, Any] = {"integer_name": isinstance(header, int | np.integer)}
    if isinstance(series.dtype, pd.CategoricalDtype):
        texts = spell(pd.Series(series.dtype.categories))
        described["categories"] = tuple(Cells.from_texts(np.arange(0), texts).texts.to_pylist())
        described["ordered"] = bool(series.dtype.ordered)
    return described


def count_named(row: Sequence[str], names: Collection[str]) -> int:
    return len({folded(cell) for cell in row} & {folded(name) for name in names})


def find_header(
    rows: Sequence[Sequence[str]], reading: Reading, names: Collection[str], source: object
) -> int:
    """The header's index: the first mostly filled row that has the most of the expected names."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise InputError(f"{source} is empty")
    if (row := reading.header_row) and reading.binding:
        if row > len(rows) or not filled[row - 1]:
            raise InputError(f"row {row} of {source} is empty; {advice('header_row')}")
        return row - 1
    full = [place for place, count in enumerate(filled) if 2 * count > max(filled)]
    return max(full, key=lambda place: count_named(rows[place], names))
