"""The kind of each column that the user left open."""

import numpy as np

from raysynth.survey import dtypes
from raysynth.survey.dates import looks_like_dates
from raysynth.survey.inference import hints
from raysynth.survey.inference.amounts import judge_numbers
from raysynth.survey.inference.keys import Key, judge_key
from raysynth.survey.inference.profile import Profile, Verdict
from raysynth.survey.limits import MAX_CODES

MONTHS = 12
MIN_PHRASES = 8


def plain_verdict(profile: Profile) -> Verdict | None:
    """What a column's type or spelling settles, whatever the other columns hold."""
    cells = profile.cells
    if not profile.distinct:
        return "categorical", "empty"
    if len(cells.texts) == 1:
        return "categorical", "constant"
    spelled = dtypes.holds_text(cells.dtype) or dtypes.family(cells.dtype) in "iuf"
    birth = profile.hints(hints.BIRTH_DATE)
    if dtypes.holds_dates(cells.dtype) or ((spelled or birth) and looks_like_dates(cells)):
        return "date", "dates"
    if birth and profile.distinct > MONTHS + 3 and not _years(profile):
        return "drop", "by its name, a date or day of birth that cannot be read as a date"
    return None


def judge(profile: Profile, weights: np.ndarray, households: np.ndarray | None) -> Verdict:
    if verdict := judge_key(Key(profile, weights)):
        return verdict
    dtype = profile.cells.dtype
    if dtype.startswith("category") or dtypes.family(dtype) == "b":
        return "categorical", "its type"
    if profile.holds_numbers:
        return judge_numbers(profile, households)
    if _free_text(profile):
        return "drop", "free text"
    return "categorical", "text that repeats"


def _free_text(profile: Profile) -> bool:
    phrases, variety = profile.answers.sum(), profile.variety
    if phrases < MIN_PHRASES or len(profile.known.value_labels) > phrases / 2:
        return False
    return (variety > 0.3 or profile.distinct > MAX_CODES) if profile.wordy else variety > 0.7


def _years(profile: Profile) -> bool:
    """As in "age at last birthday" and "date of birth: year"."""
    numbers = profile.cells.numbers
    return bool(((numbers > 31) & (numbers < 2_100)).sum() > profile.distinct / 2)
