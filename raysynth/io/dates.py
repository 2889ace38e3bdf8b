"""Dates in their many spellings, as days since 1970-01-01."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysynth.errors import InputError
from raysynth.io.cells import Cells, spell
from raysynth.schema import Precision, advice

ISO = "%Y-%m-%d"
SECONDS = 86_400  # in a day
LENGTHS = {"second": 1, "minute": 60, "day": SECONDS}  # of periods, in seconds
MONTHS = {"month": 1, "quarter": 3, "half-year": 6, "year": 12, "year-start": 12}  # in months
WEEKS = 52  # as in Stata: a year's first week starts on 1 January, and its last has 8 or 9 days
TIMES = (
    "",
    *(f"{mark}%H:%M{seconds}" for mark in " T:" for seconds in (":%S", "")),
    *(f" %I:%M{seconds} %p" for seconds in (":%S", "")),
)
EITHER_ORDER = r"^\d\d?[/-]\d\d?[/-]"
# Each spelling as a regular expression and a strptime format, day first where either may be.
SPELLINGS = (
    *((rf"\d{{4}}[{mark}]\d\d?[{mark}]\d\d?", f"%Y{mark}%m{mark}%d") for mark in "-/."),
    *(
        (rf"\d\d?[{mark}]\d\d?[{mark}]\d{{{digits}}}", f"%d{mark}%m{mark}{year}")
        for mark in "/-."
        for digits, year in ((4, "%Y"), (2, "%y"))
    ),
    *(
        (rf"\d\d?{mark}[A-Za-z]{{3}}{mark}\d{{{digits}}}", f"%d{mark}%b{mark}{year}")
        for mark in (" ", "-", "")
        for digits, year in ((4, "%Y"), (2, "%y"))
    ),
    (r"\d\d? [A-Za-z]{4,9} \d{4}", "%d %B %Y"),
    (r"[A-Za-z]{3} \d\d?, \d{4}", "%b %d, %Y"),
    (r"[A-Za-z]{4,9} \d\d?, \d{4}", "%B %d, %Y"),
    (r"(19|20)\d\d[01]\d[0-3]\d", "%Y%m%d"),
    (r"(19|20)\d\d-[01]\d", "%Y-%m"),
    (r"[01]?\d/(19|20)\d\d", "%m/%Y"),
)
FEW_MONTHS = 24  # up to this many months stay codes, as 2011-12 may also be a school year
LAST_YEAR = 2039  # the latest that a two-digit year can mean
TIED_CUT = 2025  # of equally long runs of unused years, the nearest to this parts the centuries
ANY_TIME = r"([ T:]\d\d?:\d\d.*)?"
ANY_DATE = f"^({'|'.join(shape for shape, _ in SPELLINGS)}){ANY_TIME}$"


class Dates(NamedTuple):
    days: np.ndarray  # of each text; NaN where it is no date
    format: str  # the spelling that most of them have


def looks_like_dates(cells: Cells) -> bool:
    """Whether the texts are dates, but for a few codes such as "unknown" and 99/99/9999."""
    sample = Cells(cells.codes[:0], cells.texts.filter(cells.filled)[:200])
    if not sample.matches(ANY_DATE).any():
        return False
    dates = max((_parse(sample, order) for order in ("day-first", "month-first")), key=_count)
    if "%d" not in dates.format and len(sample.texts) <= FEW_MONTHS:
        return False
    compact = not sample.words.any()  # eight-digit codes can pass for dates, so nearly all must fit
    return _count(dates) >= (0.97 if compact else 0.6) * len(sample.texts)


def proven_order(columns: Iterable[Cells]) -> str | None:
    """Whether day or month comes first, where these columns show it and agree."""
    orders = set()
    for cells in columns:
        parts = pc.extract_regex(cells.texts, r"^(?P<first>\d\d?)[/.-](?P<second>\d\d?)[/.-]")
        first, second = (
            pc.struct_field(parts, name).drop_null().cast("int8").to_numpy()
            for name in ("first", "second")
        )
        for order, day, month in (("day-first", first, second), ("month-first", second, first)):
            if ((day > 12) & (day <= 31) & (month <= 12)).any():
                orders.add(order)
    return orders.pop() if len(orders) == 1 else None


def read_dates(name: str, cells: Cells, date_format: str | None, order: str | None = None) -> Dates:
    """Whether the day comes first is decided by the texts, else `date_format`, else `order`."""
    stated = {"%d": "day-first", "%m": "month-first"}.get((date_format or "")[:2])
    order = proven_order([cells]) or stated or order
    dates = _parse(cells, order or "day-first")
    if order is None and cells.matches(EITHER_ORDER).any():
        other = _parse(cells, "month-first").days
        if (differ := np.nan_to_num(dates.days) != np.nan_to_num(other)).any():
            raise InputError(
                f"column {name!r}, {cells.first_row(differ)}: the day or the month may come first; "
                + advice('date_order = "day-first" or "month-first"')
            )
    if date_format and (unread := np.isnan(dates.days) & cells.filled).any():
        found = not np.isnan(dates.days).all()
        texts = cells.texts.to_numpy(zero_copy_only=False)
        dates.days[unread] = _days(texts[unread], date_format)
        return dates if found else Dates(dates.days, date_format)
    return dates


def checked_format(date_format: str) -> str:
    with suppress(ValueError, re.error):
        example = datetime(2001, 2, 13).strftime(date_format)
        if datetime.strptime(example, date_format).year == 2001:
            return date_format
    raise ValueError("a format needs a year and strftime's codes, as in %d/%m/%Y")


def to_moments(days: np.ndarray) -> np.ndarray:
    return np.rint(days * SECONDS).astype("datetime64[s]")


def to_days(moments: np.ndarray) -> np.ndarray:
    return (moments.astype("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def iso_days(texts: Sequence[str]) -> np.ndarray:
    return _days(np.array(texts, dtype=object), ISO)


def spell_days(days: np.ndarray) -> pa.Array:
    return spell(pd.Series(to_moments(days)))


def to_periods(days: np.ndarray, precision: Precision | None) -> np.ndarray:
    """The second, day, week, ... that holds each date, counted from 1970. NaN stays NaN."""
    precision = precision or "second"
    if precision in LENGTHS:
        return np.floor(np.rint(days * SECONDS) / LENGTHS[precision])
    moments = to_moments(days)
    months = (moments.astype("datetime64[M]") - np.datetime64(0, "M")) / np.timedelta64(1, "M")
    if precision == "week":
        years = np.floor(months / 12)
        weeks = np.floor((to_days(moments) - _first_days(12 * years)) / 7)
        return WEEKS * years + np.minimum(weeks, WEEKS - 1)
    return np.floor(months / MONTHS[precision])


def from_periods(periods: np.ndarray, precision: Precision | None) -> np.ndarray:
    """The start of each period. A year is 1 July, so that ages come out right on average."""
    periods, precision = np.asarray(periods, dtype=np.float64), precision or "second"
    if precision in LENGTHS:
        return LENGTHS[precision] * periods / SECONDS
    if precision == "week":
        years = np.floor(periods / WEEKS)
        return _first_days(12 * years) + 7 * (periods - WEEKS * years)
    return _first_days(periods * MONTHS[precision] + (6 if precision == "year" else 0))


def coarsen(days: np.ndarray, precision: Precision | None) -> np.ndarray:
    """Each date as the day that stands for its period."""
    return from_periods(to_periods(days, precision), precision)


def _first_days(months: np.ndarray) -> np.ndarray:
    return to_days(months.astype("datetime64[M]"))


def _parse(cells: Cells, order: str) -> Dates:
    """Try each spelling in turn. Fractions of a second and time zones are cut off."""
    clock = pc.replace_substring_regex(cells.texts, r"(:\d\d)(\.\d+)?(Z|[+-]\d\d:?\d\d)?$", r"\1")
    texts = clock.to_numpy(zero_copy_only=False)
    days, read = np.full(len(texts), np.nan), {ISO: 0}
    two_digits = np.zeros(len(texts), dtype=bool)
    for shape, spelling in SPELLINGS:
        if order == "month-first" and spelling[:5] in ("%d/%m", "%d-%m", "%d.%m"):
            spelling = f"%m{spelling[2]}%d{spelling[5:]}"
        shaped = cells.matches(f"^{shape}{ANY_TIME}$")
        for time in TIMES:
            if (left := shaped & np.isnan(days)).any():
                days[left] = _days(texts[left], spelling + time)
                read[spelling + time] = int(np.isfinite(days[left]).sum())
                two_digits[left] = "%y" in spelling
    two_digits &= np.isfinite(days)
    days[two_digits] = _in_their_century(days[two_digits])
    return Dates(days, max(read, key=read.__getitem__))


def _in_their_century(days: np.ndarray) -> np.ndarray:
    """Dates with two-digit years, which strptime takes for 1969 to 2068.

    If one lies after LAST_YEAR, the column reaches further back: 55 is 1955. The centuries then
    part at the longest run of unused years from 2000 on. Of 00 to 06 and 25 to 99, 25 is 1925.
    """
    moments = pd.Series(to_moments(days))
    years = moments.dt.year.to_numpy()
    if not (years > LAST_YEAR).any():
        return days
    used = np.union1d(np.clip(years, 1999, LAST_YEAR + 1), [1999])
    runs = zip(np.diff(used), -np.abs(used[:-1] - TIED_CUT), used[:-1], strict=True)
    last = max(runs)[-1]
    return to_days(moments.mask(years > last, moments - pd.DateOffset(years=100)).to_numpy())


def _days(texts: np.ndarray, date_format: str) -> np.ndarray:
    return to_days(pd.to_datetime(texts, format=date_format, errors="coerce").to_numpy())


def _count(dates: Dates) -> int:
    return int(np.isfinite(dates.days).sum())
