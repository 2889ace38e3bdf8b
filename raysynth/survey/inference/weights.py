"""Further weights and replicate weights, recognised by being proportional to the main weight.

Proportional means that log(weight) = log(main weight) + a constant + noise. A name is never enough,
and nor is a correlation: where children are oversampled, body weight rises with the main weight.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysynth.survey.inference import hints
from raysynth.survey.inference.profile import Profile, Verdict

SAMPLE_ROWS = 5_000  # enough for a correlation, and quick in a survey of many columns
MIN_REPLICATES = 8  # a shorter numbered series is judged column by column
MIN_ROWS = 20  # to trust a correlation
SEVERAL = 20  # distinct values; a column with fewer may be a region that fixes the weight
MAX_NEGATIVE = 5  # distinct codes such as -9 in a further weight; replicates may have any number
CLASSES = 30  # into which a number is cut, to hold it fixed


@dataclass(frozen=True)
class _Candidate:
    """A column's numbers and the main weight, on the same sample of rows."""

    profile: Profile
    values: np.ndarray
    main: np.ndarray

    @cached_property
    def held(self) -> np.ndarray:
        """Which rows have a value. The weight of a subsample is zero or blank in the others."""
        return self.values > 0

    @cached_property
    def logs(self) -> np.ndarray:
        """Two rows: the logarithms of the values, and those of the main weight."""
        return np.log([self.values[self.held], self.main[self.held]])

    @cached_property
    def correlation(self) -> float:
        """The correlation of the logarithms; 0 unless it is four standard errors from 0, or 0.9."""
        if self.held.sum() < MIN_ROWS or np.ptp(self.logs, axis=1).min() < 1e-9:
            return 0.0
        correlation = float(np.corrcoef(self.logs)[0, 1])
        return correlation if correlation > min(0.9, 4 / np.sqrt(self.held.sum())) else 0.0

    @property
    def noise(self) -> float:
        """The spread of the ratio to the main weight, relative to the main weight's own spread."""
        own, main = self.logs
        return float(np.std(own - main) / np.std(main))

    def gap(self, *totals: float) -> float:
        """The absolute log ratio of its total to the nearest of these."""
        return float(np.abs(np.logaddexp.reduce(self.logs[0]) - np.log(totals)).min())

    @property
    def scale_gap(self) -> float:
        """A weight sums to the population, or to that of its subsample, or has a mean of 1."""
        main, held = self.main, self.held
        return self.gap(main.sum(), main[held].sum(), len(main), held.sum())

    def is_weight(self, others: Iterable[np.ndarray]) -> bool:
        """`others` holds the classes of each column that might explain a correlation away."""
        if self.held.sum() < MIN_ROWS:
            return False
        named, varied = self.profile.hints(hints.WEIGHT), self.profile.distinct > SEVERAL
        if np.ptp(self.logs, axis=1).min() < 1e-9:
            return named and self.gap(self.main.sum()) < 0.01
        if self.correlation < 0.3:
            return False
        if self.noise < 0.1:
            return named or varied or (self.noise < 0.01 and bool((self.values % 1).any()))
        if not (named or (varied and self.correlation > 0.7)):
            return False
        if self.scale_gap < 0.02 and self.noise < 0.5:
            return True
        return self._roughly_proportional(named) and not any(map(self._explained_by, others))

    def _roughly_proportional(self, named: bool) -> bool:
        """Whether it has a weight's scale and a slope near 1, or a slope near 1 throughout."""
        own, main = self.logs
        tolerance = 0.7 if self.noise < 0.5 else 0.15
        if len(np.unique(main)) <= SEVERAL:
            tolerance = 0.05  # a few strata give too few points to judge a slope by
        if self.scale_gap < tolerance:
            # Either weight may be the other times an adjustment, so either slope may be 1.
            return any(0.6 < slope < 1.5 for slope in (_slope(own, main), _slope(main, own)))
        light = main <= np.median(main)
        return named and all(0.7 < _slope(own[half], main[half]) < 1.4 for half in (light, ~light))

    def _explained_by(self, classes: np.ndarray) -> bool:
        """Whether the relation vanishes within classes such as ages: both slopes well under 0.4."""
        classes = classes[self.held]
        sizes = np.maximum(1, np.bincount(classes))
        own, main = (one - (np.bincount(classes, one) / sizes)[classes] for one in self.logs)
        spreads = np.sqrt([own @ own, main @ main])
        if spreads.min() < 1e-6:
            return False
        upper_correlation = own @ main / spreads.prod() + 3 / np.sqrt(len(classes))
        return bool(upper_correlation * spreads.max() / spreads.min() < 0.4)


