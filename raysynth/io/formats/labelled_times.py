"""A column of dates or times from SPSS, Stata or SAS, which may have codes among them."""

import numpy as np
import pyarrow.compute as pc

from raysynth.io import dates
from raysynth.io.cells import Cells, spell_seconds
from raysynth.io.formats.time_formats import TimeFormat

CODE = r"^(0|-[1-9]|-?(77+|88+|9+[6-9]))$"
# SPSS counts from October 1582, so its small numbers fall before the first day.
FIRST_DAY, LAST_DAY = dates.to_days(np.array(["1583-01-01", "9999-12-31T23:59:59"], "M8[s]"))
YEAR = 365  # days
LARGEST = 1e15  # of a number that may be a date in any unit


def as_times(cells: Cells, shown: TimeFormat, stated: np.ndarray) -> Cells:
    """The numbers as dates or times. `stated` marks the texts that the file declares as codes."""
    numbers = np.where(stated | (np.abs(cells.numbers) > LARGEST), np.nan, cells.numbers)
    clock = shown.shows == "clock" and not _counts_years(numbers, shown)
    values = shown.values(numbers, clock)
    timed = ~np.isnan(values) if clock else (values >= FIRST_DAY) & (values <= LAST_DAY)
    # An undeclared -9 or 9999 is a code if it lies apart from the other values.
    shaped = cells.matches(CODE) & ~(clock & (numbers == 0))
    if len(rest := values[timed & ~shaped]):
        margin = 0 if clock else YEAR
        timed &= ~shaped | ((values >= rest.min() - margin) & (values <= rest.max() + margin))
    spelled = (spell_seconds if clock else dates.spell_days)(np.where(timed, values, 0))
    dtype = "duration" if clock else "date" if shown.shows == "date" else "datetime"
    return Cells.from_texts(
        cells.codes, pc.if_else(timed, spelled, cells.texts), f"object[{dtype}]"
    )


def _counts_years(numbers: np.ndarray, shown: TimeFormat) -> bool:
    """Whether a format of times, such as %tcHH:MM, shows only a part of full dates."""
    seconds = shown.values(numbers[~np.isnan(numbers)], clock=True)
    return len(seconds) > 0 and bool(np.median(np.abs(seconds)) > 10 * YEAR * dates.SECONDS)
