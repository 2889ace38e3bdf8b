"""Parquet. Labels and missing codes travel in the file's metadata."""

import datetime
import json
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raysynth.io import dtypes
from raysynth.io.cells import Cells, matches
from raysynth.io.formats import SYNTHETIC_MARK, reading_as
from raysynth.io.limits import check_size
from raysynth.io.table import CellTable
from raysynth.schema import MISSING_TAG, Column, Reading, Schema

LABELS_KEY = b"raysynth.labels"
LABEL_FIELDS = {"label", "value_labels", "missing", "missing_range", "measure"}
# By a column's dtype: its type in the file, and the types of the objects that it then holds.
OBJECT_TYPES: dict[str, tuple[pa.DataType, set[type]]] = {
    "object[boolean]": (pa.bool_(), {bool}),
    "object[number]": (pa.float64(), {int, float}),
    "object[date]": (pa.date32(), {datetime.date}),
    "object[datetime]": (pa.timestamp("us"), {datetime.datetime}),
    "object[time]": (pa.time64("us"), {datetime.time}),
    "object[duration]": (pa.duration("us"), {datetime.timedelta}),
}


def read(path: Path, reading: Reading, names: Collection[str]) -> CellTable:
    with reading_as("Parquet", path), pq.ParquetFile(path) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns, path)
        stored = file.read()
        # Older writers store text as bare bytes.
        fields = [f.with_type(pa.string()) if f.type == pa.binary() else f for f in stored.schema]
        frame = stored.cast(pa.schema(fields, stored.schema.metadata)).to_pandas()
        labels = json.loads((stored.schema.metadata or {}).get(LABELS_KEY, "{}"))
    frame = frame.reset_index(drop=not any(frame.index.names))
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        # As floats, long codes with blanks would lose digits.
        if pa.types.is_integer(column.type) and name in frame and frame[name].dtype.kind == "f":
            frame[name] = column.to_pandas(integer_object_nulls=True).astype("Int64")
    table = CellTable.from_frame(frame)
    for name in table.described.keys() & labels.keys():
        table.described[name] |= {k: v for k, v in labels[name].items() if k in LABEL_FIELDS}
    return table


def write(parts: Iterable[pd.DataFrame], path: Path, schema: Schema) -> None:
    tables = (_table(part, schema) for part in parts)
    first = next(tables)
    labels = {
        name: schema.columns[name].model_dump(include=LABEL_FIELDS, exclude_defaults=True)
        for name in first.column_names
    }
    marks = {b"synthetic": SYNTHETIC_MARK, LABELS_KEY: json.dumps(labels)}
    layout = first.schema.with_metadata(first.schema.metadata | marks)
    with pq.ParquetWriter(path, layout) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(layout))


def _table(part: pd.DataFrame, schema: Schema) -> pa.Table:
    """The schema decides each column's type, so that every part has the same."""
    types = {}
    for name, series in list(part.items()):
        column = schema.columns[str(name)]
        numbers = dtypes.family(column.dtype) in "iuf"
        if series.dtype == object or (numbers and series.dtype != column.dtype):
            part[name], types[name] = _storable(series, column)
    stated = pa.Schema.from_pandas(part[:0], preserve_index=False)
    fields = [field.with_type(types.get(field.name) or field.type) for field in stated]
    return pa.Table.from_pandas(part, pa.schema(fields), preserve_index=False)


def _storable(series: pd.Series, column: Column) -> tuple[Any, pa.DataType | None]:
    """A column has one type in Parquet. Tags are blanks, and any other stray code makes it text."""
    cells = Cells.from_series(series)
    texts = pa.concat_arrays([cells.texts, pa.array(column.special, pa.string())])
    untagged = pc.if_else(matches(texts, MISSING_TAG.pattern), "", texts)
    if column.dtype in OBJECT_TYPES or dtypes.family(column.dtype) in "iuf":
        distinct = dtypes.from_texts(untagged, np.arange(len(texts)), column)
        if distinct.dtype != object:
            return distinct.array.take(cells.codes), None
        held = {type(value) for value in distinct.dropna()}
        if column.dtype == "object[number]" and held <= {int} and column.kind != "numeric":
            return distinct.array.take(cells.codes), pa.int64()
        if column.dtype in OBJECT_TYPES and held <= OBJECT_TYPES[column.dtype][1]:
            return distinct.array.take(cells.codes), OBJECT_TYPES[column.dtype][0]
    rows = cells.texts.take(pa.array(cells.codes, mask=~cells.filled[cells.codes]))
    return rows.to_pandas().array, pa.string()
