"""What a column of a known kind needs besides: its type, its special codes, its dates' form."""

from bisect import bisect_left
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyarrow.compute as pc

from raysynth.disclosure.policy import MIN_HOUSEHOLDS
from raysynth.errors import InputError
from raysynth.io import dates, dtypes
from raysynth.io.cells import UNTYPED, Cells, parse_codes, spell_numbers
from raysynth.schema import MISSING_TAG, Column, Kind, Precision
from raysynth.survey.inference import hints
from raysynth.survey.inference.profile import MAX_WORDS, Profile
from raysynth.survey.inference.special import find_special, stated_missing

LONGEST_CODE = 1e15  # spreadsheets keep 15 digits
LARGEST = 1e100  # of an amount; sums of weighted squares must not overflow
AMOUNTS: tuple[Kind, ...] = ("numeric", "weight", "further_weight", "replicate_weight")
PLACEHOLDER_YEARS = (1800, 2200)  # dates outside stand for "unknown" or "not yet"
PLACEHOLDER_DATES = ("1899-12-30", "1899-12-31", "1900-01-01")
LIFELONG_DAYS = 10 * 365  # dates that span more may be dates of birth
BEYOND_A_DAY = r"^(-\d+|2[4-9]|[3-9]\d|\d{3,}):"
GRIDS: tuple[Precision, ...] = ("half-year", "quarter", "month", "week", "day", "minute", "second")


def describe(
    profile: Profile, stated: Collection[str], households: np.ndarray | None, order: str | None
) -> Column:
    """The whole column. `stated` names the fields that the user set; `order` is that of dates."""
    column = profile.known
    found: dict[str, Any] = {"dtype": _dtype(profile, households)}
    if column.kind in AMOUNTS:
        _check_numbers(profile)
    if column.kind == "numeric":
        found |= _number_details(profile, "special" in stated, households)
    elif column.kind == "further_weight":
        found["special"] = _weight_codes(profile)
    elif column.kind == "date":
        found |= _date_details(profile, "special" in stated, households, order)
    return column.model_copy(update=found)


def _common(cells: Cells, chosen: np.ndarray, households: np.ndarray | None) -> bool:
    """Whether enough households hold the chosen texts for a stored detail to rest on them."""
    if households is None or cells.counts[chosen].sum() < MIN_HOUSEHOLDS:
        return bool(cells.counts[chosen].sum() >= MIN_HOUSEHOLDS)
    return bool(np.count_nonzero(np.bincount(households[chosen[cells.codes]])) >= MIN_HOUSEHOLDS)


def _dtype(profile: Profile, households: np.ndarray | None) -> str:
    """The type that the source states, or else one that suits all but a few households."""
    cells, column = profile.cells, profile.known

    def common(chosen: np.ndarray) -> bool:
        return _common(cells, chosen, households)

    if cells.dtype == "object[datetime]" and not column.source:
        return cells.dtype if common(cells.matches(":")) else "object[date]"
    if cells.dtype == "object[duration]" and column.source:
        return cells.dtype if common(cells.matches(BEYOND_A_DAY)) else "object[time]"
    if cells.dtype == UNTYPED:
        text = cells.words & ~_tags(cells)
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


def _tags(cells: Cells) -> np.ndarray:
    return cells.matches(f"^{MISSING_TAG.pattern}$")


def _weight_codes(profile: Profile) -> tuple[str, ...]:
    """A weight of 99 is a weight, so only stated and negative codes are looked for."""
    numbers = profile.cells.numbers
    special = stated_missing(profile) | (find_special(profile) & (numbers < 0))
    found = spell_numbers(np.unique(numbers[special])).to_pylist()
    return tuple(dict.fromkeys([*profile.known.special, *found]))


def _check_numbers(profile: Profile) -> None:
    words, kind = profile.cells.words, profile.known.kind
    if words.sum() > 1 and not profile.holds_numbers:
        raise InputError(
            f"column {profile.name!r} is named as {kind}, but much of it is not numbers, "
            f"first in {profile.cells.first_row(words)}"
        )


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


