"""What a column of a known kind needs besides: its type, its special codes, its dates' form."""

from bisect import bisect_left
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow.compute as pc

from raysynth.disclosure.policy import Policy
from raysynth.errors import InputError
from raysynth.io import dates, dtypes
from raysynth.io.cells import UNTYPED, Cells, spell_numbers
from raysynth.schema import Column, Kind, Precision
from raysynth.survey.inference import hints
from raysynth.survey.inference.profile import MAX_WORDS, Profile
from raysynth.survey.inference.special import find_special, stated_missing

LONGEST_CODE = 1e15  # spreadsheets keep 15 digits
LARGEST = 1e100  # of an amount; sums of weighted squares must not overflow
AMOUNTS: tuple[Kind, ...] = ("numeric", "weight", "further_weight", "replicate_weight")
PLACEHOLDER_YEARS = (1800, 2200)  # dates outside stand for "unknown" or "not yet"
PLACEHOLDER_DATES = ("1899-12-30", "1899-12-31", "1900-01-01")  # day 0 or 1 of spreadsheets
LIFELONG_DAYS = 10 * 365  # dates that span more may be dates of birth
BEYOND_A_DAY = r"^(-\d+|2[4-9]|[3-9]\d|\d{3,}):"
GRIDS: tuple[Precision, ...] = (
    "year-start",
    "half-year",
    "quarter",
    "month",
    "week",
    "day",
    "minute",
    "second",
)


def describe(profile: Profile, stated: Collection[str], order: str | None) -> Column:
    """The whole column. `stated` names the fields that the user set; `order` is that of dates."""
    cells, column = profile.cells, profile.known
    found: dict[str, Any] = {"dtype": _dtype(profile)}
    if column.kind in AMOUNTS and cells.words.sum() > 1 and not profile.holds_numbers:
        raise InputError(
            f"column {profile.name!r} is named as {column.kind}, but much of it is not numbers, "
            f"first in {cells.first_row(cells.words)}"
        )
    if column.kind == "numeric":
        found |= _number_details(profile, "special" in stated)
    elif column.kind == "further_weight":
        # A weight of 99 is a weight, so only stated and negative codes are looked for.
        special = stated_missing(profile) | (find_special(profile) & (cells.numbers < 0))
        found["special"] = tuple(dict.fromkeys([*column.special, *_spelled(cells, special)]))
    elif column.kind == "date":
        found |= _date_details(profile, "special" in stated, order)
    return column.model_copy(update=found)


def _spelled(cells: Cells, chosen: np.ndarray) -> list[str]:
    return spell_numbers(np.unique(cells.numbers[chosen])).to_pylist()


def _dtype(profile: Profile) -> str:
    """The type that the source states, or else one that suits all but a few households."""
    cells, column, common = profile.cells, profile.known, profile.is_frequent
    if cells.dtype == "object[datetime]" and not column.source:
        return cells.dtype if common(cells.matches(":")) else "object[date]"
    if cells.dtype == "object[duration]" and column.source:
        return cells.dtype if common(cells.matches(BEYOND_A_DAY)) else "object[time]"
    if cells.dtype == UNTYPED:
        text = cells.words & ~cells.tags
        if column.kind not in AMOUNTS:
            # Codes are given back as numbers only where that leaves each as it was written.
            respelled = pc.not_equal(spell_numbers(cells.numbers), cells.texts)
            changed = np.asarray(respelled) | (np.abs(cells.numbers) >= LONGEST_CODE)
            text |= changed & ~np.isnan(cells.numbers)
        if common(text):
            return "str"
    elif not column.source or dtypes.family(cells.dtype) not in "if":
        return cells.dtype
    return "float64" if common(cells.numbers % 1 > 0) else "Int64"


