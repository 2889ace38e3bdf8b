"""Whole numbers in scientific notation, such as R's 1e+05 for 100000, respelled in digits.

In a key, an identifier or a code, 1e+05 and 100000 must be the same value.
"""

from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from raysynth.io.cells import Cells
from raysynth.io.dtypes import holds_text
from raysynth.io.table import CellTable

SCIENTIFIC = r"^-?\d([.,]\d+)?[eE]\+0?[01]\d$"  # under 1e+20; no key has more digits


def without_exponents(table: CellTable) -> CellTable:
    return replace(table, columns={n: _in_digits(cells) for n, cells in table.columns.items()})


def _in_digits(cells: Cells) -> Cells:
    if not holds_text(cells.dtype) or not (chosen := cells.matches(SCIENTIFIC)).any():
        return cells
    if (cells.words & ~chosen).sum() > cells.filled.sum() / 2:
        return cells  # a column of text
    spelled = []
    for text in cells.texts.filter(chosen).to_pylist():
        number = Decimal(text.replace(",", "."))
        spelled.append(str(int(number)) if number == int(number) else text)
    return cells.respelled(pc.replace_with_mask(cells.texts, chosen, pa.array(spelled)))
