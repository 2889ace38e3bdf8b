"""Exact optimal transport. POT solves problems in one dimension, and small ones.

Large ones go to the network simplex method with column generation, which is faster there.
Promising arcs join a small problem until none is left, and its spanning tree is kept between
rounds. Nodes are the sources, the sinks and a root, in that order. A node's entry describes the arc
to its parent. Flows are integers and the tree stays strongly feasible, which prevents cycling.
"""

import sys
from typing import NamedTuple

import numba
import numpy as np

from raysynth.environment import environment
from raysynth.errors import NotConvergedError
from raysynth.metrics.core.rows import TOTAL_MASS, whole_masses
from raysynth.survey.estimators import Distribution

# POT would load torch, which takes seconds.
with environment({} if "torch" in sys.modules else {"POT_BACKEND_DISABLE_PYTORCH": "1"}):
    import ot

SMALL = 200 * 200  # costs; see small_wasserstein in benchmarks/metrics.py
ARCS_PER_SOURCE, ARCS_PER_SINK = 12, 6  # added in a round; more make rounds fewer but slower
TOLERANCE = 1e-11  # of the largest cost; the answer is within this of the optimum
PIVOTS_PER_NODE = 2_000  # beyond these, the score fails
NONE = -1


def wasserstein_2(first: Distribution, second: Distribution) -> float:
    """In one dimension: the root mean square gap between the quantile functions."""
    shares = (np.diff(one.cumulative) for one in (first, second))
    return float(np.sqrt(ot.wasserstein_1d(first.values, second.values, *shares, p=2)))


def transport_cost(supply: np.ndarray, demand: np.ndarray, costs: np.ndarray) -> float:
    """The least mean cost of moving one distribution onto the other."""
    sources, sinks = costs.shape
    toll = float(costs.max()) or 1.0
    if not np.isfinite(toll):
        raise NotConvergedError("a distance is too large to compute with")
    budget = PIVOTS_PER_NODE * (sources + sinks)
    if costs.size <= SMALL:
        cost, log = ot.emd2(supply, demand, costs.astype(np.float64), numItermax=budget, log=True)
        if log["warning"]:
            raise NotConvergedError("the transport solver reached its limit of steps")
        return float(cost)
    tree = star(whole_masses(supply), whole_masses(demand), toll)
    arcs = np.empty(0, np.int64)
    while budget > 0:
        found = _cheapest_arcs(costs, tree.potential[:sources], tree.potential[sources:-1])
        arcs = np.unique(np.append(arcs, found[found >= 0]))
        tails, heads = np.divmod(arcs, sinks)
        prices = costs[tails, heads].astype(np.float64)
        tails, heads = tails.astype(np.int32), (heads + sources).astype(np.int32)
        pivots = improve(tree, (tails, heads, prices), TOLERANCE * toll, budget)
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


class SpanningTree(NamedTuple):
    sources: int
    parent: np.ndarray
    child: np.ndarray  # the first one
    after: np.ndarray  # the next sibling
    before: np.ndarray
    size: np.ndarray  # of the subtree
    flow: np.ndarray
    cost: np.ndarray
    potential: np.ndarray  # on every arc of the tree, cost = tail's potential - head's
    queue: np.ndarray  # scratch


def star(supply: np.ndarray, demand: np.ndarray, toll: float) -> SpanningTree:
    """The big-M start: everything flows through the root, at a toll that any real arc beats."""
    root = len(supply) + len(demand)
    nodes = np.arange(root + 1, dtype=np.int32)
    is_root = nodes == root
    return SpanningTree(
        sources=len(supply),
        parent=np.where(is_root, NONE, root).astype(np.int32),
        child=np.where(is_root, 0, NONE).astype(np.int32),
        after=np.where(nodes < root - 1, nodes + 1, NONE),
        before=nodes - 1,
        size=np.where(is_root, root + 1, 1).astype(np.int32),
        flow=np.concatenate([supply, demand, [0]]),
        cost=np.full(root + 1, toll),
        potential=np.where(nodes < len(supply), toll, -toll) * ~is_root,
        queue=nodes.copy(),
    )


