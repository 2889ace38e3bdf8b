"""Structural zeros: pairs of answers that do not go together, where the data is evidence enough.

Cells are judged in regions, so that "no job under 15" also covers a rare job at a rare age. A
region that the disclosure policy calls rare counts as empty, so no one household lifts a rule.

The sampler avoids every structural zero while it can. A *hard* one ("firm" in the manual) is never
crossed: it has several times the evidence, and is no mere limit on how large an amount gets.
"""

from itertools import combinations

import numpy as np
from scipy.special import gammainccinv

from raysynth.constraints.base import Arrays, Constraint, RuleSearch
from raysynth.constraints.conditions import Condition
from raysynth.constraints.empty_regions import GRID, NONE, TableSide, TwoWayTable, grade_regions
from raysynth.constraints.mask import WORD, Mask, own_bits, pack, unpack, words_of
from raysynth.disclosure.policy import count_households
from raysynth.encoding.encoder import Encoder
from raysynth.encoding.graph import Node, Role

HARD = 8  # times the evidence; with 4, the draws that hard zeros cost moved the margins of eph
MARGIN = 1  # bins


class StructuralZeros(Constraint):
    stored = ("exclusions", "firm")  # for each state, the packed states that it closes

    @staticmethod
    def learn(search: RuleSearch) -> Arrays:
        zeros, hard = _find_zeros(search)
        return {"exclusions": pack(zeros), "firm": pack(hard)}

    def restrict(self, mask: Mask, node: Node, states: np.ndarray, first: int, hard: bool) -> None:
        mask.close(self._closed(node, hard), states, first)

    def conflicts(self, answers: Arrays, node: Node, rows: np.ndarray, hard: bool) -> np.ndarray:
        words, starts = (
            self.arrays["firm" if hard else "exclusions"][:, words_of(node)],
            self.graph.starts,
        )
        closing = np.logical_or.reduceat((words & own_bits(node)).any(axis=1), starts[:-1])
        names = {place: self.graph.encoders[place].name for place in np.flatnonzero(closing)}
        given = [starts[p] + answers[name][rows] for p, name in names.items() if name in answers]
        words = words[np.array(given, dtype=int).reshape(len(given), len(rows))]
        offset = node.span.start % WORD
        return unpack(words, offset + node.encoder.size)[..., offset:].sum(axis=0).T

    def describe(self, hard_only: bool) -> list[str]:
        lines, shown = [], [node for node in self.graph if node.role == Role.ANSWER]
        for place, cause in enumerate(shown):
            closed = unpack(self._closed(cause, hard_only), self.graph.starts[-1])
            for effect in shown[place + 1 :]:
                block = closed[:, effect.span]
                alike: dict[bytes, list[int]] = {}
                for state in np.flatnonzero(block.any(axis=1)).tolist():
                    alike.setdefault(block[state].tobytes(), []).append(state)
                for states in alike.values():
                    negated = block[states[0]].mean() < 0.5  # whichever list is shorter
                    named = np.flatnonzero(block[states[0]] == negated)
                    demand = Condition.of_states(effect.encoder, named)
                    condition = Condition.of_states(cause.encoder, np.array(states))
                    lines.append(f"if {condition} then {f'not ({demand})' if negated else demand}")
        return lines

    def _closed(self, node: Node, hard: bool) -> np.ndarray:
        return self.arrays["firm" if hard else "exclusions"][node.span]


