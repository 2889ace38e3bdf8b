"""Errors of all one-, two- and three-way tables: the talk's SRMSE and those that it reviews."""

from collections.abc import Iterable
from itertools import combinations
from math import ceil, comb

import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.fidelity.cells import Cells, Sums
from raysynth.survey.members import first_rows

WAYS = (1, 2, 3)
SAMPLED = 0.25  # of `exact_tables`, are made where there are more than that
LEAST_LEADS = 100
FLAT = 1e-14  # a table whose shares vary less than this has no R squared or correlation
ERRORS = {
    "srmse": Measure("SRMSE"),
    "tvd": Measure("Total variation", percent=True),
    "mae": Measure("MAE"),
    "mare": Measure("MARE"),
    "chi_squared": Measure("Chi-squared"),
    "nrmse": Measure("NRMSE"),
    "r_squared": Measure("R²", 1.0, "higher"),
    "pearson": Measure("Pearson correlation of cells", 1.0, "higher"),
    "hellinger": Measure("Hellinger"),
    "jensen_shannon": Measure("Jensen-Shannon"),
}


def table_errors(cells: Cells, leads: Iterable[tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Each error of each table that crosses one of `leads` with a later variable."""
    parts, counts = zip(*map(cells.sums, leads), strict=True)
    sums, size = Sums(*np.concatenate(parts).T), np.concatenate(counts).astype(np.float64)
    real_spread = _unless_flat(sums.real_squared - 1 / size)
    synthetic_spread = _unless_flat(sums.synthetic_squared - 1 / size)
    covariance = (sums.real_squared + sums.synthetic_squared - sums.squared) / 2 - 1 / size
    span = _unless_flat(sums.largest - np.where(sums.occupied < size, 0, sums.smallest))
    return {
        "srmse": np.sqrt(sums.squared * size),
        "tvd": sums.absolute / 2,
        "mae": sums.absolute / size,
        "mare": sums.relative / sums.occupied,
        "chi_squared": sums.chi_squared,
        "nrmse": np.sqrt(sums.squared / size) / span,
        "r_squared": 1 - sums.squared / real_spread,
        "pearson": covariance / np.sqrt(real_spread * synthetic_spread),
        "hellinger": np.sqrt(sums.roots / 2),
        "jensen_shannon": sums.divergence / 2,
    }


def all_leads(variables: int, ways: int) -> list[tuple[int, ...]]:
    return list(combinations(range(variables - 1), ways - 1)) if ways <= variables else []


def sampled_errors(cells: Cells, leads: int, rng: np.random.Generator) -> dict[str, float]:
    """Mean errors over a sample of the three-way tables, each with the same chance.

    With fewer than three variables, it is the one table of them all.
    """
    return _means(table_errors(cells, _some_leads(len(cells.sizes), leads, rng)))


def _some_leads(variables: int, most: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
    if variables < 3:
        return all_leads(variables, variables)
    every = np.transpose(np.triu_indices(variables - 1, 1))
    return list(map(tuple, every[rng.permutation(len(every))[:most]].tolist()))


def _sample_of_leads(variables: int, case: Case) -> list[tuple[int, ...]]:
    """Empty where all three-way tables are to be made."""
    share, leads = case.settings.exact_tables / comb(variables, 3), comb(variables - 1, 2)
    if share >= 1 or leads <= 2 * LEAST_LEADS:
        return []
    # A stream of its own, so that the yardstick has the same tables.
    return _some_leads(
        variables, max(LEAST_LEADS, ceil(SAMPLED * share * leads)), *case.rng.spawn(1)
    )


def _standard_error(errors: np.ndarray, tables: np.ndarray) -> float:
    """Of the mean over a sample of leads, which gave so many tables each."""
    residuals = np.add.reduceat(np.nan_to_num(errors - np.nanmean(errors)), first_rows(tables))
    return float(np.linalg.norm(residuals) / np.isfinite(errors).sum())


def _unless_flat(spread: np.ndarray) -> np.ndarray:
    return np.where(spread > FLAT, spread, np.nan)


def _means(errors: dict[str, np.ndarray]) -> dict[str, float]:
    return {name: np.nanmean(each) for name, each in errors.items() if not np.isnan(each).all()}


def _compute(case: Case) -> Result:
    cells = Cells(case.real, case.synthetic)
    variables = len(cells.sizes)
    result = Result({}, reason="too few variables, or no table whose cells differ")
    for ways in WAYS[:variables]:
        sampled = _sample_of_leads(variables, case) if ways == 3 else []
        errors = table_errors(cells, sampled or all_leads(variables, ways))
        for name, mean in _means(errors).items():
            result.values[f"{name}_{ways}"] = mean
            if sampled:
                tables = variables - 1 - np.array(sampled)[:, -1]
                result.errors[f"{name}_{ways}"] = _standard_error(errors[name], tables)
        if ways == 2:
            pairs = np.zeros((variables, variables))
            first, second = np.triu_indices(variables, 1)
            pairs[cells.order[first], cells.order[second]] = errors["tvd"]
            result.details["pair_errors"] = np.round(pairs + pairs.T, 5).tolist()
    return result


METRIC = Metric(
    "Tables",
    "distribution",
    "Every table of one, two and three variables is made from both files as weighted shares, "
    "and each error is averaged over the tables. Empty cells count towards a table's size. "
    "Total variation is the share of the population that would have to change cell. "
    "Of a wide survey's three-way tables, a random sample is made.",
    _compute,
    {
        f"{name}_{ways}": Measure(f"{one.title}, {ways}-way", one.ideal, one.better, one.percent)
        for name, one in ERRORS.items()
        for ways in WAYS
    },
    charts_yardstick=True,
)
