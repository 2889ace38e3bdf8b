"""Reading CSV and its relatives."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit

from raysynth.errors import InputError
from raysynth.io import limits
from raysynth.io.cells import Cells
from raysynth.io.formats.compression import open_bytes
from raysynth.io.formats.failures import reading_as
from raysynth.io.formats.formulas import unguard
from raysynth.io.formats.header import HEAD_ROWS, count_named, find_header
from raysynth.io.table import CellTable
from raysynth.schema import Reading, advice

DELIMITERS = ",;\t|"
ESCAPED_QUOTE = rb'\\"\w'  # as R's write.table opens a quotation in a text
BLOCK = 2**24
HEAD_BYTES = 2**21
MIN_SWALLOWED_WIDTH = 4  # in narrower files, an address of two lines can look like a row

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # our own message says more


@dataclass(frozen=True)
class _Head:
    """The first rows, as one delimiter splits them."""

    delimiter: str
    rows: list[list[str]]
    last_lines: list[int]

    @classmethod
    def split(cls, text: str, delimiter: str, count: int) -> "_Head":
        rows, last_lines = [], []
        lines = io.StringIO(text, newline=None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
        with suppress(csv.Error):  # under a wrong delimiter, a whole line is one overlong field
            for row in islice(reader, count):
                rows.append(row)
                last_lines.append(reader.line_num)
        return cls(delimiter, rows, last_lines)

    def merit(self, names: Collection[str]) -> tuple[int, int, int]:
        """The right delimiter shows the expected names, and gives most rows the same width."""
        widths = Counter(len(row) for row in self.rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        return max((count_named(row, names) for row in self.rows), default=0), count, width


def read(path: Path, reading: Reading, names: Collection[str]) -> CellTable:
    with reading_as("CSV", path):
        lines = _count_lines(path)
        data, encoding = _as_utf8(path, reading.encoding)
        if data.startswith(b'"') and re.search(ESCAPED_QUOTE, data):
            data = data.replace(b'\\"', b'""')
        text = data[:HEAD_BYTES].decode(errors="ignore")
        count = HEAD_ROWS + (reading.header_row or 0)
        head = _best_head(text, reading, names, count)
        header = find_header(head.rows, reading, names, path)
        headers, skipped = _headers(head.rows[header:]), head.last_lines[header]
        if _has_row_names(head, header, text, path):
            headers = ["", *headers]
        limits.check_size(lines - skipped, len(headers), path)
        if text.split("\n", skipped)[:skipped][-1].count(f"{head.delimiter} ") >= len(headers) - 1:
            # Arrow takes a quote for a quote only right after the delimiter.
            data = data.replace(f'{head.delimiter} "'.encode(), f'{head.delimiter}"'.encode())
        cells = _parse(data, head.delimiter, skipped, len(headers), path)
    table = replace(CellTable.from_sheet(headers, cells, header), delimiter=head.delimiter)
    if encoding == "cp1252" and reading.encoding is None:
        return table.noting(f"Read the text as Windows-1252; if it is not, {advice('encoding')}.")
    return table


def _best_head(text: str, reading: Reading, names: Collection[str], count: int) -> _Head:
    if reading.delimiter and reading.binding:
        return _Head.split(text, reading.delimiter, count)
    heads = [_Head.split(text, mark, count) for mark in (reading.delimiter or "") + DELIMITERS]
    head = max(heads, key=lambda head: head.merit(names))
    # Spaces are common in text, so they are the delimiter only where no other will do.
    spaced = _Head.split(text, " ", count)
    (named, even, _), (other_named, other_even, _) = spaced.merit(names), head.merit(names)
    quoted = re.match(r'"[^"\n]*"( "[^"\n]*")+\r?\n', text)
    return spaced if quoted or (named > other_named and even >= other_even) else head


def _has_row_names(head: _Head, header: int, text: str, path: Path) -> bool:
    """R's write.table starts each row with its name, for which the header has no field."""
    width, rows = len(head.rows[header]), [row for row in head.rows[header + 1 :] if any(row)]
    wider = [row for row in rows if len(row) == width + 1]
    if 2 * len(wider) <= len(rows) or not any(row[-1] for row in wider):
        return False
    below = io.StringIO(text, newline=None).readlines()[head.last_lines[header]]
    if not re.match(r'"\d+"', below):
        raise InputError(
            f"{path}: the rows have {width + 1} fields where the header has {width}. Add the "
            "name that it lacks; or, with R's write.table, set row.names = FALSE"
        )
    return True


