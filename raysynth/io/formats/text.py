"""CSV and its relatives, compressed or not. They are written in UTF-8 with decimal points."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from raysynth.errors import InputError
from raysynth.io import limits
from raysynth.io.cells import PLAIN_NUMBER, Cells, matches
from raysynth.io.formats import reading_as
from raysynth.io.table import HEAD_ROWS, CellTable, count_named, find_header
from raysynth.schema import Reading, Schema, advice

DELIMITERS = ",;\t|"
WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
ESCAPED_QUOTE = rb'\\"\w'  # as R's write.table opens a quotation in a text
BLOCK = 2**24  # bytes read at once
HEAD_BYTES = 2**21  # from which the delimiter and the header are found
MIN_SWALLOWED_WIDTH = 4  # in narrower files, an address of two lines can look like a row
CELLS_AT_ONCE = 4_000_000  # written; this bounds the memory
FORMULA = r"'*[=+\-@](?s:.)"  # leading apostrophes count, so that `_unguard` leaves them intact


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
            # A space follows each delimiter, and Arrow would not see a quote behind it.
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
    """Checks the limits block by block, so that too large a file is refused before it is loaded."""
    feeds = returns = size = width = 0
    with _open_bytes(path, "r") as stream:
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
    with _open_bytes(path, "r") as stream:
        data = stream.read().removeprefix(codecs.BOM_UTF8) or b"\n"
    marked = [name for name in WIDE_ENCODINGS if data.startswith("\ufeff".encode(name))]
    for name in (*marked, *tried):
        with suppress(UnicodeError):
            return data.decode(name).removeprefix("\ufeff").encode(), name
    raise InputError(f"{path} is not text in {' or '.join(tried)}; {advice('encoding')}")


def _headers(rows: list[list[str]]) -> list[str]:
    """The names, with a blank one for each delimiter that only ends the rows below."""
    names = _unguard(pa.array(rows[0], pa.string())).to_pylist()
    widths = Counter(len(row) for row in rows[1:] if any(row))
    width = widths.most_common(1)[0][0] if widths else len(names)
    shared = min(width, len(names))
    if any(any(row[shared:]) for row in rows):
        return names
    return names[:shared] + [""] * (width - shared)


def _split(
    data: bytes, delimiter: str, skipped: int, width: int, judge: Callable[[Any], str] | None = None
) -> pa.Table:
    """`judge` is told of ragged rows. Arrow then runs in one thread, to know their numbers."""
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
    """Skips the ragged rows that are empty, and names the first other one in an error."""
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
        ) from None  # Arrow's message quotes the row


def _parse(data: bytes, delimiter: str, skipped: int, width: int, path: Path) -> list[Cells]:
    try:
        table = _split(data, delimiter, skipped, width)
    except pa.ArrowInvalid:
        table = _split_ragged(data, delimiter, skipped, width, path)
    last = table.column(width - 1)[-1].as_py() if len(table) else ""
    if "\n" in last and not data[-HEAD_BYTES:].rstrip().endswith(b'"'):
        raise InputError(f"{path}, data row {len(table)}: a quote is opened and never closed")
    columns = (column.combine_chunks() for column in table.columns)
    cells = [Cells.from_texts(one.indices.to_numpy(), _unguard(one.dictionary)) for one in columns]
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


def write(parts: Iterable[pd.DataFrame], path: Path, schema: Schema) -> None:
    delimiter = "\t" if {".tsv", ".tab"} & {end.lower() for end in path.suffixes[-2:]} else ","
    with _open_bytes(path, "w") as stream:
        for index, part in enumerate(parts):
            if index == 0:
                names = _fields(pa.array(list(part.columns), pa.string()))
                stream.write((delimiter.join(names.to_pylist()) + "\n").encode())
            step = max(1, CELLS_AT_ONCE // part.shape[1])
            for start in range(0, len(part), step):
                stream.write(_lines(part.iloc[start : start + step], delimiter))


def _lines(part: pd.DataFrame, delimiter: str) -> pa.Buffer:
    """Arrow's own writer quotes all text or none, so the fields are joined here."""
    columns = [Cells.from_series(series) for _, series in part.items()]
    fields = [_fields(cells.texts) for cells in columns]
    fields[-1] = pc.binary_join_element_wise(fields[-1], "\n", "")
    by_row = (texts.take(cells.codes) for texts, cells in zip(fields, columns, strict=True))
    _, offsets, text = pc.binary_join_element_wise(*by_row, delimiter).buffers()
    return text[: np.frombuffer(offsets, np.int32)[len(part)]]


def _fields(texts: pa.Array) -> pa.Array:
    # Any delimiter is quoted, as a spreadsheet may split at another than ours, and so reach a
    # formula in mid-text.
    awkward = matches(texts, '[",;\t\r\n]')
    texts = _guard(texts)
    if not awkward.any():
        return texts
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(awkward, quoted, texts)


def _guard(texts: pa.Array) -> pa.Array:
    """Against CSV injection: an apostrophe before text that a spreadsheet would run."""
    risky = matches(texts, f"^{FORMULA}") & ~matches(texts, PLAIN_NUMBER)
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)


def _unguard(texts: pa.Array) -> pa.Array:
    """Undoes `_guard`, and the ="..." with which exports keep a code's leading zeros."""
    texts = pc.replace_substring_regex(texts, r'^="([^"]*)"$', r"\1")
    return pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1")


@contextmanager
def _open_bytes(path: Path, mode: Literal["r", "w"]) -> Iterator[Any]:
    ending = path.suffix.lower()
    if ending == ".zip":
        with zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED) as archive:
            member = path.stem if mode == "w" else _only_member(archive)
            with archive.open(member, mode, force_zip64=True) as packed:
                yield packed
    elif ending == ".gz":
        # Without a time in its header, the same rows give the same bytes.
        with gzip.GzipFile(path, mode, compresslevel=4, mtime=0) as zipped:
            yield zipped
    else:
        opener: Any = {".bz2": bz2.open, ".xz": lzma.open}.get(ending, open)
        with opener(path, mode + "b") as stream:
            yield stream


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise InputError(f"{archive.filename} holds {len(names)} files; unpack the survey's")
    return names[0]
