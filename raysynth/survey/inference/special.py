"""Codes such as -9 and 9999 among numbers."""

import numpy as np

from raysynth.survey.inference.profile import Profile

# One digit repeated, or nines with another last digit: 77, 888, 9998.
HIGH_CODE = r"^(77+|88+|9+[6-9])(\.0*|\.9+)?$"
LOW_CODE = r"^-([1-9]|11+|22+|33+|44+|55+|66+|77+|88+|9+\d)(\.0*|\.9+)?$"
NEIGHBOURS = 5  # the nearest values, with whose frequencies a candidate's is compared


def find_special(profile: Profile) -> np.ndarray:
    """Which of the column's texts are special codes, such as -9 for no answer."""
    stated = stated_missing(profile)
    free = np.isfinite(profile.cells.numbers) & ~stated
    return stated | _negative(profile, free) | _outlying(profile, free)


def stated_missing(profile: Profile) -> np.ndarray:
    return profile.cells.among(profile.known.missing, profile.known.missing_range)


def _negative(profile: Profile, free: np.ndarray) -> np.ndarray:
    """All negative numbers, where each looks like a code and they are not part of a scale."""
    numbers = profile.cells.numbers
    negative, positive = free & (numbers < 0), numbers[free & (numbers > 0)]
    if not (negative.any() and len(positive) and profile.cells.matches(LOW_CODE)[negative].all()):
        return np.zeros_like(free)
    scale = np.isin([0, -1, -2, -3], numbers).all() and np.median(positive) < 50  # as -5 to 5
    return negative & ~scale


def _outlying(profile: Profile, free: np.ndarray) -> np.ndarray:
    """Numbers such as 99 that lie far beyond the rest, or are far more frequent than neighbours."""
    numbers, counts = profile.cells.numbers, profile.cells.counts
    shaped = free & profile.cells.matches(f"{HIGH_CODE}|{LOW_CODE}") & (np.abs(numbers) > 10)
    rest = np.flatnonzero(free & ~shaped & (numbers != 0))
    outlying = np.zeros_like(free)
    for place in np.flatnonzero(shaped) if len(rest) else ():
        number, size = numbers[place], abs(numbers[place])
        farthest = (np.sign(number) * numbers[rest]).max()
        nearest = rest[np.argsort(np.abs(numbers[rest] - number))[:NEIGHBOURS]]
        spike = counts[place] >= max(5, 3 * np.median(counts[nearest]))
        outlying[place] = size >= 1.5 * farthest or (spike and size > min(farthest, 9_000))
    return outlying
