"""Errors of all one-, two- and three-way tables: SRMSE and the others that Darsel (2025) reviews.

A table crosses a lead (none, one or two variables, which group the rows) with a last variable. One
pass over the rows fills the tables of every last variable. It skips each variable's commonest
answer and the largest group, which follow by subtraction. Integer weights make that exact.
"""

from collections.abc import Iterable
from itertools import combinations
from math import ceil, comb
from typing import NamedTuple

import numba
import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.rows import TOTAL_MASS, CodedRows, whole_masses
from raysynth.survey.members import first_rows

WAYS = (1, 2, 3)
SAMPLED = 0.25  # of `exact_tables`: the size of the sample, where there are more tables than that
LEAST_LEADS = 100  # in a sample, so that its standard error can be estimated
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


class TableSums(NamedTuple):
    """For each table, with real shares p and synthetic shares q."""

    squared: np.ndarray  # (p - q)^2
    absolute: np.ndarray  # |p - q|
    real_squared: np.ndarray
    synthetic_squared: np.ndarray
    roots: np.ndarray  # (sqrt p - sqrt q)^2
    divergence: np.ndarray  # p log2(2p / (p + q)) + q log2(2q / (p + q))
    occupied: np.ndarray  # this and the rest are over cells with p > 0
    relative: np.ndarray  # |p - q| / p
    chi_squared: np.ndarray  # (p - q)^2 / p
    largest: np.ndarray  # p
    smallest: np.ndarray  # p


SUMS = len(TableSums._fields)


