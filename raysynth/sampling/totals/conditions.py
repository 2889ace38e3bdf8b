"""A cell of a table of totals, such as `renter`, `1|2` or `15-64`, read as a condition."""

import re

import numpy as np
import pyarrow as pa

from raysynth.constraints.conditions import Condition
from raysynth.encoding.encoder import Encoder
from raysynth.errors import InputError
from raysynth.io.cells import Cells, parse_codes
from raysynth.io.table import find_name
from raysynth.io.tidying import spelled_like
from raysynth.schema import Column
from raysynth.survey.variable import MISSING

BLANK = "(blank)"
NO_ANSWER = re.compile(r"-\d+|9+[6-9]")
_NUMBER = r"-?\d+(?:\.\d+)?"
BANDS = [
    re.compile(pattern.replace("#", _NUMBER))
    for pattern in (
        r"(?P<low>#)(?:-|\N{EN DASH}|to)(?:(?:<|under)(?P<below>#)|(?P<high>#))",
        r"(?P<low>#)(?:\+|ormore|andover)",
        r">=(?P<low>#)|>(?P<above>#)|<=(?P<high>#)|(?:<|under)(?P<below>#)|(?P<only>#)",
    )
]


def parse_cell(text: str, encoder: Encoder, column: Column) -> Condition:
    """A code that the model lacks is kept, and is met by nobody."""
    meanings = {meaning: code for code, meaning in column.value_labels.items()}
    meanings |= {code: code for code in encoder.labels}
    known = find_name(text, meanings)
    labels, bands = [], []
    for part in [text] if known else [part.strip() for part in text.split("|")]:
        label = MISSING if part == BLANK else _spelled(part, encoder, column)
        label = meanings.get(find_name(label, meanings) or label, label)
        if label in encoder.labels or label == MISSING or label in column.special:
            labels.append(label)
        elif (band := _band(part)) and encoder.numeric:
            bands.append(band)
        elif band:  # small counts often pass for codes
            labels += _codes_within(band, encoder, column)
        elif encoder.numeric:
            raise InputError(
                f"{part!r} is no number or band, such as 15-64, 65+ or <15; "
                "in a spreadsheet, which takes 1-4 for a date, write 1 to 4"
            )
        else:
            labels.append(label)
    return Condition(encoder.name, tuple(labels), tuple(bands))


def _codes_within(band: tuple[float, float], encoder: Encoder, column: Column) -> list[str]:
    """An open band, such as 2+, does not reach the codes for no answer."""
    numbers = zip(encoder.labels, parse_codes(encoder.labels), strict=True)
    within = [code for code, number in numbers if band[0] <= number <= band[1]]
    if max(map(abs, band)) < 1e300:
        return within
    return [code for code in within if not (code in column.missing or NO_ANSWER.fullmatch(code))]


def _spelled(text: str, encoder: Encoder, column: Column) -> str:
    cells = Cells.from_texts(np.zeros(1, dtype=int), pa.array([text]))
    return str(spelled_like(cells, column, encoder.labels).texts[0].as_py())


def _band(text: str) -> tuple[float, float] | None:
    for pattern in BANDS:
        if found := pattern.fullmatch(re.sub(r"\s", "", text.lower())):
            ends = {name: float(end) for name, end in found.groupdict().items() if end}
            above = float(np.nextafter(ends.get("above", -np.inf), np.inf))
            low = ends.get("low", ends.get("only", above))
            below = float(np.nextafter(ends.get("below", np.inf), -np.inf))
            return low, ends.get("high", ends.get("only", below))
    return None
