"""Whether a column's numbers are amounts and counts, or nominal codes, by their histogram.

The two errors differ in cost: codes taken for numbers can yield a code that does not exist, while
numbers taken for codes only lose their rare values. So a doubtful column is taken for codes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.survey.inference import hints
from raysynth.survey.inference.profile import Profile, Verdict
from raysynth.survey.inference.special import find_special

FEW = 12  # distinct values; so few are best modelled one by one, whatever they mean
ISOLATED = "codes: popular values lie beside gaps or unpopular ones"
LONGEST_RUNS = 6  # rows with one value, on average; longer runs mean a file sorted by this column
SEVERAL = 20  # distinct values; up to so many stay codes if none is rare, as none is then lost
MANY = 128  # distinct values; more than ages or weekly hours take
REACH = 5  # a value's neighbours lie within this many steps
FREQUENT = 8  # households; a gap beside so many is unlikely to be chance
MIN_GRID_VALUES = 8  # fewer values may be evenly spaced by chance
MIN_PAIRS = 15  # an autocorrelation of fewer is mostly noise
SMOOTH = 0.8  # the least autocorrelation of a smooth histogram; nominal codes give about 0


@dataclass(frozen=True)
class Histogram:
    """Distinct values in ascending order, and how many households hold each."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, profile: Profile, counts: np.ndarray) -> "Histogram":
        """Of a column's ordinary numbers, given a count for each of its texts."""
        ordinary = _ordinary(profile)
        values, places = np.unique(profile.cells.numbers[ordinary], return_inverse=True)
        return cls(values, np.bincount(places, counts[ordinary]))

    def take(self, chosen: np.ndarray | slice) -> "Histogram":
        return Histogram(self.values[chosen], self.counts[chosen])

    def share(self, chosen: np.ndarray) -> float:
        return float(self.counts[chosen].sum() / self.counts.sum())

    @property
    def variety(self) -> float:
        """Distinct values per household: 1 if no value repeats."""
        return len(self.values) / float(self.counts.sum())

    @property
    def has_rare(self) -> bool:
        return not Policy().censored(self.counts).all()

    @property
    def long_tail(self) -> bool:
        """Codes fill a range of fixed width, while amounts thin out far above their bulk."""
        sizes = np.abs(self.values)
        return bool(sizes.max() >= 3 * np.quantile(sizes, 0.6))

    @property
    def wide(self) -> bool:
        return self.long_tail and len(self.values) > MANY

    @property
    def flat(self) -> bool:
        """Whether low, middle and high values are about equally frequent."""
        thirds = [part.mean() for part in np.array_split(self.counts, 3)]
        return bool(max(thirds) < 1.25 * min(thirds))

    @cached_property
    def bulk(self) -> "Histogram":
        """The values from the 5th to the 95th percentile."""
        first, last = np.searchsorted(np.cumsum(self.counts) / self.counts.sum(), [0.05, 0.95])
        return self.take(slice(first, last + 1))

    @property
    def gapless(self) -> bool:
        """Whether at least three in four integers of the bulk's range occur."""
        return bool(len(self.bulk.values) - 1 >= 0.75 * np.ptp(self.bulk.values))

    @cached_property
    def round(self) -> np.ndarray:
        """Which values respondents heap on: fives below 100, and two significant digits above."""
        sizes = np.abs(self.values)
        return sizes % np.where(sizes < 100, 5, 10 ** (np.floor(np.log10(sizes)) - 1)) == 0

    @property
    def heaped_amounts(self) -> bool:
        """Whether most are round numbers of 100 or more with a long tail, as sums of money are."""
        large = np.abs(self.values) >= 100
        return len(self.values) > 4 and self.long_tail and self.share(self.round & large) > 0.55

    @property
    def in_blocks(self) -> bool:
        """Whether runs of frequent integers lie far apart, as with codes 101-112, 201-209, ..."""
        bulk = self.bulk
        gaps = np.diff(bulk.values)
        wide = gaps[(gaps > REACH) & (np.minimum(bulk.counts[:-1], bulk.counts[1:]) >= FREQUENT)]
        return bool(len(wide) >= 3 and np.median(gaps) == 1 and wide.sum() > gaps.sum() / 2)

    @property
    def counted(self) -> bool:
        """Whether it runs 1, 2, 3, ... with falling frequencies into a thin tail, like a count."""
        places = np.arange(len(self.values))
        run = int((self.values == places + 1).sum())
        if not MIN_GRID_VALUES <= run <= len(places) - 2 or self.share(places >= run) > 0.05:
            return False
        return bool(np.ptp(self.counts) and np.corrcoef(places, np.log(self.counts))[0, 1] < -0.6)

    def autocorrelation(self, lag: int) -> float:
        """The correlation of each value's frequency with that of the value `lag` places on.

        It is near 1 for a bell or a steady decline, and for heaps on every `lag`-th value.
        Square roots are taken first, which stabilises the variance of Poisson counts.
        """
        roots = np.sqrt(self.counts)
        before, after = roots[:-lag], roots[lag:]
        if len(before) < MIN_PAIRS or not (np.ptp(before) and np.ptp(after)):
            return 0.0
        return float(np.corrcoef(before, after)[0, 1])

    def spikes(self, steps: np.ndarray) -> np.ndarray:
        """Which values are over twice as frequent as their neighbours, beyond Poisson noise.

        `steps` holds the values in units of their grid. A neighbour that is absent counts as 0.
        """
        running = np.append(0, np.cumsum(self.counts))
        first, last = np.searchsorted(steps, [steps - REACH, steps + REACH + 0.5])
        places = np.minimum(REACH, steps - steps[0]) + np.minimum(REACH, steps[-1] - steps)
        around = (running[last] - running[first] - self.counts) / places
        return self.counts - 1 > 2 * around + 2 * np.sqrt(around)

    @property
    def isolated(self) -> np.ndarray:
        """Which values are spikes, or frequent beside a gap, though not round and not at an end."""
        units = (1_000, 500, 100, 50, 10, 5)
        steps = self.values / next((u for u in units if self.share(self.values % u == 0) > 0.9), 1)
        gap = np.diff(steps) > 1
        beside_gap = (np.append(gap, False) | np.append(False, gap)) & (self.counts >= FREQUENT)
        isolated = (self.spikes(steps) | beside_gap) & ~self.round
        isolated[[0, -1]] = False
        return isolated

    @property
    def isolated_share(self) -> float:
        """The share of households at isolated values.

        A wide column may mix rounded amounts with exact ones, so its multiples of 10 and its
        other values are also judged separately.
        """
        tens = self.values % 10 == 0
        if not (self.wide and min(tens.sum(), (~tens).sum()) > SEVERAL):
            return self.share(self.isolated)
        parts = (self.take(tens), self.take(~tens))
        apart = sum(part.counts[part.isolated].sum() for part in parts) / self.counts.sum()
        return min(float(apart), self.share(self.isolated))

    @property
    def measured_on_grid(self) -> bool:
        """Whether the values are evenly spaced, with frequencies that are smooth or heap regularly.

        Examples: even readings, and whole inches as rounded centimetres (163, 165, 168, 170).
        Up to a fifth of the households may lie off the grid, as with a few odd readings.
        """
        nearby = np.lib.stride_tricks.sliding_window_view(np.pad(self.counts, REACH), 2 * REACH + 1)
        frequent = self.counts >= nearby.max(axis=1) / 5
        mostly = self.share(frequent) >= 0.8
        return self.bulk._regular() or (mostly and self.take(frequent).bulk._regular())

    def _regular(self) -> bool:
        if len(self.values) < MIN_GRID_VALUES:
            return False
        # The values in units of their last decimal.
        scaled = (np.round(self.values * 10**places, 6) for places in range(4))
        digits = next((one for one in scaled if not (one % 1).any()), None)
        if digits is None or (steps := _grid_steps(digits)) is None:
            return False
        filled = Histogram(np.arange(steps[-1] + 1), np.bincount(steps, self.counts))
        if max(filled.autocorrelation(lag) for lag in (2, 5, 10)) > SMOOTH:
            return True
        spacing = np.ptp(digits) / steps[-1]
        if spacing == 1 or (self.flat and len(self.values) > MANY):
            return False  # codes are often numbered 1, 2, 3, or are many and evenly used
        preferred = (digits % 5 == 0) & (spacing < 5)
        return self.share(self.spikes(steps) & ~preferred) < 0.15


