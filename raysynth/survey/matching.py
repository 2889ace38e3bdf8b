"""Codes as another tool wrote them, matched to the survey's own."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.io.cells import CLOCK, CLOCK_DTYPES, Cells, parse_seconds, spell_numbers
from raysynth.io.dtypes import family, holds_times
from raysynth.schema import CODED, MISSING_MARK, MISSING_TAG, Column
from raysynth.survey.variable import MISSING


def spelled_like(cells: Cells, column: Column, labels: Collection[str] | None) -> Cells:
    """A text that is no known label becomes the only label that means the same, if there is one."""
    if holds_times(column.dtype) and cells.dtype not in CLOCK_DTYPES and cells.matches(CLOCK).any():
        cells = replace(cells, dtype="object[duration]")
    if labels is None:
        if column.kind not in CODED or family(column.dtype) not in "iuf":
            return cells
        pointed = cells.matches(r"\.") & ~cells.words
        return cells.respelled(pc.if_else(pointed, spell_numbers(cells.numbers), cells.texts))
    known = pc.is_in(cells.texts, pa.array(list(labels), pa.string()))
    texts = pc.if_else(pc.and_not(cells.matches(MISSING_MARK), known), MISSING, cells.texts)
    if column.kind in CODED:
        texts = pa.array(_matched(texts.to_pylist(), list(labels), column), pa.string())
    return cells if texts.equals(cells.texts) else cells.respelled(texts)


def untagged(cells: Cells, value_labels: Mapping[str, str], labels: Collection[str]) -> Cells:
    """Stata gets the code -9 among dates as a tag, with the label "-9 Refused". This undoes it."""
    codes = {
        tag: code
        for tag, label in value_labels.items()
        if MISSING_TAG.fullmatch(tag) and tag not in labels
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
