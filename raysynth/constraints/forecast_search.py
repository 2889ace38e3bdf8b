"""The search for numbers that follow an earlier variable more closely than a generator could.

The test blurs a number, by swapping values between rows of nearby ranks. If that widens its
residuals much, or breaks an order that real rows keep, it is drawn as a residual (`residuals`).
"""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from raysynth.constraints.formula_search import step_of, telling_rows
from raysynth.disclosure.policy import Policy
from raysynth.disclosure.rare_values import ValueCounts
from raysynth.disclosure.top_coding import top_and_bottom_code
from raysynth.encoding.binning import MAX_EXACT_VALUES
from raysynth.encoding.graph import Forecast, ForecastKind
from raysynth.encoding.rounding import count_decimals
from raysynth.survey.variable import Variable, ranks_of

LEAST_ROWS = 200
BLUR = 0.035  # standard deviation, in ranks from 0 to 1; about a generator's own imprecision
CANDIDATES = 3  # the most correlated earlier numbers
LEAST_CORRELATION = 0.8  # of ranks
WIDENING = 1.6  # by blurring; at 1.3, residuals made recs worse
BROKEN_SHARE = 0.02  # of the rows break an order after blurring, for it to be a tight one
RATIO_GAIN = 0.05  # in log likelihood per row, for a ratio to be preferred to a gap
LEAST_COVERED = 0.9  # of the rows must lie in categories that are large enough for a range
FAMILIAR = 0.9  # of the real rate at which values recur must be kept


def find_forecast(
    numbers: np.ndarray,
    earlier: Mapping[str, Variable],
    weights: np.ndarray,
    households: np.ndarray,
    policy: Policy,
    rng: np.random.Generator,
) -> Forecast | None:
    """`numbers` is NaN where a formula or a label stands in its place."""
    held = np.flatnonzero(np.nan_to_num(numbers))
    rows = telling_rows(np.nan_to_num(numbers), households, rng)
    sample = numbers[rows]
    if len(rows) < LEAST_ROWS or len(np.unique(sample)) <= MAX_EXACT_VALUES:
        return None
    ranks = ranks_of(sample) / len(sample)
    others = {n: one.numbers[rows] for n, one in earlier.items() if one.numbers is not None}
    closeness = {name: _correlation(ranks, other) for name, other in others.items()}
    for name in sorted(others, key=closeness.__getitem__, reverse=True)[:CANDIDATES]:
        if closeness[name] >= LEAST_CORRELATION:
            both = np.nan_to_num(others[name]) != 0
            if kind := _gap_or_ratio(sample[both], others[name][both], policy, rng):
                return Forecast(kind, {name: 1.0})
    for name, one in earlier.items():
        if one.numbers is None and _is_narrow(sample, ranks, one.codes[rows], rng):
            real = numbers[held], weights[held], households[held]
            ranges = _ranges(one.take(held), *real, policy)
            if (one.codes_in(tuple(ranges), -1)[rows] >= 0).mean() >= LEAST_COVERED:
                return Forecast("range", {name: 1.0}, ranges)
    return None


def _keeps_values(real: np.ndarray, rebuilt: np.ndarray) -> bool:
    """Whether numbers rebuilt from other rows' residuals are real values as often as these recur.

    Round amounts, or clock times such as 1759, would lose their pattern.
    """
    step = step_of(real)
    real, rebuilt = np.rint(real / step), np.rint(rebuilt / step)
    recurring = pd.Series(real).duplicated(keep=False).mean()
    return recurring < 0.5 or np.isin(rebuilt, real).mean() >= FAMILIAR * recurring


def _correlation(ranks: np.ndarray, other: np.ndarray) -> float:
    """Spearman's, where the other has a number but 0; it must have one in a third of the rows."""
    both = np.flatnonzero(np.nan_to_num(other))
    if len(both) < max(LEAST_ROWS, len(ranks) / 3) or not np.ptp(other[both]) * np.ptp(ranks[both]):
        return 0.0
    return float(np.corrcoef(ranks[both], np.argsort(np.argsort(other[both])))[0, 1])