def _find_zeros(search: RuleSearch) -> tuple[np.ndarray, np.ndarray]:
    """Flags of all structural zeros and of the hard ones, states by states."""
    table, _, exempt, bands, evidence, policy = search
    graph, starts = table.graph, table.graph.starts
    owner = np.repeat(np.arange(len(table.states)), np.diff(starts))
    rows = np.argsort(table.households, kind="stable")
    households, sides = table.households[rows].astype(np.int32), []
    for node in (node for node in graph if node.name not in exempt):
        encoder, states = node.encoder, table.states[node.place, rows]
        counts, labels = np.bincount(states, minlength=encoder.size), len(encoder.labels)
        # Neighbours in this order are alike: labels by how common they are, and numbers by size.
        order = np.append(
            np.argsort(-counts[:labels], kind="stable"), np.arange(labels, encoder.size)
        )
        holders = count_households(states, households, encoder.size)[order]
        ordered, shares = np.argsort(order).astype(np.int32)[states], counts[order] / len(rows)
        sides.append(
            TableSide(
                ordered,
                shares,
                holders,
                _amounts(encoder),
                *_blocks(encoder),
                node.span.start + order,
            )
        )
    # A cell that should hold E households is empty with the Poisson probability exp(-E). These
    # are the expected counts at which it is rare with the same probability: 16 for E = 8.
    needed = gammainccinv(
        policy.min_households, np.exp(-np.minimum([evidence, HARD * evidence], 700))
    )
    needed = np.maximum(needed, [evidence, HARD * evidence])
    grades = np.zeros((starts[-1], starts[-1]), dtype=np.uint8)
    no_cells, largest = np.empty((0, 0), np.int32), int(np.bincount(households).max())
    blank = TwoWayTable(
        no_cells, no_cells, households.copy(), households, policy.min_households, largest
    )
    for earlier, later in combinations(sides, 2):
        grade_regions(later, earlier, blank, needed, grades)
    zeros, hard = grades > 0, grades > 1

    amounts = np.concatenate([_amounts(encoder) for encoder in graph.encoders])
    # A limit on how large an amount gets is never hard, unless a band of the amount sets it.
    for flags in (hard, hard.T):
        for variable in np.unique(owner[amounts]):
            own = amounts & (owner == variable)
            flags[own] = flags[own].all(axis=0)
    for pair in bands:
        first, second = (graph[name].span for name in pair)
        hard[first, second], hard[second, first] = zeros[first, second], zeros[second, first]
    _loosen(zeros, amounts, owner)
    return zeros | hard, hard


def _amounts(encoder: Encoder) -> np.ndarray:
    """Flags the bins of a finely measured number, zero apart."""
    low, high = encoder.ranges
    fine = len(low) and np.mean(low < high) > 1 / 3
    amounts = ((low < high) | (low > 0)) & bool(fine)
    return np.append(np.zeros(len(encoder.labels), dtype=bool), amounts)


def _loosen(zeros: np.ndarray, amounts: np.ndarray, owner: np.ndarray) -> None:
    """Two correlated amounts thin out rather than stop, so leave a margin around what was seen."""
    states = np.flatnonzero(amounts)
    block, joined = zeros[np.ix_(states, states)], np.diff(owner[states])[:, None] == 0
    for _ in range(2 * MARGIN):
        above, below = block[1:] | ~joined, block[:-1] | ~joined
        block[:-1] &= above
        block[1:] &= below
        block = block.T
    zeros[np.ix_(states, states)] = block


def _blocks(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """A side's `on_grid`, and the runs of its states that are judged together."""
    size, first = encoder.size, len(encoder.labels)
    zero, positive = first + np.searchsorted(np.sign(encoder.ranges.sum(axis=0)), [0, 1])
    places = np.arange(size + 1)
    on_grid = (places > first) & ((places - positive) % GRID == 0)
    on_grid[[0, first, zero, positive, size]] = True
    blocks = {(start, size) for start in range(1, size if encoder.bins else min(size, 8))}
    if encoder.bins:
        blocks |= {(start, end) for start in (first, positive) for end in range(start + 1, size)}
        for width, step in ((2, GRID), (4, GRID), (8, 2 * GRID), (16, 4 * GRID)):
            blocks |= {(start, min(start + width, size)) for start in range(positive, size, step)}

    def beside(start: int, end: int) -> int:
        if end == start + 1 or (on_grid[end] and (on_grid[start] or start < first)):
            return NONE
        return start - 1 if on_grid[end] else end

    blocks |= {(start, start + 1) for start in range(size)}
    return on_grid, np.array([(*block, beside(*block)) for block in sorted(blocks)])