class CrossTables:
    """Both files' answers. The variables with the most levels come first, to serve as leads."""

    def __init__(
        self, real: CodedRows, synthetic: CodedRows, variables: list[int] | None = None
    ) -> None:
        chosen = slice(None) if variables is None else variables
        both = np.hstack([real.levels[chosen], synthetic.levels[chosen]])
        ranked = [_by_frequency(levels) for levels in both]
        sizes = np.array([column.max() + 1 for column in ranked], np.int64)
        # By the real file alone, so that a seed picks the same tables for every synthetic one.
        self.order = np.argsort(-real.levels[chosen].max(axis=1), stable=True)
        self.sizes = sizes[self.order]
        self._levels = np.array([ranked[variable] for variable in self.order])
        self._offsets = np.append(0, np.cumsum(self.sizes))
        self._masses = np.append(whole_masses(real.weights), whole_masses(synthetic.weights))
        self._sides = np.repeat([0, 1], [len(real), len(synthetic)])
        uncommon = self._levels.T > 0
        counts = uncommon.sum(axis=1)
        slots = (self._levels.T + self._offsets[:-1].astype(np.int32))[uncommon]
        self._slots = (2 * slots + np.repeat(self._sides, counts)).astype(np.uint32)
        # A slot is a variable, a level and a file. Where each row's slots start, by variable:
        before = np.zeros(uncommon.size + 1, np.uint32)
        np.cumsum(uncommon, dtype=np.uint32, out=before[1:])
        self._ends = before[len(sizes) :: len(sizes)].copy()
        self._starts = before[:-1].reshape(uncommon.shape).T.copy()
        masses = np.repeat(self._masses, counts)
        self._totals = np.bincount(self._slots, masses, 2 * self._offsets[-1]).astype(np.int64)

    def sums(self, leading: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and the number of cells, of these variables' table with each later one."""
        groups, count = np.zeros(len(self._masses), np.int64), 1
        for variable in leading:
            groups = groups * self.sizes[variable] + self._levels[variable]
            count *= self.sizes[variable]
        first = max(leading, default=-1) + 1
        rows = (self._masses, self._sides, self._starts[first], self._ends)
        sums = _cross(groups, count, (*rows, self._slots, self._totals, self._offsets[first:]))
        return sums, count * self.sizes[first:]


def _by_frequency(levels: np.ndarray) -> np.ndarray:
    """Levels renumbered from the commonest, leaving out those that no row has."""
    return np.argsort(np.argsort(-np.bincount(levels), stable=True)).astype(np.int32)[levels]


def table_errors(cells: CrossTables, leads: Iterable[tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Each error of each table that crosses one of `leads` with a later variable."""
    parts, counts = zip(*map(cells.sums, leads), strict=True)
    sums, size = TableSums(*np.concatenate(parts).T), np.concatenate(counts).astype(np.float64)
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


def sampled_errors(cells: CrossTables, leads: int, rng: np.random.Generator) -> dict[str, float]:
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
    most = max(LEAST_LEADS, ceil(SAMPLED * share * leads))
    # A random stream of its own, so that the yardstick has the same tables.
    return _some_leads(variables, most, *case.rng.spawn(1))


def _standard_error(errors: np.ndarray, tables: np.ndarray) -> float:
    """Of the mean error. Leads are the sampled clusters, and `tables` holds their sizes."""
    residuals = np.add.reduceat(np.nan_to_num(errors - np.nanmean(errors)), first_rows(tables))
    return float(np.linalg.norm(residuals) / np.isfinite(errors).sum())


def _unless_flat(spread: np.ndarray) -> np.ndarray:
    return np.where(spread > FLAT, spread, np.nan)


def _means(errors: dict[str, np.ndarray]) -> dict[str, float]:
    return {name: np.nanmean(each) for name, each in errors.items() if not np.isnan(each).all()}


def _compute(case: Case) -> Result:
    cells = CrossTables(case.real, case.synthetic)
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


@numba.njit(cache=True, nogil=True)
def _cross(groups: np.ndarray, count: int, rows: tuple[np.ndarray, ...]) -> np.ndarray:
    masses, sides, starts, ends, slots, totals, offsets = rows
    # Chain each group's rows: `last` holds its last row, and `previous` the one before each row.
    members, last = np.zeros(count, np.int32), np.full(count, -1, np.int32)
    previous = np.empty(len(groups), np.int32)
    for position, group in enumerate(groups):
        previous[position], last[group] = last[group], position
        members[group] += 1
    last[members.argmax()] = -1

    sums = np.zeros((len(offsets) - 1, SUMS))
    sums[:, -1] = np.inf
    table, rest = np.zeros(len(totals), np.int64), totals.copy()
    mass, rest_mass = np.zeros(2, np.int64), np.full(2, TOTAL_MASS)
    for row in last:
        if row < 0:
            continue
        while row >= 0:
            weight = masses[row]
            mass[sides[row]] += weight
            for entry in range(np.uint64(starts[row]), np.uint64(ends[row])):
                table[slots[entry]] += weight
            row = previous[row]
        _add_group(table, mass, offsets, sums)
        for slot in range(np.uint64(2 * offsets[0]), np.uint64(len(table))):
            rest[slot] -= table[slot]
            table[slot] = 0
        for side in range(2):
            rest_mass[side] -= mass[side]
            mass[side] = 0
    _add_group(rest, rest_mass, offsets, sums)
    return sums


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _add_group(table: np.ndarray, mass: np.ndarray, offsets: np.ndarray, sums: np.ndarray) -> None:
    """Add one group's cells to `sums`, whose columns are the fields of `TableSums`."""
    for variable in range(len(sums)):
        real_rest, synthetic_rest = mass[0], mass[1]
        for level in range(offsets[variable + 1] - 1, offsets[variable] - 1, -1):
            real, synthetic = table[2 * level], table[2 * level + 1]
            if level == offsets[variable]:
                real, synthetic = real_rest, synthetic_rest
            if not real | synthetic:
                continue
            real_rest, synthetic_rest = real_rest - real, synthetic_rest - synthetic
            p, q = real / TOTAL_MASS, synthetic / TOTAL_MASS
            gap, roots, divergence = abs(p - q), p + q, p + q
            if real and synthetic:
                roots = gap * gap / (p + q + 2 * np.sqrt(p * q))
                divergence = p * np.log2(2 * p / (p + q)) + q * np.log2(2 * q / (p + q))
            sums[variable, 0] += gap * gap
            sums[variable, 1] += gap
            sums[variable, 2] += p * p
            sums[variable, 3] += q * q
            sums[variable, 4] += roots
            sums[variable, 5] += divergence
            if real:
                sums[variable, 6] += 1
                sums[variable, 7] += gap / p
                sums[variable, 8] += gap / p * gap
                sums[variable, 9] = max(sums[variable, 9], p)
                sums[variable, 10] = min(sums[variable, 10], p)
