"""Cells respelled, so that an answer has one text whichever program wrote the file.

`tidied` prepares a survey's own file for inference. `read_under` reads another file, such as a
synthetic one, and matches its names and codes to the survey's.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.io import dates, dtypes
from raysynth.io.cells import CLOCK, CLOCK_DTYPES, UNTYPED, Cells, parse_seconds, spell_numbers
from raysynth.io.files import Table, read_table
from raysynth.io.formats.labelled_times import TimeFormat
from raysynth.io.formats.typed import is_tag
from raysynth.io.household_file import beside, join
from raysynth.io.numbers import FEW, plain_numbers
from raysynth.io.table import CellTable
from raysynth.schema import CODED, MISSING_MARK, MODELLED, Column, Hints, Kind, Reading, Schema

Labels = Mapping[str, Collection[str]]  # each variable's known codes
TOTAL = r"(?i)^(grand )?(total|sum|gesamt|suma|somme)"
MIN_TOTALLED = 10  # rows; among fewer, one weight may equal all the others by chance


def tidied(
    table: CellTable, kinds: Mapping[str, Kind], special: Labels, reading: Reading
) -> CellTable:
    """With plain numbers and true blanks. The user declared these `kinds` and `special` codes."""
    numeric = [name for name, kind in kinds.items() if kind == "numeric"]
    table = plain_numbers(_with_bare_numbers(table, numeric, dates_only=True), kinds, reading)
    columns = {}
    # R writes a blank as NA. If NA stands among numbers anywhere, a column of NA alone is blank.
    with_na = (cells for cells in table.columns.values() if cells.matches("^NA$").any())
    from_r = any(not np.isnan(cells.numbers).all() for cells in with_na)
    for name, cells in table.columns.items():
        kept = [*special.get(name, ()), *table.described.get(name, {}).get("value_labels", ())]
        if not from_r and cells.texts.filter(cells.filled)[:2].to_pylist() == ["NA"]:
            kept.append("NA")  # a survey of Namibia alone
        cells = _without_marks(cells, kinds.get(name) in ("numeric", "date"), kept)
        if kinds.get(name) == "numeric" and cells.dtype == UNTYPED and cells.matches(CLOCK).any():
            cells = replace(cells, dtype="object[duration]")
        columns[name] = cells
    return replace(table, columns=columns)


def _without_marks(cells: Cells, amounts: bool, kept: list[str]) -> Cells:
    """NA, "." and the like become blanks among numbers and dates, unless they are to be `kept`.

    Among words, as in a column of countries, they are answers. They also are among a few codes in
    a column that is typed as text, unless the user declared it numeric or a date (`amounts`).
    """
    marks = cells.matches(MISSING_MARK)
    if not marks.any() or cells.dtype.startswith("category"):
        return cells
    values = ~np.isnan(cells.numbers) | cells.matches(f"{dates.ANY_DATE}|^-?\\d+:\\d\\d")
    words = cells.filled & ~values & ~marks & ~cells.tags
    typed_text = dtypes.holds_text(cells.dtype) and cells.dtype not in (UNTYPED, "object[number]")
    only_marks = not (values.any() or words.any() or typed_text)
    if not (amounts or only_marks) and values.sum() <= max(words.sum(), FEW * typed_text):
        return cells
    blank = pc.and_not(marks, pc.is_in(cells.texts, pa.array(kept, pa.string())))
    return cells.respelled(pc.if_else(blank, "", cells.texts))


def with_numbers_of(schema: Schema, table: CellTable) -> CellTable:
    """The table with numbers in place of dates and times, wherever the schema has numbers."""
    undated = ((name, column) for name, column in schema.columns.items() if column.kind != "date")
    return _with_bare_numbers(table, [n for n, one in undated if dtypes.family(one.dtype) in "iuf"])


def _with_bare_numbers(
    table: CellTable, names: Collection[str], dates_only: bool = False
) -> CellTable:
    """These columns' dates and times as the numbers that SPSS, Stata or SAS stores for them.

    Models and schema files of release 0.2.0 know a column such as Stata's %tm by those numbers.
    """
    columns = dict(table.columns)
    for name in columns.keys() & set(names):
        cells, described = columns[name], table.described.get(name, {})
        shown = TimeFormat.of(described.get("source"), described.get("display_format", ""))
        clock = dtypes.holds_times(cells.dtype) and not dates_only
        if shown and (clock or dtypes.holds_dates(cells.dtype)):
            values = cells.numbers if clock else dates.read_dates(name, cells, None).days
            numbers = shown.numbers(values, clock)
            texts = pc.if_else(np.isnan(numbers), cells.texts, spell_numbers(numbers))
            columns[name] = Cells.from_texts(cells.codes, texts, "float64")
    return replace(table, columns=columns)


def read_under(
    source: Table, schema: Schema, labels: Labels, household_file: Table | None = None
) -> CellTable:
    """Another table, with its names, numbers and codes spelled as the survey spells them.

    If it lacks columns, any household file beside it is joined to it.
    """
    table = _read_under(source, schema, labels)
    lacking = set(schema.names(*MODELLED)) - table.columns.keys()
    if household_file is None and lacking and set(schema.names("household")) & table.columns.keys():
        household_file = beside(source)
    if household_file is None:
        return table
    return join(table, _read_under(household_file, schema, labels), schema.names("household"))


def _read_under(source: Table, schema: Schema, labels: Labels) -> CellTable:
    kinds = {name: column.kind for name, column in schema.columns.items()}
    hints = Hints(**schema.reading.model_dump())
    table = with_numbers_of(schema, read_table(source, hints, kinds).named_like(kinds))
    table = plain_numbers(table, {name: kinds.get(name, "drop") for name in table.columns}, hints)
    for name in table.columns.keys() & schema.names(*MODELLED):
        value_labels = table.described.get(name, {}).get("value_labels", {})
        cells = _untagged(table.columns[name], value_labels, labels.get(name, ()))
        table.columns[name] = spelled_like(cells, schema.columns[name], labels.get(name))
    return table


def ends_in_totals(table: CellTable, weights: np.ndarray) -> bool:
    """Whether the last row is a spreadsheet's line of totals."""
    if not np.isclose(weights[-1], weights[:-1].sum(), rtol=1e-4):
        return False
    last_row = [(cells, cells.codes[-1]) for cells in table.columns.values()]
    gaps = len(weights) >= MIN_TOTALLED and any(not cells.filled[code] for cells, code in last_row)
    return gaps or any(cells.matches(TOTAL)[code] for cells, code in last_row)