def _number_details(
    profile: Profile, stated: bool, households: np.ndarray | None
) -> dict[str, Any]:
    cells, column = profile.cells, profile.known
    absurd = _absurd(profile)
    special = find_special(profile) | absurd
    if not (special.any() or cells.words.any() or column.value_labels):
        return {}
    common = profile.holders(households) >= MIN_HOUSEHOLDS
    if stated:
        # A schema file lists no rare code, so the rare ones that were found stay special.
        listed = np.isin(cells.numbers, parse_codes(column.special))
        special = (special & ~common) | listed | stated_missing(profile) | absurd
    numbers = spell_numbers(np.unique(cells.numbers[special])).to_pylist()
    words = sorted(cells.texts.filter(cells.words).to_pylist())
    codes = tuple(dict.fromkeys([*column.special, *numbers, *words]))
    shown = {*codes, *spell_numbers(cells.numbers[common & ~cells.words]).to_pylist()}
    shown.update(cells.texts.filter(common).to_pylist())
    labels = {code: text for code, text in column.value_labels.items() if code in shown}
    return {"special": codes, "value_labels": labels}


def _date_details(
    profile: Profile, stated: bool, households: np.ndarray | None, order: str | None
) -> dict[str, Any]:
    cells, column = profile.cells, profile.known
    found = dates.read_dates(profile.name, cells, column.date_format, order)
    unread = cells.filled & np.isnan(found.days)
    words = unread & ~_tags(cells) & (cells.words | (not dtypes.holds_dates(cells.dtype)))
    if words.sum() > max(MAX_WORDS, profile.distinct // 10) or (
        words.any() and np.isnan(found.days).all()
    ):
        raise InputError(
            f"column {profile.name!r} has dates that cannot be read, first in "
            f"{cells.first_row(words)}; give the column a date_format in a schema file"
        )
    earliest, latest = dates.iso_days([f"{year}-01-01" for year in PLACEHOLDER_YEARS])
    special = np.isin(found.days, dates.iso_days(PLACEHOLDER_DATES))
    special |= ((found.days < earliest) | (found.days >= latest)) & (found.days % 1 == 0)
    if stated:
        special &= profile.holders(households) < MIN_HOUSEHOLDS
    special |= np.isin(found.days, dates.iso_days([*column.missing, *column.special]))
    codes = [*column.special, *sorted(dates.spell_days(found.days[special]).to_pylist())]
    codes += sorted(cells.texts.filter(unread).to_pylist())
    details = {"special": tuple(dict.fromkeys(codes)), "date_format": found.format}
    if column.precision:
        return details
    return details | _precision(profile, np.where(special, np.nan, found.days), households)


def _precision(profile: Profile, days: np.ndarray, households: np.ndarray | None) -> dict[str, Any]:
    """The coarsest grid that holds all but a few households' dates; for births, the year."""
    cells, dated = profile.cells, ~np.isnan(days)

    def common(chosen: np.ndarray) -> bool:
        return _common(cells, chosen & dated, households)

    if profile.hints(hints.BIRTH) or _lifelong(days, cells.counts, common):
        return {"precision": "year", "reason": "may be dates of birth, so only the year is kept"}
    on_grids = ((grid, days == dates.coarsen(days, grid)) for grid in GRIDS)
    return {"precision": next((g for g, on in on_grids if common(on) and not common(~on)), "day")}


def _lifelong(days: np.ndarray, counts: np.ndarray, common: Callable[[np.ndarray], bool]) -> bool:
    """Whether the dates fall on any day of the month, and span many years."""
    dated = ~np.isnan(days)
    day_of_month = np.nan_to_num(days - dates.coarsen(days, "month")).astype(int)
    # The last days of months make four days of the month, 28 to 31. Birthdays make more.
    usual = np.argsort(-np.bincount(day_of_month[dated], counts[dated], 31), kind="stable")[:4]
    if not common(~np.isin(day_of_month, usual)):
        return False
    distinct = np.unique(days[dated])
    first = distinct[bisect_left(distinct, True, key=lambda day: common(days <= day))]
    return common(days > first + LIFELONG_DAYS)
