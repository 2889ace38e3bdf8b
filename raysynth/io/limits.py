"""The largest survey that is read, and what each format of output can hold."""

import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.errors import InputError
from raysynth.io.cells import matches

MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 2_000_000_000
MAX_CODES = 20_000
MAX_TEXT_BYTES = 8 * 2**30
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else 2**36
MAX_GATHERED_CELLS = min(MEMORY // 30, MAX_CELLS)  # a file built in memory takes 30 bytes a cell
OTHER_FORMATS = "; write .csv or .parquet"


def check_limit(count: int, limit: float, what: str, source: object, remedy: str = "") -> None:
    if count > limit:
        raise InputError(f"{source} is over the limit of {limit:,} {what}{remedy}")


def check_size(rows: int, columns: int, source: object) -> None:
    check_limit(columns, MAX_COLUMNS, "columns", source)
    check_limit(rows, MAX_ROWS, "rows", source)
    check_limit(rows * columns, MAX_CELLS, "cells", source)


def check_codes(count: int, name: str) -> None:
    remedy = "; name it in --drop or --numeric"
    check_limit(count, MAX_CODES, "distinct codes", f"column {name!r}", remedy)


@dataclass(frozen=True)
class Capacity:
    """What a format can hold."""

    name: str
    rows: float = np.inf
    cells: float = np.inf
    length: float = np.inf  # of a text
    unit: str = "bytes"  # of that length, in UTF-8; or "characters", which Excel counts in UTF-16
    refused: tuple[str, str] | None = (r"\x00", "a NUL character")  # a pattern, and its name
    largest: float = np.inf  # the greatest magnitude of a number

    def check_size(self, rows: int, columns: int) -> None:
        source = f"{self.name} of {rows:,} rows and {columns:,} columns"
        check_limit(rows, self.rows, "rows", source, OTHER_FORMATS)
        in_memory = "cells, as it is built in memory"
        check_limit(rows * columns, self.cells, in_memory, source, OTHER_FORMATS)

    def check_texts(self, texts: pa.Array, name: str) -> None:
        lengths = pc.binary_length(texts).to_numpy()
        if self.unit == "characters":
            pairs = pc.count_substring_regex(texts, r"[\x{10000}-\x{10ffff}]")
            lengths = pc.add(pc.utf8_length(texts), pairs).to_numpy()
        if (lengths > self.length).any():
            self._refuse(f"a text of over {self.length:,} {self.unit}", name)
        self.check_characters(texts, name)

    def check_characters(self, texts: pa.Array, name: str) -> None:
        if self.refused and matches(texts, self.refused[0]).any():
            self._refuse(self.refused[1], name)

    def check_numbers(self, numbers: np.ndarray, name: str) -> None:
        if (np.abs(numbers) > self.largest).any():
            self._refuse(f"a number beyond {self.largest:g}", name)

    def _refuse(self, what: str, name: str) -> None:
        fault = f"column {name!r} has {what}, which {self.name} cannot hold"
        raise InputError(fault + OTHER_FORMATS)


CAPACITIES = {
    ".xlsx": Capacity("an Excel sheet", 1_048_575, length=32_767, unit="characters", refused=None),
    ".sav": (_SPSS := Capacity("an SPSS file", cells=MAX_GATHERED_CELLS, length=32_767)),
    ".zsav": _SPSS,
    ".por": Capacity(
        "an SPSS portable file",
        cells=MAX_GATHERED_CELLS,
        length=255,
        refused=("[^ -~]", "a character outside printable ASCII"),
    ),
    ".dta": Capacity("a Stata file", cells=MAX_GATHERED_CELLS, largest=8.9e307),
    ".xpt": Capacity("a SAS transport file", cells=MAX_GATHERED_CELLS, length=32_767, largest=1e74),
}
