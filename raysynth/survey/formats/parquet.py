"""Parquet. Labels and missing codes travel in the file's metadata."""

import json
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from raysynth.survey.cells import Cells
from raysynth.survey.formats import SYNTHETIC_MARK
from raysynth.survey.formats.failures import reading_as
from raysynth.survey.limits import check_size
from raysynth.survey.schema import Reading, Schema
from raysynth.survey.table import CellTable

LABELS_KEY = b"raysynth.labels"
LABEL_FIELDS = {"label", "value_labels", "missing", "missing_range"}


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
        table.described[name] |= {
            key: labels[name][key] for key in LABEL_FIELDS & labels[name].keys()
        }
    return table


def write(parts: Iterable[pd.DataFrame], path: Path, schema: Schema) -> None:
    tables = (pa.Table.from_pandas(_storable(part), preserve_index=False) for part in parts)
    first = next(tables)
    labels = {
        name: schema.columns[name].model_dump(include=LABEL_FIELDS, exclude_defaults=True)
        for name in first.column_names
    }
    marks = {b"synthetic": SYNTHETIC_MARK, LABELS_KEY: json.dumps(labels)}
    # A column of objects that is blank in the first part has no type yet.
    fields = [f.with_type(pa.string()) if pa.types.is_null(f.type) else f for f in first.schema]
    layout = pa.schema(fields, first.schema.metadata | marks)
    with pq.ParquetWriter(path, layout) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(layout))


def _storable(part: pd.DataFrame) -> pd.DataFrame:
    """A column has one type in Parquet, so numbers among words become text."""
    for name, series in part.items():
        if series.dtype == object and pd.api.types.infer_dtype(series) in (
            "mixed",
            "mixed-integer",
        ):
            cells = Cells.from_series(series)
            part[name] = (
                cells.texts.take(pa.array(cells.codes, mask=~cells.filled[cells.codes]))
                .to_pandas()
                .array
            )
    return part
