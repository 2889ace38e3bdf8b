"""Exact optimal transport, by adding promising arcs to a small problem until none is left."""

import numba
import numpy as np

from raysynth.errors import NotConvergedError
from raysynth.metrics.core.rows import TOTAL_MASS, whole_masses
from raysynth.metrics.solvers.simplex import improve, star

ARCS_PER_SOURCE = 12
ARCS_PER_SINK = 6
TOLERANCE = 1e-11  # of the largest cost; the answer is within this of the optimum
PIVOTS_PER_NODE = 2_000


def transport_cost(supply: np.ndarray, demand: np.ndarray, costs: np.ndarray) -> float:
    """The least mean cost of moving one distribution onto the other."""
    sources, sinks = costs.shape
    toll = float(costs.max()) or 1.0
    if not np.isfinite(toll):
        raise NotConvergedError("a distance is too large to compute with")
    tree = star(whole_masses(supply), whole_masses(demand), toll)
    budget = PIVOTS_PER_NODE * (sources + sinks)
    arcs = np.empty(0, np.int64)
    while budget > 0:
        found = _cheapest_arcs(costs, tree.potential[:sources], tree.potential[sources:-1])
        arcs = np.unique(np.append(arcs, found[found >= 0]))
        tails, heads = np.divmod(arcs, sinks)
        prices = costs[tails, heads].astype(np.float64)
        tails, heads = tails.astype(np.int32), (heads + sources).astype(np.int32)
        pivots = improve(tree, tails, heads, prices, TOLERANCE * toll, budget)
        if not pivots:
            # Every source's best arc was on offer, so the potentials prove the plan optimal.
            return float(tree.flow @ tree.cost / TOTAL_MASS)
        budget -= pivots
        reduced = prices - tree.potential[tails] + tree.potential[heads]
        arcs = arcs[reduced <= np.median(reduced)]
    raise NotConvergedError("the transport solver reached its limit of steps")


@numba.njit(cache=True, nogil=True)
def _cheapest_arcs(costs: np.ndarray, leaving: np.ndarray, entering: np.ndarray) -> np.ndarray:
    """Each node's arcs of least reduced cost, as positions in `costs`, padded with -1."""
    sources, sinks = costs.shape
    source_arcs = np.full((sources, ARCS_PER_SOURCE), -1)
    sink_arcs = np.full((sinks, ARCS_PER_SINK), -1)
    source_costs, sink_costs = np.full(source_arcs.shape, np.inf), np.full(sink_arcs.shape, np.inf)
    sink_bars = np.full(sinks, np.inf)
    for source in range(sources):
        row, bar, potential = costs[source], np.inf, leaving[source]
        for sink in range(sinks):
            reduced = row[sink] - potential + entering[sink]
            if reduced < bar:
                bar = _keep(source_costs, source_arcs, source, reduced, source * sinks + sink)
            if reduced < sink_bars[sink]:
                sink_bars[sink] = _keep(sink_costs, sink_arcs, sink, reduced, source * sinks + sink)
    return np.append(source_arcs, sink_arcs)


@numba.njit(cache=True, nogil=True, inline="always")
def _keep(costs: np.ndarray, arcs: np.ndarray, node: int, cost: float, arc: int) -> float:
    """Insert an arc in a node's sorted list. Returns the cost that the next one must beat."""
    place = costs.shape[1] - 1
    while place and costs[node, place - 1] > cost:
        costs[node, place], arcs[node, place] = costs[node, place - 1], arcs[node, place - 1]
        place -= 1
    costs[node, place], arcs[node, place] = cost, arc
    return costs[node, -1]
