"""Whether a column's numbers are amounts and counts, or nominal codes.

The errors are not alike: codes taken for numbers can yield a code that does not exist, while
numbers taken for codes only lose their rare values. So doubt means codes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysynth.survey.cells import parse_codes
from raysynth.survey.inference import hints
from raysynth.survey.inference.profile import Profile, Verdict
from raysynth.survey.inference.special import find_special
from raysynth.survey.variable import MIN_HOUSEHOLDS

FEW = 12  # values; so few are best modelled one by one, whatever they mean
SEVERAL = 20
MANY = 128
LONELY = "codes: popular values lie beside gaps or unpopular ones"
LONGEST_RUNS = 6  # rows, on average; longer ones are a file sorted by a code
REACH = 5  # a value's neighbours lie within this many steps


@dataclass(frozen=True)
class _Spread:
    """A column's ordinary values in order, without zero, and how many hold each."""

    values: np.ndarray
    holders: np.ndarray

    def share(self, chosen: np.ndarray) -> float:
        return float(self.holders[chosen].sum() / self.holders.sum())

    @property
    def variety(self) -> float:
        return len(self.values) / float(self.holders.sum())

    @property
    def has_rare(self) -> bool:
        return bool((self.holders < MIN_HOUSEHOLDS).any())

    @property
    def long_tail(self) -> bool:
        """Codes fill a range of fixed width, while amounts thin out far above their bulk."""
        sizes = np.abs(self.values)
        return bool(sizes.max() >= 3 * np.quantile(sizes, 0.6))

    @cached_property
    def round(self) -> np.ndarray:
        """Multiples of 5 below 100, and numbers of two significant digits above."""
        sizes = np.abs(self.values)
        return sizes % np.where(sizes < 100, 5, 10 ** (np.floor(np.log10(sizes)) - 1)) == 0

    @cached_property
    def steps(self) -> np.ndarray:
        """The values in units of the grain to which nearly all are rounded."""
        grains = (1_000, 500, 100, 50, 10, 5)
        grain = next((g for g in grains if self.share(self.values % g == 0) > 0.9), 1)
        return self.values / grain

    @property
    def gapless(self) -> bool:
        """Whether the range that holds the bulk has nearly all of its integers."""
        running = np.cumsum(self.holders) / self.holders.sum()
        first, last = np.searchsorted(running, [0.05, 0.95])
        return bool(last - first >= 0.75 * (self.values[last] - self.values[first]))

    @property
    def lonely(self) -> np.ndarray:
        """Values that are popular for no reason that an amount has: not round, nor at an end."""
        steps, running = self.steps, np.append(0, np.cumsum(self.holders))
        first, last = np.searchsorted(steps, [steps - REACH, steps + REACH + 0.5])
        places = np.minimum(REACH, steps - steps[0]) + np.minimum(REACH, steps[-1] - steps)
        around = (running[last] - running[first] - self.holders) / places
        spike = self.holders - 1 > 2 * around + 2 * np.sqrt(around)
        gap = np.diff(steps) > 1
        beside_gap = (np.append(gap, False) | np.append(False, gap)) & (self.holders >= 8)
        lonely = (spike | beside_gap) & ~self.round
        lonely[[0, -1]] = False
        return lonely

    @property
    def lonely_share(self) -> float:
        """In a long tail of many values, multiples of 10 are judged among themselves: some
        amounts may be rounded and others exact."""
        tens = self.values % 10 == 0
        if not (self.wide and min(tens.sum(), (~tens).sum()) > SEVERAL):
            return self.share(self.lonely)
        parts = (_Spread(self.values[rows], self.holders[rows]) for rows in (tens, ~tens))
        apart = sum(part.holders[part.lonely].sum() for part in parts) / self.holders.sum()
        return min(float(apart), self.share(self.lonely))

    @property
    def wide(self) -> bool:
        return self.long_tail and len(self.values) > MANY

    @property
    def flat(self) -> bool:
        thirds = [part.mean() for part in np.array_split(self.holders, 3)]
        return bool(max(thirds) < 1.25 * min(thirds))


def judge_numbers(profile: Profile, households: np.ndarray | None) -> Verdict:
    numbers = profile.cells.numbers
    ordinary = np.isfinite(numbers) & ~find_special(profile) & (numbers != 0)
    labelled = np.isin(numbers[ordinary], parse_codes(profile.known.value_labels))
    if labelled.sum() > len(labelled) / 2:
        return "categorical", "most of its values have labels"
    values, places = np.unique(numbers[ordinary], return_inverse=True)
    if len(values) < 3 or (len(values) <= FEW and np.isin(values, np.arange(-99, 100)).all()):
        return "categorical", "few values"
    holders = profile.holders(households)
    if households is None:
        # Short runs of one value are probably households, which hold a shared amount once.
        codes = profile.cells.codes
        runs = np.bincount(codes[np.diff(codes, prepend=-1) != 0], minlength=len(holders))
        if holders[ordinary].sum() <= LONGEST_RUNS * runs[ordinary].sum():
            holders = runs
    return _judge(profile, _Spread(values, np.bincount(places, holders[ordinary])))


def _judge(profile: Profile, spread: _Spread) -> Verdict:
    count, fractions = len(spread.values), bool((spread.values % 1).any())
    large = np.abs(spread.values) >= 100
    if count <= SEVERAL and not spread.has_rare:
        return "categorical", "few values"
    if count > 4 and spread.long_tail and spread.share(spread.round & large) > 0.55:
        return "numeric", "round amounts that thin out towards the top"
    if profile.zero_padded and not (spread.variety > 0.5 and spread.long_tail):
        return "categorical", "codes with leading zeros"
    if profile.hints(hints.CODE, in_label=False) and not (
        spread.variety > 0.5 and spread.long_tail
    ):
        return "categorical", "its name suggests codes"
    if spread.variety > 0.7 and (fractions or large.any() or count > FEW):
        return "numeric", "numbers that seldom repeat"
    if count <= FEW:
        return "categorical", "few values"
    if fractions:
        return _judge_decimals(spread)
    return _judge_integers(spread)


def _judge_decimals(spread: _Spread) -> Verdict:
    """Classifications have codes such as 47.11."""
    hundredths = _Spread(np.round(spread.values * 100, 6), spread.holders)
    coded = spread.values.min() >= 1 and not (hundredths.values % 1).any() and not spread.long_tail
    if coded and hundredths.share(hundredths.lonely & (hundredths.values % 25 > 0)) > 0.6:
        return "categorical", LONELY
    return "numeric", "numbers with decimals"


def _judge_integers(spread: _Spread) -> Verdict:
    count = len(spread.values)
    if spread.gapless and spread.share(spread.values % 5 == 0) > 0.33 and count <= MANY:
        return "numeric", "a run of numbers, heaped on multiples of 5"
    if spread.lonely_share > (0.5 if spread.wide else 0.25):
        return "categorical", LONELY
    if count > MANY and spread.variety < 0.2 and spread.flat:
        return "categorical", "codes: many values, about equally frequent"
    return "numeric", "neighbouring numbers are about equally frequent"
