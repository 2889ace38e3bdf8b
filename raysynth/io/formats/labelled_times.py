"""Dates and times as SPSS, Stata and SAS store them: numbers whose display format gives a unit."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from raysynth.io import dates
from raysynth.io.cells import Cells, spell_seconds
from raysynth.schema import Package, Precision

Unit = Precision | Literal["millisecond"]
Shows = Literal["date", "datetime", "clock"]  # a clock is a time of day or a duration

ORIGINS = {"spss": -141_428.0, "stata": -3_653.0, "sas": -3_653.0}  # in days since 1970
SAS_DATES = (
    "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|WEEKDAT[EX]|WORDDAT[EX]"
    "|JULIAN|JULDAY|DAY|DOWNAME|WEEKDAY|MONNAME|MONTH|QTRR?|YEAR|WEEK[UVW]|(IS|[EB])8601DA"
    "|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)"
)
SAS_DATETIMES = (
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(IS|[EB])8601D[NTXZ]|NLDATM[A-Z]*"
    "|EURDFDT"
)
SAS_CLOCKS = "TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(IS|[EB])8601(T[MXZ]|LZ)|NLTIME"
STATA_CLOCK_PARTS = r"[Hh][Hh]|MM|mm|SS|ss|\.s+|[aApP]\.?[mM]\.?|[:._ +]|!."
WIDTH = r"\d*\.?\d*"
# Patterns of display formats; the first match counts. Stata's %ty holds the year itself.
FORMATS: dict[Package, list[tuple[str, Unit, Shows]]] = {
    "spss": [
        (f"([AEJS]?DATE|MOYR|QYR|WKYR){WIDTH}", "second", "date"),
        (f"(DATETIME|YMDHMS){WIDTH}", "second", "datetime"),
        (f"[DM]?TIME{WIDTH}", "second", "clock"),
    ],
    "stata": [
        (f"%-?t[cC]({STATA_CLOCK_PARTS})+", "millisecond", "clock"),
        ("%-?t[cC].*", "millisecond", "datetime"),
        ("%-?t?d.*", "day", "date"),
        ("%-?tw.*", "week", "date"),
        ("%-?tm.*", "month", "date"),
        ("%-?tq.*", "quarter", "date"),
        ("%-?th.*", "half-year", "date"),
    ],
    "sas": [
        (f"(?i)({SAS_DATES}){WIDTH}", "day", "date"),
        (f"(?i)({SAS_DATETIMES}){WIDTH}", "second", "datetime"),
        (f"(?i)({SAS_CLOCKS}){WIDTH}", "second", "clock"),
    ],
}
DEFAULTS: dict[Package, dict[Shows, str]] = {
    "spss": {"date": "DATE11", "datetime": "DATETIME20", "clock": "TIME11"},
    "stata": {"date": "%td", "datetime": "%tc", "clock": "%tcHH:MM:SS"},
    "sas": {"date": "DATE9.", "datetime": "DATETIME19.", "clock": "TIME11."},
}
CODE = r"^(0|-[1-9]|-?(77+|88+|9+[6-9]))$"  # the usual shapes of a code for no answer
# SPSS counts from October 1582, so its small numbers fall before the first day.
FIRST_DAY, LAST_DAY = dates.to_days(np.array(["1583-01-01", "9999-12-31T23:59:59"], "M8[s]"))
YEAR = 365  # days
LARGEST = 1e15  # of a number that may be a date in any unit


@dataclass(frozen=True)
class TimeFormat:
    """Converts between a package's numbers and values: days since 1970, or a clock's seconds."""

    period: Precision  # what the package counts
    first: float  # the period that it counts from
    ticks: int  # its counts in one period
    shows: Shows

    @classmethod
    def of(cls, package: Package | None, display_format: str) -> "TimeFormat | None":
        """None for a format that shows neither dates nor times."""
        for pattern, unit, shows in FORMATS[package] if package else ():
            if re.fullmatch(pattern, display_format):
                period = "second" if unit == "millisecond" else unit
                first = dates.to_periods(np.array([ORIGINS[str(package)]]), period)[0]
                return cls(period, first, 1_000 if unit == "millisecond" else 1, shows)
        return None

    def numbers(self, values: np.ndarray, clock: bool) -> np.ndarray:
        if clock:
            return np.round(values * self.ticks, 6)
        return (dates.to_periods(values, self.period) - self.first) * self.ticks

    def values(self, numbers: np.ndarray, clock: bool) -> np.ndarray:
        counts = numbers / self.ticks
        return counts if clock else dates.from_periods(counts + self.first, self.period)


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
    texts = pc.if_else(timed, spelled, cells.texts)
    return Cells.from_texts(cells.codes, texts, f"object[{dtype}]")


def _counts_years(numbers: np.ndarray, shown: TimeFormat) -> bool:
    """Whether a format of times, such as %tcHH:MM, shows only a part of full dates."""
    seconds = shown.values(numbers[~np.isnan(numbers)], clock=True)
    return len(seconds) > 0 and bool(np.median(np.abs(seconds)) > 10 * YEAR * dates.SECONDS)