@numba.njit(cache=True, nogil=True)
def improve(tree: SpanningTree, arcs: tuple[np.ndarray, ...], tolerance: float, most: int) -> int:
    """Pivot until none of these arcs lowers the cost, or `most` times. Returns how often."""
    (tails, heads, costs), potential = arcs, tree.potential
    block = max(16, int(np.sqrt(len(costs))))
    pivots = arc = idle = 0
    while idle < len(costs) and pivots < most:
        best, lowest = NONE, -tolerance
        for _ in range(block):
            arc = arc + 1 if arc + 1 < len(costs) else 0
            reduced = costs[arc] - potential[tails[arc]] + potential[heads[arc]]
            if reduced < lowest:
                best, lowest = arc, reduced
        idle += block
        if best != NONE:
            _pivot(tree, tails[best], heads[best], costs[best], lowest)
            pivots, idle = pivots + 1, 0
    return pivots


@numba.njit(cache=True, nogil=True)
def _pivot(tree: SpanningTree, tail: int, head: int, cost: float, reduced: float) -> None:
    parent, size, flow = tree.parent, tree.size, tree.flow
    # Climb from both ends to where they join. Of the arcs that run dry first, the last one met
    # on the way round the cycle from the join leaves the tree.
    left, right = tail, head
    left_dry = right_dry = NONE
    left_room = right_room = 2**62
    while left != right:
        if size[left] < size[right]:
            if left < tree.sources and flow[left] < left_room:
                left_dry, left_room = left, flow[left]
            left = parent[left]
        else:
            if right >= tree.sources and flow[right] <= right_room:
                right_dry, right_room = right, flow[right]
            right = parent[right]
    join, amount = left, min(left_room, right_room)
    dry, inner = (left_dry, tail) if left_room < right_room else (right_dry, head)
    outer = head if inner == tail else tail

    moved = size[dry]
    for start in (inner, outer):
        node, push = start, (-amount if start == tail else amount)
        growth = moved if start == outer else 0
        while node != join:
            flow[node] += push if node < tree.sources else -push
            size[node] += growth
            growth = -moved if node == dry else growth
            node = parent[node]
    _rehang(tree, inner, outer, dry, amount, cost)
    _shift(tree, inner, reduced if inner == tail else -reduced)


@numba.njit(cache=True, nogil=True)
def _rehang(tree: SpanningTree, node: int, above: int, top: int, flow: int, cost: float) -> None:
    """Cut off the subtree of `top`, and hang it under `above` by its member `node`."""
    parent, child, after, before = tree.parent, tree.child, tree.after, tree.before
    moved, below = tree.size[top], 0
    while above != top:
        former = parent[node]
        if before[node] == NONE:
            child[former] = after[node]
        else:
            after[before[node]] = after[node]
        if after[node] != NONE:
            before[after[node]] = before[node]
        if child[above] != NONE:
            before[child[above]] = node
        parent[node], before[node], after[node], child[above] = above, NONE, child[above], node
        tree.flow[node], flow = flow, tree.flow[node]
        tree.cost[node], cost = cost, tree.cost[node]
        tree.size[node], below = moved - below, tree.size[node]
        above, node = node, former


@numba.njit(cache=True, nogil=True)
def _shift(tree: SpanningTree, top: int, change: float) -> None:
    """Raise a subtree's potentials, or lower all the others if those are fewer."""
    queue, child, after, potential = tree.queue, tree.child, tree.after, tree.potential
    queue[0], done, count = top, 0, 1
    if 2 * tree.size[top] > len(queue):
        queue[0], change = len(queue) - 1, -change
    while done < count:
        potential[queue[done]] += change
        node = child[queue[done]]
        done += 1
        while node != NONE:
            queue[count] = node
            count += node != top
            node = after[node]
