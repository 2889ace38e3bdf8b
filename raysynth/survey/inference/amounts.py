"""Whether a column's numbers are amounts and counts, or nominal codes.

The two errors differ in cost: codes taken for numbers can yield a code that does not exist, while
numbers taken for codes only lose their rare values. So a doubtful column is taken for codes.
"""

import numpy as np

from raysynth.io.cells import parse_codes
from raysynth.survey.inference import hints
from raysynth.survey.inference.histogram import MANY, SEVERAL, SMOOTH, Histogram
from raysynth.survey.inference.profile import Profile, Verdict
from raysynth.survey.inference.special import find_special

FEW = 12  # distinct values; so few are best modelled one by one, whatever they mean
ISOLATED = "codes: popular values lie beside gaps or unpopular ones"
LONGEST_RUNS = 6  # rows with one value, on average; longer runs mean a file sorted by this column


def judge_numbers(profile: Profile, households: np.ndarray | None) -> Verdict:
    ordinary = _ordinary(profile)
    numbers = profile.cells.numbers[ordinary]
    labelled = np.isin(numbers, parse_codes(profile.known.value_labels))
    if labelled.sum() > len(labelled) / 2:
        return "categorical", "most of its values have labels"
    values = np.unique(numbers)
    if len(values) < 3 or (len(values) <= FEW and np.isin(values, np.arange(-99, 100)).all()):
        return "categorical", "few values"
    counts = profile.holders(households)
    if households is None:
        # Short runs of one value are probably households with a shared amount: count each once.
        codes = profile.cells.codes
        runs = np.bincount(codes[np.diff(codes, prepend=-1) != 0], minlength=len(counts))
        if counts[ordinary].sum() <= LONGEST_RUNS * runs[ordinary].sum():
            counts = runs
    return _judge(profile, _histogram(numbers, counts[ordinary]))


def is_money(profile: Profile) -> bool:
    """Whether its numbers heap on round amounts and have a long tail."""
    return profile.holds_numbers and _of_rows(profile).heaped_amounts


def is_measurement(profile: Profile) -> bool:
    """Whether it is money, or its frequencies form a bell or decline steadily."""
    if not profile.holds_numbers or profile.zero_padded:
        return False
    histogram = _of_rows(profile)
    return histogram.heaped_amounts or histogram.autocorrelation(1) > SMOOTH


def _ordinary(profile: Profile) -> np.ndarray:
    """Which of the column's texts are numbers other than zero and special codes."""
    numbers = profile.cells.numbers
    ordinary: np.ndarray = np.isfinite(numbers) & ~find_special(profile) & (numbers != 0)
    return ordinary


def _of_rows(profile: Profile) -> Histogram:
    ordinary = _ordinary(profile)
    return _histogram(profile.cells.numbers[ordinary], profile.cells.counts[ordinary])


def _histogram(numbers: np.ndarray, counts: np.ndarray) -> Histogram:
    values, places = np.unique(numbers, return_inverse=True)
    return Histogram(values, np.bincount(places, counts))


def _judge(profile: Profile, histogram: Histogram) -> Verdict:
    values = histogram.values
    count, fractions = len(values), bool((values % 1).any())
    if count <= SEVERAL and not histogram.has_rare:
        return "categorical", "few values"
    if histogram.heaped_amounts:
        return "numeric", "round amounts that thin out towards the top"
    if not (histogram.variety > 0.5 and histogram.long_tail):
        if profile.zero_padded:
            return "categorical", "codes with leading zeros"
        if profile.hints(hints.CODE, in_label=False) and not fractions:
            return "categorical", "its name suggests codes"
    if histogram.variety > 0.7 and (fractions or np.abs(values).max() >= 100 or count > FEW):
        return "numeric", "numbers that seldom repeat"
    if count <= FEW:
        return "categorical", "few values"
    verdict = (_judge_decimals if fractions else _judge_integers)(profile, histogram)
    if verdict[1] == ISOLATED and histogram.measured_on_grid:
        return "numeric", "evenly spaced numbers, with regular frequencies"
    return verdict


def _judge_decimals(profile: Profile, histogram: Histogram) -> Verdict:
    """Classifications have codes such as 47.11, with at most two decimals."""
    hundredths = Histogram(np.round(histogram.values * 100, 6), histogram.counts)
    if not (hundredths.values % 1).any():
        if profile.hints(hints.CODE, in_label=False) and histogram.autocorrelation(1) <= SMOOTH:
            return "categorical", "its name suggests codes"
        if histogram.values.min() >= 1 and not histogram.long_tail:
            not_quarters = hundredths.values % 25 > 0
            if hundredths.share(hundredths.isolated & not_quarters) > 0.6:
                return "categorical", ISOLATED
    return "numeric", "numbers with decimals"


def _judge_integers(profile: Profile, histogram: Histogram) -> Verdict:
    count = len(histogram.values)
    if histogram.gapless and histogram.share(histogram.values % 5 == 0) > 0.33 and count <= MANY:
        return "numeric", "a run of numbers, heaped on multiples of 5"
    if histogram.counted:
        return "numeric", "a count: 1, 2, 3 and so on, thinning out towards the top"
    if histogram.in_blocks:
        return "categorical", "codes: runs of numbers with wide gaps between them"
    if histogram.isolated_share > (0.5 if histogram.wide else 0.25):
        return "categorical", ISOLATED
    repeated = histogram.variety < 0.2 or profile.hints(hints.AREA)
    if count > MANY and repeated and histogram.flat:
        return "categorical", "codes: many values, about equally frequent"
    return "numeric", "neighbouring numbers are about equally frequent"
