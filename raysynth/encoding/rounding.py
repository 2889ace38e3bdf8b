"""How a column's numbers are rounded, and round numbers that stand in for real ones."""

import math

import numpy as np

from raysynth.disclosure.policy import Policy, roundest_between

MAX_DIGITS = 12  # significant digits kept of numbers that are not rounded at all
GRAINS = np.array([1, 5, 10, 50, 100, 500, 1_000, 5_000, 10_000, 50_000, 100_000])


def count_decimals(values: np.ndarray, holders: np.ndarray, policy: Policy) -> int:
    """The decimals that these distinct values need, leaving aside those of a few holders."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return 0
    most = max(0, MAX_DIGITS - 1 - math.floor(math.log10(np.median(sizes))))
    for decimals in range(most):
        finer = ~np.isclose(np.round(values, decimals), values, rtol=1e-13, atol=0)
        if not policy.censored(holders[finer].sum()) and not (finer & (values != 0)).all():
            return decimals
    return most


def cut_between(low: float, high: float, step: float) -> float:
    """Half a step under the roundest number above `low` and up to `high`: never a value itself."""
    return roundest_between(low + step / 2, high + step / 2) - step / 2


def heaping(units: np.ndarray) -> list[float]:
    """For each of GRAINS[1:], the share of these integers rounded to it or coarser on purpose.

    One in five unrounded numbers ends in 0 or 5 by chance; that part is taken off.
    """
    divisible = (units[:, None] % GRAINS == 0).mean(axis=0)
    chance = GRAINS[:-1] / GRAINS[1:]
    shares = np.minimum.accumulate((divisible[1:] - chance * divisible[:-1]) / (1 - chance))
    return [round(float(share), 2) for share in shares if share >= 0.05]
