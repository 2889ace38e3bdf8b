"""Numbers as spreadsheets and R spell them, respelled plainly.

For example, 1.234,5 becomes 1234.5 and (12) becomes -12. R's 1e+05 becomes 100000, since in a key,
an identifier or a code the two must be the same value.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.errors import InputError
from raysynth.io.cells import Cells, matches
from raysynth.io.dtypes import holds_text
from raysynth.io.table import CellTable, listed
from raysynth.schema import CODED, RENUMBERED, Kind, Reading, advice

SPACES = " '\u00a0\u2009\u202f\u2019"
SET_DECIMAL = advice('decimal = "." or ","')
FEW = 12  # up to this many values such as "10%" or "(1)" are taken for the names of categories
SCIENTIFIC = r"^-?\d([.,]\d+)?[eE]\+0?[01]\d$"  # under 1e+20; no key has more digits


def _spelling(decimal: str, thousands: str) -> str:
    """The pattern of a number with these marks. India's grouping, 12,34,567, is allowed too."""
    grouped = rf"[1-9]\d{{0,2}}([{thousands}{SPACES}]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
    return rf"^[+-]?((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"


WITH_POINT, WITH_COMMA = _spelling(".", ","), _spelling(",", ".")
# Currency and percent signs are dropped, and (12) and 12- become -12.
ORNAMENTS = (
    (r"^(-?)\p{Sc}\s?|[\s\x{a0}]?[\p{Sc}%]$", r"\1"),
    (r"^\(([^()]+)\)$", r"-\1"),
    (r"^([^-]+)-$", r"-\1"),
)


@dataclass(frozen=True)
class _Readings:
    """Which of a column's texts are numbers under a decimal point, and under a decimal comma."""

    texts: pa.Array
    point: np.ndarray
    comma: np.ndarray

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some text proves, by being a number under that mark only."""
        proofs = {".": self.point & ~self.comma, ",": self.comma & ~self.point}
        return {mark for mark, proof in proofs.items() if proof.any()}

    @property
    def doubtful(self) -> np.ndarray:
        """The texts, such as 1.234, that are another number under each mark."""
        return self.point & self.comma & matches(self.texts, "[.,]")

    def plain(self, decimal: str, written: pa.Array) -> pa.Array:
        comma = self.comma & (~self.point | (decimal == ","))
        by_point = pc.replace_substring_regex(self.texts, f"[,{SPACES}]", "")
        by_comma = pc.replace_substring_regex(self.texts, f"[.{SPACES}]", "")
        by_comma = pc.replace_substring(by_comma, ",", ".")
        return pc.if_else(comma, by_comma, pc.if_else(self.point, by_point, written))


def plain_numbers(
    table: CellTable, kinds: Mapping[str, Kind], reading: Reading, remedy: str = SET_DECIMAL
) -> CellTable:
    """The table with its columns of numbers spelled as Python spells them."""
    columns = {name: _without_exponents(cells) for name, cells in table.columns.items()}
    readings = {
        name: found
        for name, cells in columns.items()
        if (found := _read(cells, kinds.get(name), table.delimiter)) is not None
    }
    in_file: set[str] = set().union(*(one.marks for one in readings.values()))
    changed = []
    for name, found in readings.items():
        cells = columns[name]
        mark = _decimal_mark(found, in_file, table.delimiter, reading)
        if kinds.get(name) in CODED and found.marks != {","}:
            continue
        if mark is None:
            raise InputError(
                f"column {name!r}, {cells.first_row(found.doubtful)}: a mark before three digits "
                f"may be a decimal mark or a thousands separator; {remedy}"
            )
        if not (texts := found.plain(mark, cells.texts)).equals(cells.texts):
            columns[name] = cells.respelled(texts)
            changed.append(name)
    note = f"Read decimal commas, thousands separators or signs in {listed(changed)}."
    return replace(table, columns=columns).noting(*([note] if changed else []))


def _read(cells: Cells, kind: Kind | None, delimiter: str | None) -> _Readings | None:
    """The ways to read the column as numbers; None if it is to stay as written."""
    if not holds_text(cells.dtype) or kind in (*RENUMBERED, "cluster", "drop"):
        return None
    # Among codes, 1,2 lists two answers. It is a decimal only where commas are not the delimiter.
    if kind == "date" or (kind in CODED and delimiter in (",", None)):
        return None
    digits = cells.matches(r"\p{Nd}")
    if cells.matches(r"^-?[0-9]+$")[digits].all():
        return None
    texts = pc.replace_substring(pc.utf8_normalize(cells.texts, "NFKC"), "\u2212", "-")
    if kind not in CODED and (kind or digits.sum() > FEW):
        for pattern, replacement in ORNAMENTS:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    found = _Readings(texts, matches(texts, WITH_POINT), matches(texts, WITH_COMMA))
    others = digits & ~found.point & ~found.comma
    lists = others & cells.matches(r"^\d+([.,]\d+)+$")
    if kind in (None, *CODED) and (lists.any() or others.sum() > digits.sum() / 3):
        return None
    return found


def _decimal_mark(
    found: _Readings, in_file: set[str], delimiter: str | None, reading: Reading
) -> str | None:
    """How to read texts such as 1.234: by the column's other texts, or else by the file's."""
    if not found.doubtful.any():
        return "."
    if reading.decimal and reading.binding:
        return reading.decimal
    between_commas = delimiter in (",", None)
    if not found.marks and between_commas and not matches(found.texts, ",")[found.doubtful].any():
        return "."
    marks = found.marks or in_file
    return min(marks) if len(marks) == 1 else reading.decimal


def _without_exponents(cells: Cells) -> Cells:
    if not holds_text(cells.dtype) or not (chosen := cells.matches(SCIENTIFIC)).any():
        return cells
    if (cells.words & ~chosen).sum() > cells.filled.sum() / 2:
        return cells  # a column of text
    spelled = []
    for text in cells.texts.filter(chosen).to_pylist():
        number = Decimal(text.replace(",", "."))
        spelled.append(str(int(number)) if number == int(number) else text)
    return cells.respelled(pc.replace_with_mask(cells.texts, chosen, pa.array(spelled)))