def spelled_like(cells: Cells, column: Column, labels: Collection[str] | None) -> Cells:
    """A text that is no known label becomes the only label that means the same, if there is one."""
    if (
        dtypes.holds_times(column.dtype)
        and cells.dtype not in CLOCK_DTYPES
        and cells.matches(CLOCK).any()
    ):
        cells = replace(cells, dtype="object[duration]")
    if labels is None:
        if column.kind not in CODED or dtypes.family(column.dtype) not in "iuf":
            return cells
        pointed = cells.matches(r"\.") & ~cells.words
        return cells.respelled(pc.if_else(pointed, spell_numbers(cells.numbers), cells.texts))
    known = pc.is_in(cells.texts, pa.array(list(labels), pa.string()))
    texts = pc.if_else(pc.and_not(cells.matches(MISSING_MARK), known), "", cells.texts)
    if column.kind in CODED:
        texts = pa.array(_matched(texts.to_pylist(), list(labels), column), pa.string())
    return cells if texts.equals(cells.texts) else cells.respelled(texts)


def _untagged(cells: Cells, value_labels: Mapping[str, str], labels: Collection[str]) -> Cells:
    """Tags back to codes. In Stata we write -9 among dates as .a, labelled "-9 Refused"."""
    codes = {
        tag: code
        for tag, label in value_labels.items()
        if is_tag(tag) and tag not in labels
        if (code := label.partition(" ")[0]) in labels
    }
    if not codes:
        return cells
    return cells.respelled(pa.array([codes.get(text, text) for text in cells.texts.to_pylist()]))


def _matched(texts: list[str], labels: list[str], column: Column) -> list[str]:
    meanings = _meanings(labels)
    shared = Counter(meanings)
    only = {m: label for m, label in zip(meanings, labels, strict=True) if shared[m] == 1}
    worded = Counter(column.value_labels.values())  # R writes a factor's labels, not its codes
    only |= {words: code for code, words in column.value_labels.items() if worded[words] == 1}
    known, present = set(labels), set(texts)
    matched = []
    for text, meaning in zip(texts, _meanings(texts), strict=True):
        label = text if text in known else only.get(meaning, text)
        # A file that has both 1 and 01 tells them apart.
        matched.append(text if label in present and text.isdecimal() else label)
    return matched


def _meanings(texts: Sequence[str]) -> list[float | str]:
    """The number that each text stands for, if any: 01, 1,0 and TRUE all mean 1."""
    numbers = parse_seconds(pc.replace_substring(pa.array(texts, pa.string()), ",", "."))
    truths = {"true": 1.0, "false": 0.0}
    return [
        truths.get(text.lower(), text) if np.isnan(number) else number
        for text, number in zip(texts, numbers, strict=True)
    ]
