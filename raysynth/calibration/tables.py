"""The survey's two-way tables and domain means, which `selection` makes a sample meet.

A variable is crossed with those that are most related to it. A cell that fails the disclosure
policy has no target. The others get random noise, so that the weight of a cell that is left out
does not follow from its neighbours and a margin.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.encoding.graph import Role
from raysynth.encoding.table import TrainingTable
from raysynth.generators.associations import COARSE, RANKING_ROWS, most_related, state_classes
from raysynth.preprocess.pipeline import EncodingSettings

PARTNERS = 40  # for each variable; more take longer and gained little on the benchmark surveys
MOST_PAIRS = 12_000  # bounds the time in wide surveys, whose variables get fewer partners
NOISE = 0.3  # standard errors


class Tables(NamedTuple):
    """`targets` and `variances` list the cells of all `pairs`, and then those of all `domains`.

    A target is a share of the population, or a mean. Its variance is that of the sum of weights,
    or of weight x (amount - mean), if weights sum to 1. It is infinite if there is no target.
    """

    classes: np.ndarray  # of all states, within their variable
    pairs: np.ndarray  # rows of two variables' places
    domains: np.ndarray  # rows of the places of an amount, and of the variable that groups it
    targets: np.ndarray
    variances: np.ndarray

    @classmethod
    def of_no_pairs(cls, states: int) -> "Tables":
        no_pairs, no_cells = np.empty((0, 2), np.int32), np.empty(0, np.float32)
        return cls(np.zeros(states, np.int32), no_pairs, no_pairs, no_cells, no_cells)

    @classmethod
    def taken_from(cls, stored: dict[str, np.ndarray], states: int) -> "Tables":
        """Removes its arrays from a model's. An older model has none."""
        empty = cls.of_no_pairs(states).arrays()
        return cls(*(stored.pop(name, array) for name, array in empty.items()))

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"tables.{field}": array for field, array in self._asdict().items()}

    @classmethod
    def of(
        cls, table: TrainingTable, settings: EncodingSettings, rng: np.random.Generator
    ) -> "Tables":
        table, encoders = table.by_household(), table.graph.encoders
        lookups = [state_classes(encoder) for encoder in encoders]
        columns, sizes = list(map(np.take, lookups, table.states)), [x.max() + 1 for x in lookups]
        inputs = table.graph.inputs(settings.predictors)
        pairs = sorted({(a, b) for a, b in _related_pairs(table) if a in inputs.get(b, [a])})
        both_ways = sorted([*pairs, *(pair[::-1] for pair in pairs)])
        domains = [pair for pair in both_ways if len(encoders[pair[0]].bins) > 2]
        real = _RealRows(
            table.weights / table.weights.sum(), table.households, settings.policy, rng
        )
        found = [np.empty((2, 0))]
        for first, second in pairs:
            cells = columns[first] * sizes[second] + columns[second]
            found.append(real.shares(cells, sizes[first] * sizes[second]))
        for amount, by in domains:
            amounts = encoders[amount].means[table.states[amount]]
            found.append(real.means(amounts, columns[by], sizes[by]))
        places = (np.array(one, np.int32).reshape(-1, 2) for one in (pairs, domains))
        return cls(np.concatenate(lookups), *places, *np.hstack(found).astype(np.float32))


def _related_pairs(table: TrainingTable) -> Iterator[tuple[int, int]]:
    """Rows with a variable's commonest answer are left out of its tests, if it has two others.

    That answer is often "not asked", and would rank the questions that are skipped with it first.
    """
    nodes = [node for node in table.graph if node.role == Role.ANSWER]
    coarse = np.array(
        [state_classes(n.encoder, COARSE)[table.states[n.place]] for n in nodes], "i1"
    )
    partners = min(PARTNERS, MOST_PAIRS // len(nodes))
    for node, column in zip(nodes, coarse, strict=True):
        counts = np.bincount(column)
        rows = np.flatnonzero((column != counts.argmax()) | (len(counts) <= 2))
        rows = rows[:: 1 + 2 * len(rows) // RANKING_ROWS]
        for other in most_related(column[rows], coarse.take(rows, axis=1), partners + 1):
            if (place := nodes[other].place) != node.place:
                yield min(place, node.place), max(place, node.place)


class _RealRows(NamedTuple):
    """They lie household by household. Each method gives a row of targets and one of variances."""

    weights: np.ndarray
    households: np.ndarray
    policy: Policy
    rng: np.random.Generator

    def shares(self, cells: np.ndarray, size: int) -> np.ndarray:
        holders, totals, largest, squares = _summarise(cells, self.households, self.weights, size)
        safe = self.policy.passes(holders, totals, largest)
        return self._protected(totals, squares * (1 - totals), 1, safe)

    def means(self, amounts: np.ndarray, cells: np.ndarray, size: int) -> np.ndarray:
        weights, amounts = self.weights * ~np.isnan(amounts), np.nan_to_num(amounts)
        sizes = _summarise(cells, self.households, weights * np.abs(amounts), size)
        totals = np.maximum(np.bincount(cells, weights, size), 1e-300)
        means = np.bincount(cells, weights * amounts, size) / totals
        squares = _summarise(cells, self.households, weights * (amounts - means[cells]), size)[3]
        varies = squares > 1e-8 * sizes[1] ** 2
        return self._protected(means, squares, totals, self.policy.passes(*sizes[:3]) & varies)

    def _protected(
        self, targets: np.ndarray, variances: np.ndarray, totals: np.ndarray | int, safe: np.ndarray
    ) -> np.ndarray:
        """Variances are rounded to powers of 2, as they too are sums over households."""
        variances = 2 ** np.rint(np.log2(np.maximum(variances, 1e-30)))
        noise = NOISE * np.sqrt(variances) / totals * self.rng.normal(size=len(targets))
        return np.where(safe, [targets + noise, variances], np.array([[0], [np.inf]]))


@numba.njit(cache=True, nogil=True)
def _summarise(
    cells: np.ndarray, households: np.ndarray, contributions: np.ndarray, size: int
) -> np.ndarray:
    """By cell, over households that contribute: their number, sum, largest and sum of squares."""
    found, latest, own = np.zeros((4, size)), np.full(size, -1), np.zeros(size)
    for row in range(len(cells)):
        cell, added = cells[row], contributions[row]
        if added != 0:
            if latest[cell] != households[row]:
                latest[cell], own[cell] = households[row], 0
                found[0, cell] += 1
            found[3, cell] += added * (2 * own[cell] + added)
            own[cell] += added
            found[1, cell] += added
            found[2, cell] = max(found[2, cell], own[cell])
    return found
