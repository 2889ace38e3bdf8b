"""What a column of a known kind needs besides: its type, its special codes, its dates' form."""

from collections.abc import Collection
from typing import Any

import numpy as np

from raysynth.errors import InputError
from raysynth.survey import dates
from raysynth.survey.cells import UNTYPED, Cells, parse_codes, spell_numbers
from raysynth.survey.inference import hints
from raysynth.survey.inference.profile import MAX_WORDS, Profile
from raysynth.survey.inference.special import find_special, stated_missing
from raysynth.survey.schema import Column, Kind
from raysynth.survey.variable import MIN_HOUSEHOLDS

LONGEST_CODE = 1e15  # spreadsheets keep 15 digits
AMOUNTS: tuple[Kind, ...] = ("numeric", "weight", "further_weight", "replicate_weight")
PLACEHOLDER_YEARS = (1800, 2200)  # dates outside stand for "unknown" or "not yet"
PLACEHOLDER_DATES = ("1899-12-30", "1899-12-31", "1900-01-01")
LIFELONG_DAYS = 10 * 365


def describe(
    profile: Profile, stated: Collection[str], households: np.ndarray | None, order: str | None
) -> Column:
    """The whole column. `stated` names the fields that the user set; `order` is that of dates."""
    column = profile.known
    found: dict[str, Any] = {"dtype": _dtype(profile)}
    if column.kind in AMOUNTS:
        _check_numbers(profile)
    if column.kind == "numeric":
        found |= _number_details(profile, "special" in stated, households)
    elif column.kind == "further_weight":
        found["special"] = _weight_codes(profile)
    elif column.kind == "date":
        found |= _date_details(profile, "special" in stated, households, order)
    return column.model_copy(update=found)


def _dtype(profile: Profile) -> str:
    cells = profile.cells
    if cells.dtype != UNTYPED:
        return cells.dtype
    if profile.known.kind not in AMOUNTS:
        return _code_dtype(cells)
    # A stray word is never released, so the type must not show that there was one.
    if (cells.counts[cells.words] >= MIN_HOUSEHOLDS).any():
        return "str"
    return "float64" if (cells.numbers % 1 > 0).any() else "Int64"


def _code_dtype(cells: Cells) -> str:
    """Codes are given back as numbers only where that leaves each as it was written."""
    if cells.words.any():
        return "str"
    texts, numbers = cells.texts.filter(cells.filled), cells.numbers[cells.filled]
    if (np.abs(numbers) >= LONGEST_CODE).any() or not spell_numbers(numbers).equals(texts):
        return "str"
    return "Int64" if len(numbers) and not (numbers % 1).any() else "float64"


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


def _number_details(
    profile: Profile, stated: bool, households: np.ndarray | None
) -> dict[str, Any]:
    cells, column = profile.cells, profile.known
    special = find_special(profile)
    if not (special.any() or cells.words.any() or column.value_labels):
        return {}
    common = profile.holders(households) >= MIN_HOUSEHOLDS
    if stated:
        # A schema file shows no rare value, so it cannot have ruled on one.
        listed = np.isin(cells.numbers, parse_codes(column.special))
        special = (special & ~common) | listed | stated_missing(profile)
    numbers = spell_numbers(np.unique(cells.numbers[special])).to_pylist()
    words = sorted(cells.texts.filter(cells.words).to_pylist())
    codes = tuple(dict.fromkeys([*column.special, *numbers, *words]))
    shown = {*codes, *spell_numbers(cells.numbers[common & ~cells.words]).to_pylist()}
    labels = {code: text for code, text in column.value_labels.items() if code in shown}
    return {"special": codes, "value_labels": labels}


def _date_details(
    profile: Profile, stated: bool, households: np.ndarray | None, order: str | None
) -> dict[str, Any]:
    cells, column = profile.cells, profile.known
    found = dates.read_dates(profile.name, cells, column.date_format, order)
    unread = cells.filled & np.isnan(found.days)
    if unread.sum() > max(MAX_WORDS, profile.distinct // 10) or (
        unread.any() and np.isnan(found.days).all()
    ):
        raise InputError(
            f"column {profile.name!r} has dates that cannot be read, first in "
            f"{cells.first_row(unread)}; give the column a date_format in a schema file"
        )
    earliest, latest = dates.iso_days([f"{year}-01-01" for year in PLACEHOLDER_YEARS])
    special = np.isin(found.days, dates.iso_days(PLACEHOLDER_DATES))
    special |= ((found.days < earliest) | (found.days >= latest)) & (found.days % 1 == 0)
    if stated:
        special &= profile.holders(households) < MIN_HOUSEHOLDS
    codes = [*column.special, *sorted(dates.spell_days(found.days[special]).to_pylist())]
    details = {"special": tuple(dict.fromkeys(codes)), "date_format": found.format}
    if column.precision:
        return details
    return details | _precision(profile, found.days[np.isfinite(found.days) & ~special])


def _precision(profile: Profile, days: np.ndarray) -> dict[str, Any]:
    scattered = len(np.unique(days - dates.coarsen(days, "month"))) > 4  # not just months' ends
    if profile.hints(hints.BIRTH) or (scattered and np.ptp(days) > LIFELONG_DAYS):
        return {"precision": "year", "reason": "may be dates of birth, so only the year is kept"}
    if (days == dates.coarsen(days, "month")).all():
        return {"precision": "month"}
    return {"precision": "second" if (days % 1).any() else "day"}
