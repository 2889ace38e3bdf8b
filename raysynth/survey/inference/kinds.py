"""The kind of each column that the user did not declare."""

import numpy as np

from raysynth.io import dtypes
from raysynth.io.dates import looks_like_dates
from raysynth.io.limits import MAX_CODES
from raysynth.survey.inference import hints
from raysynth.survey.inference.amounts import is_money, judge_numbers
from raysynth.survey.inference.keys import Key, judge_key
from raysynth.survey.inference.profile import Profile, Verdict

MONTHS = 12
MIN_PHRASES = 8  # distinct answers; fewer may be the options of a closed question
MIN_UNREPEATED = 5  # the same, for answers of several words that never repeat


def plain_verdict(profile: Profile) -> Verdict | None:
    """The kind, where the column's own type or spelling decides it."""
    cells = profile.cells
    if not profile.distinct:
        return "categorical", "empty"
    if len(cells.texts) == 1:
        return "categorical", "constant"
    spelled = dtypes.holds_text(cells.dtype) or dtypes.family(cells.dtype) in "iuf"
    birth = profile.hints(hints.BIRTH_DATE)
    if dtypes.holds_dates(cells.dtype) or ((spelled or birth) and looks_like_dates(cells)):
        return "date", "dates"
    if birth and profile.distinct > MONTHS + 3 and not (_years(profile) or is_money(profile)):
        return "drop", "by its name, a date or day of birth that cannot be read as a date"
    return None


def judge(key: Key, households: np.ndarray | None) -> Verdict:
    """The kind of a column that is neither a weight nor the household key."""
    if verdict := judge_key(key, households):
        return verdict
    profile = key.profile
    dtype = profile.cells.dtype
    if dtype.startswith("category") or dtypes.family(dtype) == "b":
        return "categorical", "its type"
    if _free_text(profile):
        return "drop", "free text"
    if profile.holds_numbers:
        return judge_numbers(profile, households)
    return "categorical", "text that repeats"


def _free_text(profile: Profile) -> bool:
    if profile.holds_numbers and not profile.cells.words[profile.answers].all():
        return False
    phrases, variety = profile.answers.sum(), profile.variety
    least = MIN_UNREPEATED if variety == 1 and profile.wordy else MIN_PHRASES
    if phrases < least or len(profile.known.value_labels) > phrases / 2:
        return False
    return (variety > 0.3 or profile.distinct > MAX_CODES) if profile.wordy else variety > 0.7


def _years(profile: Profile) -> bool:
    """Whether it holds ages or years, as "age at last birthday" and "date of birth: year" do."""
    numbers = profile.cells.numbers
    return bool(((numbers > 31) & (numbers < 2_100)).sum() > profile.distinct / 2)
