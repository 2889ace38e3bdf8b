"""All constraints of a model, asked as one."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, Self

import numpy as np

from raysynth.constraints import CONSTRAINTS
from raysynth.constraints.base import Arrays, Constraint, PartialRows, Rule, RuleSearch
from raysynth.constraints.mask import Mask
from raysynth.encoding.graph import Level, Node, Role, VariableGraph


def constraint_classes() -> list[type[Constraint]]:
    paths = (path.rpartition(".") for path in CONSTRAINTS)
    return [getattr(import_module(f"{__package__}.{module}"), name) for module, _, name in paths]


class ConstraintSet:
    def __init__(self, graph: VariableGraph, arrays: Arrays, written: Sequence[str]) -> None:
        self.graph, self.arrays, self.written = graph, arrays, written
        self.members = [kind(graph, arrays, written) for kind in constraint_classes()]
        self.rules = [rule for member in self.members for rule in member.rules]

    def __reduce__(self) -> tuple[Any, ...]:
        """Parsed rules hold functions, which cannot be pickled."""
        return ConstraintSet, (self.graph, self.arrays, self.written)

    @classmethod
    def learn(cls, search: RuleSearch, written: Sequence[str]) -> Self:
        arrays: Arrays = {}
        for kind in constraint_classes():
            arrays |= kind.learn(search)
        return cls(search.table.graph, arrays, written)

    def restrict(
        self, mask: Mask, node: Node, states: np.ndarray, first: int = 0, hard: bool = False
    ) -> None:
        for member in self.members:
            member.restrict(mask, node, states, first, hard)

    def conflicts(self, answers: Arrays, node: Node, rows: np.ndarray, hard: bool) -> np.ndarray:
        return np.sum([one.conflicts(answers, node, rows, hard) for one in self.members], axis=0)

    def hard_open(self, answers: Arrays, node: Node, rows: np.ndarray) -> np.ndarray:
        """Flags what no hard constraint closes, given other variables' states: states by rows."""
        return self.conflicts(answers, node, rows, hard=True) == 0

    def bounds(self, numbers: Arrays, node: Node) -> list[tuple[bool, np.ndarray]]:
        return [limit for member in self.members for limit in member.bounds(numbers, node)]

    def compute(self, rows: PartialRows, node: Node) -> np.ndarray:
        numbers = np.full(len(rows), np.nan)
        for member in self.members:
            member.compute(rows, node, numbers)
        return numbers

    def settle(
        self, rows: PartialRows, node: Node, wanted: np.ndarray, fixed: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        return np.any([one.settle(rows, node, wanted, fixed) for one in self.members], axis=0)

    def rules_ending_at(self, node: Node) -> list[Rule]:
        """The rules of which this is the last column to be drawn."""
        graph = self.graph
        return [r for r in self.rules if max(graph[n].place for n in r.columns) == node.place]

    def broken_by_settling(self, rows: PartialRows) -> np.ndarray:
        """Flags the rows in which a number that `settle` moved now breaks a constraint."""
        broken = np.zeros(len(rows), dtype=bool)
        for rule in self.rules:
            if rows.states.keys() >= set(rule.columns):
                broken |= rows.breaking(rule)
        for name in rows.states.keys() & {name for node in self.graph for name in node.parents}:
            node, numbers = self.graph[name], rows.numbers[name]
            if node.encoder.bins:
                states = node.encoder.state_of(numbers)
                moved = np.flatnonzero((states != rows.states[name]) & ~np.isnan(numbers))
                is_open = self.hard_open(rows.states, node, moved)
                broken[moved] |= ~is_open[states[moved], np.arange(len(moved))]
        return broken

    def free_choices(
        self, states: np.ndarray, heads: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each variable, the real rows in which no constraint fixed it, and their open states.

        Generators learn from these rows alone. The flags of the open states are packed.
        """
        mask, found = Mask(self.graph, len(heads)), []
        for node, column in zip(self.graph, states, strict=True):
            free = (mask.count_open(node) > 1) & (heads | (node.level == Level.MEMBER))
            free &= node.role != Role.DERIVED
            if node.gate:
                free &= ~np.isin(states[node.gate.place], list(node.formulas))
            if node.residual:
                free &= states[node.residual.place] < len(node.residual.encoder.labels)
            rows = np.flatnonzero(free)
            is_open = mask.open_states(node, rows)
            # A few households may lie in a structural zero. Nothing is learned from their answer.
            kept = is_open[column[rows], np.arange(len(rows))]
            found.append((rows[kept], np.packbits(is_open.T[kept], axis=1)))
            self.restrict(mask, node, column, node.span.stop)
        return found

    def describe(self, hard_only: bool) -> list[str]:
        return [line for member in self.members for line in member.describe(hard_only)]
