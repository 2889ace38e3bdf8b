"""Writing CSV and TSV: UTF-8 with decimal points, whatever the input had."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.io.cells import Cells, matches
from raysynth.io.formats.compression import open_bytes
from raysynth.io.formats.formulas import guard
from raysynth.schema import Schema

CELLS_AT_ONCE = 4_000_000


def write(parts: Iterable[pd.DataFrame], path: Path, schema: Schema) -> None:
    delimiter = "\t" if {".tsv", ".tab"} & {end.lower() for end in path.suffixes[-2:]} else ","
    with open_bytes(path, "w") as stream:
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
    texts = guard(texts)
    if not awkward.any():
        return texts
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(awkward, quoted, texts)
