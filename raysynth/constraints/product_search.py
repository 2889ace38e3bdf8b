"""The search for a number that is a product or ratio of two others: factor x a x b^power.

In logarithms that is a sum. The differences between a few rows are free of the factor, and screen
all pairs at once.
"""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from raysynth.constraints.dependencies import Dependencies
from raysynth.constraints.formula_search import MIN_MATCHES, step_of, telling_rows, tidy
from raysynth.constraints.residuals import is_product
from raysynth.encoding.graph import CONSTANT, Forecast, Formula, Level, multiply, terms_of

SEARCHED_ROWS = 500
SCREENED_ROWS, SCREEN_TOLERANCE = 9, 0.03
POWERS = np.array([1, -1, 2, -2], np.float32)
MOST_TERMS = 80  # the nearest columns; all pairs of all columns would take cubic time
CHECKED = 5  # pairs that pass the screen
SHARE = 0.9  # of the rows with a positive result must follow
LEAST_VALUES = 30  # distinct results; fewer could match by chance


def add_products(
    found: Dependencies,
    numbers: Mapping[str, np.ndarray],
    households: np.ndarray,
    levels: Mapping[str, Level],
    rng: np.random.Generator,
) -> None:
    """The last of three related columns is taken for the result, where it can be."""
    names = list(numbers)
    for place, name in reversed(list(enumerate(names))):
        if name in found.formulas:
            continue
        rows = telling_rows(numbers[name] > 0, households, rng)[:SEARCHED_ROWS]
        nearest = (names[one] for one in np.argsort(np.abs(np.arange(len(names)) - place)))
        usable = found.usable(name, (n for n in nearest if n not in found.forecasts), levels)
        positive = (n for n in usable if (numbers[n][rows] > 0).sum() >= SHARE * len(rows))
        terms = list(islice(positive, MOST_TERMS))
        if forecast := _find(numbers[name][rows], {n: numbers[n][rows] for n in terms}):
            found.forecasts[name] = forecast


def _find(numbers: np.ndarray, others: Mapping[str, np.ndarray]) -> Forecast | None:
    """All arrays hold the rows in which `numbers` is positive, one of each household."""
    if len(numbers) < 2 * MIN_MATCHES or len(np.unique(numbers)) < LEAST_VALUES:
        return None
    if len(others) < 2:
        return None
    # The larger results, as rounding changes them least.
    large = np.argsort(numbers)[len(numbers) // 2 : -len(numbers) // 20]
    rows = large[np.linspace(0, len(large) - 1, SCREENED_ROWS).astype(int)]
    values = np.array([one[rows] for one in (numbers, *others.values())], np.float32)
    steps = np.diff(np.log(np.where(values > 0, values, np.nan)))
    rest = steps[0] - steps[1:]
    misses = np.abs(rest[:, None] - POWERS[:, None, None, None] * steps[1:])
    hits = (misses < SCREEN_TOLERANCE).sum(axis=3) * ~np.eye(len(others), dtype=bool)
    passed = np.flatnonzero(hits > SCREENED_ROWS // 2)
    closest = np.argsort(
        np.fmin(misses.reshape(hits.size, -1)[passed], SCREEN_TOLERANCE).sum(axis=1)
    )
    names, step = list(others), step_of(numbers)
    for power, first, second in zip(
        *np.unravel_index(passed[closest[:CHECKED]], hits.shape), strict=True
    ):
        base = {names[first]: 1.0, names[second]: float(POWERS[power])}
        base[CONSTANT] = tidy(float(np.nanmedian(numbers / multiply(base, others))))
        if _gives(base, others, numbers, step):
            return Forecast("product", base)
    return None


def _gives(
    base: Formula, others: Mapping[str, np.ndarray], numbers: np.ndarray, step: float
) -> bool:
    computed = multiply(base, others)
    shuffled = [multiply(base, {**others, n: np.roll(others[n], 1)}) for n in terms_of(base)]
    # Both terms must matter, or a copy of one column times a near constant would pass.
    chance = max(is_product(one, numbers, step).mean() for one in shuffled)
    # total / price is a whole quantity in real rows, but not in shuffled ones. Computing the
    # quantity would need rounding, which would break the total; so it is a term, not a result.
    off_grid = [np.nanmedian(np.abs(x / step - np.rint(x / step))) for x in (computed, *shuffled)]
    is_term = off_grid[0] < 0.05 < max(off_grid)
    return is_product(computed, numbers, step).mean() >= SHARE > 2 * chance and not is_term
