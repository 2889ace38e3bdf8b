"""The row of column names, below whatever titles a sheet has."""

from collections.abc import Collection, Sequence

from raysynth.errors import InputError
from raysynth.io.table import folded
from raysynth.schema import Reading, advice

HEAD_ROWS = 100


def count_named(row: Sequence[str], names: Collection[str]) -> int:
    return len({folded(cell) for cell in row} & {folded(name) for name in names})


def find_header(
    rows: Sequence[Sequence[str]], reading: Reading, names: Collection[str], source: object
) -> int:
    """Among rows that are mostly filled, the first with the most of the expected names."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise InputError(f"{source} is empty")
    if reading.header_row is not None and reading.binding:
        if reading.header_row > len(rows) or not filled[reading.header_row - 1]:
            raise InputError(
                f"row {reading.header_row} of {source} is empty; {advice('header_row')}"
            )
        return reading.header_row - 1
    full = [place for place, count in enumerate(filled) if 2 * count > max(filled)]
    return max(full, key=lambda place: count_named(rows[place], names))
