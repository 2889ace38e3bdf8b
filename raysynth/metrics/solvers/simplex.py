"""The network simplex method for transport, on a spanning tree that outlives its list of arcs.

Nodes are the sources, the sinks and a root, in that order. Each node's entry describes the arc
between it and its parent, which leaves a source and enters a sink. Flows are integers and the
tree stays strongly feasible, so ties cannot make the method cycle.
"""

from typing import NamedTuple

import numba
import numpy as np

NONE = -1


class Tree(NamedTuple):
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


def star(supply: np.ndarray, demand: np.ndarray, toll: float) -> Tree:
    """The first tree: everything flows through the root, at a toll that any real arc beats."""
    root = len(supply) + len(demand)
    nodes = np.arange(root + 1, dtype=np.int32)
    is_root = nodes == root
    return Tree(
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
def improve(
    tree: Tree, tails: np.ndarray, heads: np.ndarray, costs: np.ndarray, tolerance: float, most: int
) -> int:
    """Pivot until none of these arcs lowers the cost, or `most` times. Returns how often."""
    potential = tree.potential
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
def _pivot(tree: Tree, tail: int, head: int, cost: float, reduced: float) -> None:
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
    dry, inner, outer = (
        (left_dry, tail, head) if left_room < right_room else (right_dry, head, tail)
    )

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
def _rehang(tree: Tree, node: int, above: int, top: int, flow: int, cost: float) -> None:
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
def _shift(tree: Tree, top: int, change: float) -> None:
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