def judge_numbers(profile: Profile) -> Verdict:
    cells, ordinary = profile.cells, _ordinary(profile)
    if cells.among(profile.known.value_labels)[ordinary].sum() > ordinary.sum() / 2:
        return "categorical", "most of its values have labels"
    values = np.unique(cells.numbers[ordinary])
    if len(values) < 3 or (len(values) <= FEW and np.isin(values, np.arange(-99, 100)).all()):
        return "categorical", "few values"
    counts = profile.holders
    if profile.households is None:
        # Short runs of one value are probably households with a shared amount: count each once.
        starts = np.diff(cells.codes, prepend=-1) != 0
        runs = np.bincount(cells.codes[starts], minlength=len(counts))
        if counts[ordinary].sum() <= LONGEST_RUNS * runs[ordinary].sum():
            counts = runs
    return _judge(profile, Histogram.of(profile, counts))


def is_money(profile: Profile) -> bool:
    """Whether its numbers heap on round amounts and have a long tail."""
    return profile.holds_numbers and Histogram.of(profile, profile.cells.counts).heaped_amounts


def is_measurement(profile: Profile) -> bool:
    """Whether it is money, or its frequencies form a bell or decline steadily."""
    if not profile.holds_numbers or profile.zero_padded:
        return False
    histogram = Histogram.of(profile, profile.cells.counts)
    return histogram.heaped_amounts or histogram.autocorrelation(1) > SMOOTH


def _ordinary(profile: Profile) -> np.ndarray:
    """Which of the column's texts are numbers other than zero and special codes."""
    numbers = profile.cells.numbers
    return np.isfinite(numbers) & ~find_special(profile) & (numbers != 0)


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


def _grid_steps(digits: np.ndarray) -> np.ndarray | None:
    """Integers k such that digits = round(a + b * k), or None if these are on no such grid.

    At least three in four points of the grid must be occupied.
    """
    gaps = np.diff(digits)
    spacing = gaps[gaps <= 1.5 * np.median(gaps)].mean()
    for widths in (np.ones(len(gaps)), np.maximum(1, np.rint(gaps / spacing))):
        steps = np.append(0, np.cumsum(widths))
        line = np.polynomial.Polynomial.fit(steps, digits, 1)
        if len(gaps) >= 0.75 * steps[-1] and np.abs(digits - line(steps)).max() < 0.65:
            return steps.astype(int)
    return None
