"""Codes as another tool wrote them, matched to the survey's own."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.survey.cells import Cells, parse_numbers, spell_numbers
from raysynth.survey.dtypes import family
from raysynth.survey.schema import CODED, Column
from raysynth.survey.variable import MISSING

BLANKS = ("NA", "NaN", "nan", "<NA>", "NaT", ".")  # as R, pandas, Stata and SAS write them


def spelled_like(cells: Cells, column: Column, labels: Collection[str] | None) -> Cells:
    """A text that is no known label becomes the only label that means the same, if there is one."""
    if labels is None:
        if column.kind not in CODED or family(column.dtype) not in "iuf":
            return cells
        pointed = cells.matches(r"\.") & ~cells.words
        return cells.respelled(pc.if_else(pointed, spell_numbers(cells.numbers), cells.texts))
    blanks = pa.array([text for text in BLANKS if text not in labels], pa.string())
    texts = pc.if_else(pc.is_in(cells.texts, blanks), MISSING, cells.texts)
    if column.kind in CODED:
        texts = pa.array(_matched(texts.to_pylist(), list(labels), column), pa.string())
    return cells if texts.equals(cells.texts) else cells.respelled(texts)


def _matched(texts: list[str], labels: list[str], column: Column) -> list[str]:
    meanings = _meanings(labels)
    shared = Counter(meanings)
    only = {m: label for m, label in zip(meanings, labels, strict=True) if shared[m] == 1}
    worded = Counter(column.value_labels.values())  # as R writes a factor
    only |= {words: code for code, words in column.value_labels.items() if worded[words] == 1}
    known, present = set(labels), set(texts)
    matched = []
    for text, meaning in zip(texts, _meanings(texts), strict=True):
        label = text if text in known else only.get(meaning, text)
        # A file that has both 1 and 01 tells them apart.
        matched.append(text if label in present and text.isdecimal() else label)
    return matched


def _meanings(texts: Sequence[str]) -> list[float | str]:
    numbers = parse_numbers(pc.replace_substring(pa.array(texts, pa.string()), ",", "."))
    truths = {"true": 1.0, "false": 0.0}
    return [
        truths.get(text.lower(), text) if np.isnan(number) else number
        for text, number in zip(texts, numbers, strict=True)
    ]