def _blurred(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    blurred = np.empty(len(values))
    blurred[np.argsort(ranks_of(values) / len(values) + rng.normal(0, BLUR, len(values)))] = (
        np.sort(values)
    )
    return blurred


def _spread(residuals: np.ndarray) -> float:
    """The mean distance from the median. The farthest 5% count less, so no household decides."""
    distances = np.abs(residuals - np.median(residuals))
    return float(np.minimum(distances, np.quantile(distances, 0.95)).mean()) + 1e-12


def _gap_or_ratio(
    ours: np.ndarray, theirs: np.ndarray, policy: Policy, rng: np.random.Generator
) -> ForecastKind | None:
    forms: dict[ForecastKind, Callable[[np.ndarray], np.ndarray]] = {"gap": lambda x: x - theirs}
    losses = {"gap": np.log(_spread(ours - theirs))}
    if (ours * theirs > 0).all():
        forms["ratio"] = lambda x: np.log(np.abs(x / theirs))
        jacobian = np.log(np.abs(ours)).mean()
        losses["ratio"] = np.log(_spread(forms["ratio"](ours))) + jacobian + RATIO_GAIN
    kind, blurred = min(forms, key=losses.__getitem__), _blurred(ours, rng)
    tight = any(
        not policy.censored(int(breaks(ours, theirs).sum()))
        and breaks(blurred, theirs).sum() >= max(BROKEN_SHARE * len(ours), LEAST_ROWS / 10)
        for breaks in (np.less, np.greater)
    )
    widened = _spread(forms[kind](blurred)) >= WIDENING * _spread(forms[kind](ours))
    other = np.roll(np.arange(len(ours)), 1)
    rebuilt = theirs + (ours - theirs)[other] if kind == "gap" else theirs * (ours / theirs)[other]
    return kind if (tight or widened) and _keeps_values(ours, rebuilt) else None


def _is_narrow(
    values: np.ndarray, ranks: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> bool:
    """Whether blurring takes the numbers far out of their categories' own ranges."""
    counts = np.maximum(np.bincount(codes), 1)
    explained = (np.bincount(codes, ranks - ranks.mean()) ** 2 / counts).sum() / len(ranks)
    if explained < LEAST_CORRELATION * ranks.var() or len(counts) > len(ranks) / 10:
        return False
    centres = pd.Series(values).groupby(codes).transform("median").to_numpy()
    extents = pd.Series(np.abs(values - centres)).groupby(codes).transform("mean").to_numpy()
    if (varies := extents > 0).mean() <= 0.5:
        return False
    residuals, blurred = (
        (x - centres)[varies] / extents[varies] for x in (values, _blurred(values, rng))
    )
    rebuilt = centres[varies] + extents[varies] * np.roll(residuals, 1)
    widened = np.minimum(np.abs(blurred), 20).mean() >= WIDENING
    return bool(widened) and _keeps_values(values[varies], rebuilt)


def _ranges(
    by: Variable, numbers: np.ndarray, weights: np.ndarray, households: np.ndarray, policy: Policy
) -> dict[str, tuple[float, float]]:
    """Each category's bottom and top code, if it has enough households to have both."""
    whole, ranges = ValueCounts.of(numbers, weights, households, policy), {}
    decimals = count_decimals(whole.values, whole.holders, policy)
    for code, rows in pd.Series(by.codes).groupby(by.codes).indices.items():
        if len(np.unique(households[rows])) >= 4 * policy.min_households:
            real = numbers[rows], weights[rows], households[rows]
            own = ValueCounts.of(*real, policy)
            coded = top_and_bottom_code(*real, own.values[own.frequent], decimals, policy)
            ranges[by.labels[code]] = float(coded.min()), float(coded.max())
    return ranges
