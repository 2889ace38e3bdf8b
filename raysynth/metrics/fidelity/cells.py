"""Sums over the cells of one-, two- and three-way tables of two files.

A table is a grouping of the rows, crossed with a last variable. One pass over the rows fills the
tables of every last variable at once. It visits only answers other than a variable's commonest,
and skips the largest group; both follow by subtraction, which whole masses make exact.
"""

from typing import NamedTuple

import numba
import numpy as np

from raysynth.metrics.core.rows import TOTAL_MASS, Rows, whole_masses


class Sums(NamedTuple):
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


SUMS = len(Sums._fields)


class Cells:
    """Both files' answers, variables with the most levels first, so that they do the grouping."""

    def __init__(self, real: Rows, synthetic: Rows, variables: list[int] | None = None) -> None:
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
        # Where in `_slots` each row's answers start, from each variable on.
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
        sums = _cross(groups, count, *rows, self._slots, self._totals, self._offsets[first:])
        return sums, count * self.sizes[first:]


def _by_frequency(levels: np.ndarray) -> np.ndarray:
    """Levels renumbered from the commonest, leaving out those that no row has."""
    return np.argsort(np.argsort(-np.bincount(levels), stable=True)).astype(np.int32)[levels]


@numba.njit(cache=True, nogil=True)
def _cross(
    groups: np.ndarray,
    count: int,
    masses: np.ndarray,
    sides: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    slots: np.ndarray,
    totals: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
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