def _absurd(profile: Profile) -> np.ndarray:
    """A few numbers of absurd size, such as SPSS's missing value -1.8e308. They are codes."""
    sizes = np.nan_to_num(np.abs(profile.cells.numbers))
    if (sizes > LARGEST).sum() > MAX_WORDS or 0 < sizes.max() < 1 / LARGEST:
        raise InputError(
            f"column {profile.name!r} has numbers too large or too small to compute with; "
            "give it in another unit"
        )
    tiny = (sizes > 0) & (sizes < 1 / LARGEST)
    return (sizes > LARGEST) | (tiny & (tiny.sum() <= MAX_WORDS))


def _number_details(profile: Profile, stated: bool) -> dict[str, Any]:
    cells, column = profile.cells, profile.known
    absurd = _absurd(profile)
    special = find_special(profile) | absurd
    if not (special.any() or cells.words.any() or column.value_labels):
        return {}
    common = Policy().censored(profile.holders) > 0
    if stated:
        # A schema file lists no rare code, so the rare ones that were found stay special.
        special = (
            (special & ~common) | cells.among(column.special) | stated_missing(profile) | absurd
        )
    words = sorted(cells.texts.filter(cells.words).to_pylist())
    codes = tuple(dict.fromkeys([*column.special, *_spelled(cells, special), *words]))
    shown = {*codes, *_spelled(cells, common & ~cells.words)}
    shown.update(cells.texts.filter(common).to_pylist())
    labels = {code: text for code, text in column.value_labels.items() if code in shown}
    return {"special": codes, "value_labels": labels}


def _date_details(profile: Profile, stated: bool, order: str | None) -> dict[str, Any]:
    cells, column = profile.cells, profile.known
    found = dates.read_dates(profile.name, cells, column.date_format, order)
    unread = cells.filled & np.isnan(found.days)
    words = unread & ~cells.tags & (cells.words | (not dtypes.holds_dates(cells.dtype)))
    if words.sum() > (0 if np.isnan(found.days).all() else max(MAX_WORDS, profile.distinct // 10)):
        raise InputError(
            f"column {profile.name!r} has dates that cannot be read, first in "
            f"{cells.first_row(words)}; give the column a date_format in a schema file"
        )
    earliest, latest = dates.iso_days([f"{year}-01-01" for year in PLACEHOLDER_YEARS])
    special = np.isin(found.days, dates.iso_days(PLACEHOLDER_DATES))
    special |= ((found.days < earliest) | (found.days >= latest)) & (found.days % 1 == 0)
    if stated:
        special &= Policy().censored(profile.holders) == 0
    special |= np.isin(found.days, dates.iso_days([*column.missing, *column.special]))
    codes = [*column.special, *sorted(dates.spell_days(found.days[special]).to_pylist())]
    codes += sorted(cells.texts.filter(unread).to_pylist())
    details = {"special": tuple(dict.fromkeys(codes)), "date_format": found.format}
    if column.precision:
        return details
    return details | _precision(profile, np.where(special, np.nan, found.days))


def _precision(profile: Profile, days: np.ndarray) -> dict[str, Any]:
    """The coarsest grid that holds all but a few households' dates; for births, the year."""
    if profile.hints(hints.BIRTH) or _lifelong(profile, days):
        return {"precision": "year", "reason": "may be dates of birth, so only the year is kept"}
    for grid in GRIDS:
        on = days == dates.coarsen(days, grid)
        if profile.is_frequent(on) and not profile.is_frequent(~on & ~np.isnan(days)):
            return {"precision": grid}
    return {"precision": "day"}


def _lifelong(profile: Profile, days: np.ndarray) -> bool:
    """Whether the dates fall on any day of the month, and span many years."""
    dated, counts, common = ~np.isnan(days), profile.cells.counts, profile.is_frequent
    day_of_month = np.nan_to_num(days - dates.coarsen(days, "month")).astype(int)
    # The last days of months make four days of the month, 28 to 31. Birthdays make more.
    usual = np.argsort(-np.bincount(day_of_month[dated], counts[dated], 31), kind="stable")[:4]
    if not common(dated & ~np.isin(day_of_month, usual)):
        return False
    distinct = np.unique(days[dated])
    first = distinct[bisect_left(distinct, True, key=lambda day: common(days <= day))]
    return common(days > first + LIFELONG_DAYS)