def _count_lines(path: Path) -> int:
    """A pass that holds nothing, so that a file past the limits costs no memory."""
    feeds = returns = size = width = 0
    with open_bytes(path, "r") as stream:
        while block := stream.read(BLOCK):
            octets = np.frombuffer(block, np.uint8)
            feeds += int(np.count_nonzero(octets == ord("\n")))
            returns += int(np.count_nonzero(octets == ord("\r")))
            size += len(block)
            width = width or _rough_width(block[:HEAD_BYTES])
            limits.check_size(max(feeds, returns) - HEAD_ROWS, width, path)
            limits.check_limit(size, limits.MAX_TEXT_BYTES, "bytes of text", path)
    return max(feeds, returns)


def _rough_width(head: bytes) -> int:
    """The fields of a usual line, before the delimiter is known. It errs on the low side."""
    lines = re.sub(rb'"[^"]*"', b"", head).splitlines()[:HEAD_ROWS] or [b""]
    return int(np.median([max(map(line.count, DELIMITERS.encode())) for line in lines]))


def _as_utf8(path: Path, encoding: str | None) -> tuple[bytes, str]:
    """A byte-order mark decides; then valid UTF-8 is UTF-8, and other bytes are `encoding`."""
    tried = ["utf-8", encoding or "cp1252"]
    with open_bytes(path, "r") as stream:
        text = UnicodeDammit(stream.read() or b"\n", user_encodings=tried)
    found = text.original_encoding or ""
    if text.contains_replacement_characters or not found.startswith(("utf-", *tried)):
        raise InputError(f"{path} is not text in {' or '.join(tried)}; {advice('encoding')}")
    return str(text.unicode_markup).encode(), found


def _headers(rows: list[list[str]]) -> list[str]:
    """The names, with a blank one for each delimiter that only ends the rows below."""
    names = unguard(pa.array(rows[0], pa.string())).to_pylist()
    widths = Counter(len(row) for row in rows[1:] if any(row))
    width = widths.most_common(1)[0][0] if widths else len(names)
    shared = min(width, len(names))
    if any(any(row[shared:]) for row in rows):
        return names
    return names[:shared] + [""] * (width - shared)


def _split(
    data: bytes, delimiter: str, skipped: int, width: int, judge: Callable[[Any], str] | None = None
) -> pa.Table:
    """With a `judge` of ragged rows, in one thread, as only then do rows know their numbers."""
    names = [str(place) for place in range(width)]
    return pyarrow.csv.read_csv(
        pa.py_buffer(data if data.endswith(b"\n") else data + b"\n"),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=skipped, block_size=BLOCK, use_threads=judge is None
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=judge
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))
        ),
    )


def _split_ragged(data: bytes, delimiter: str, skipped: int, width: int, path: Path) -> pa.Table:
    """Rows of another width may be empty. The first that is not is named."""
    ragged = []

    def judge(row: Any) -> str:
        if not row.text.strip(f' \t"{delimiter}\x1a'):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        return _split(data, delimiter, skipped, width, judge)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"{path}, row {ragged[0].number}: {ragged[0].actual_columns} fields where the header "
            f"has {width}. The file is cut short, a quote is missing or the row is a footnote; "
            f"or else {advice('delimiter or header_row')}"
        ) from None


def _parse(data: bytes, delimiter: str, skipped: int, width: int, path: Path) -> list[Cells]:
    try:
        table = _split(data, delimiter, skipped, width)
    except pa.ArrowInvalid:
        table = _split_ragged(data, delimiter, skipped, width, path)
    last = table.column(width - 1)[-1].as_py() if len(table) else ""
    if "\n" in last and not data[-HEAD_BYTES:].rstrip().endswith(b'"'):
        raise InputError(f"{path}, data row {len(table)}: a quote is opened and never closed")
    columns = (column.combine_chunks() for column in table.columns)
    cells = [Cells.from_texts(one.indices.to_numpy(), unguard(one.dictionary)) for one in columns]
    if b'"' in data:
        _check_quotes(cells, delimiter, path)
    return cells


def _check_quotes(columns: list[Cells], delimiter: str, path: Path) -> None:
    """Two stray quotes in a column make one cell of the rows between them."""
    if len(columns) < MIN_SWALLOWED_WIDTH:
        return
    for cells in columns:
        breaks, marks = (pc.count_substring(cells.texts, x).to_numpy() for x in ("\n", delimiter))
        if (swallowed := (breaks > 0) & (marks >= breaks * (len(columns) - 1))).any():
            raise InputError(
                f"{path}, {cells.first_row(swallowed)}: a quote is not closed, so that one cell "
                "holds the rows below"
            )
