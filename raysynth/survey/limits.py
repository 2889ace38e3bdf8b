"""The largest survey that is taken."""

from raysynth.errors import InputError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 2_000_000_000
MAX_CODES = 20_000
MAX_TEXT_BYTES = 8 * 2**30


def check_limit(count: int, limit: int, what: str, source: object, remedy: str = "") -> None:
    if count > limit:
        raise InputError(f"{source} is over the limit of {limit:,} {what}{remedy}")


def check_size(rows: int, columns: int, source: object) -> None:
    check_limit(columns, MAX_COLUMNS, "columns", source)
    check_limit(rows, MAX_ROWS, "rows", source)
    check_limit(rows * columns, MAX_CELLS, "cells", source)


def check_codes(count: int, name: str) -> None:
    remedy = "; name it in --drop or --numeric"
    check_limit(count, MAX_CODES, "distinct codes", f"column {name!r}", remedy)