def find_weights(profiles: Sequence[Profile], weights: np.ndarray) -> dict[str, Verdict]:
    rows = np.arange(len(weights))
    if len(rows) > SAMPLE_ROWS:
        rows = np.random.default_rng(0).choice(rows, SAMPLE_ROWS, replace=False)
    main = weights[rows]
    candidates = {
        one.name: _Candidate(one, np.nan_to_num(one.cells.numbers[one.cells.codes[rows]]), main)
        for one in profiles
        if one.distinct >= 2 and one.holds_numbers
    }

    def answers() -> Iterator[np.ndarray]:
        """The classes of each column that is no weight itself, and so may serve as a control."""
        for one in profiles:
            own = candidates.get(one.name)
            named = one.hints(f"{hints.WEIGHT}|{hints.REPLICATE}")
            if not (own and own.correlation > 0.3 and (named or own.noise < 0.3)):
                yield one.classes(CLASSES)[one.cells.codes[rows]]

    verdicts = _find_replicates(candidates.values(), answers)
    for name, candidate in candidates.items():
        few_negative = (candidate.profile.cells.numbers < 0).sum() <= MAX_NEGATIVE
        if name not in verdicts and few_negative and candidate.is_weight(answers()):
            verdicts[name] = "further_weight", "proportional to the main weight"
    return verdicts


def _find_replicates(
    candidates: Iterable[_Candidate], answers: Callable[[], Iterable[np.ndarray]]
) -> dict[str, Verdict]:
    """Series such as w1, w2, ... whose mean is a weight. The nearest to the main one is kept."""
    series = defaultdict(list)
    for one in candidates:
        series[re.sub(r"\d+", "", one.profile.name)].append(one)
    distances = {}
    for stem, members in series.items():
        if len(members) >= MIN_REPLICATES:
            values = sum(one.values / len(members) for one in members)
            mean = _Candidate(members[0].profile, np.asarray(values), members[0].main)
            if _are_replicates(mean, answers()):
                distances[stem] = float(np.median(np.abs(mean.values / mean.main - 1)))
    verdicts: dict[str, Verdict] = {}
    for stem, distance in distances.items():
        verdict: Verdict = "replicate_weight", "one of a numbered series around the main weight"
        if distance > min(0.25, *distances.values()):
            verdict = "drop", "one of a numbered series of replicates, not of the main weight"
        verdicts |= dict.fromkeys((one.profile.name for one in series[stem]), verdict)
    return verdicts


def _are_replicates(mean: _Candidate, answers: Iterable[np.ndarray]) -> bool:
    """Replicates give the clusters away, so weak evidence suffices where the name agrees."""
    if mean.is_weight(answers):
        return True
    if not (mean.profile.hints(hints.REPLICATE) and mean.held.any()):
        return False
    # Without a main weight that varies there is nothing to test against.
    return bool(mean.correlation > 0.3 or mean.scale_gap < 0.15 or not np.ptp(mean.main))


def _slope(y: np.ndarray, x: np.ndarray) -> float:
    """The least-squares slope; 0 where x does not vary."""
    return float(np.cov(x, y)[0, 1] / np.var(x, ddof=1)) if len(x) and np.ptp(x) > 1e-9 else 0.0
