"""Orders between two amounts or dates that the survey keeps: net pay <= gross pay.

An order binds where both are positive numbers, or both dates. The later of the two is drawn from
its distribution truncated at the earlier one, so no row is lost.
"""

from collections.abc import Sequence

import numpy as np

from raysynth.constraints.base import Arrays, Constraint, RuleSearch
from raysynth.constraints.conditions import quoted_name
from raysynth.encoding.graph import Node, Role, VariableGraph

SCREENED_ROWS = 3_000
EVIDENCE = 6  # times the setting rule_evidence: households that would break it if shuffled
LEAST_BROKEN = 0.05  # the share that they must be


class Inequalities(Constraint):
    stored = ("orders",)  # rows of the places of the smaller and of the larger variable

    @staticmethod
    def learn(search: RuleSearch) -> Arrays:
        table, least = search.table, search.policy.min_households
        nodes = [n for n in table.graph if n.name not in search.exempt and _is_measured(n)]
        numbers = [n.encoder.measured(search.numbers[n.name]) for n in nodes]
        # One row of a household, so that the screen cannot fail on one household's members.
        rows = np.unique(table.households, return_index=True)[1]
        few = np.array([one[rows[:: 1 + len(rows) // SCREENED_ROWS]] for one in numbers])
        found = []
        for low, small in enumerate(nodes):
            for high in np.flatnonzero((few[low] > few).sum(axis=1) < least):
                both = ~np.isnan(numbers[low] + numbers[high])
                pair, homes = (numbers[low][both], numbers[high][both]), table.households[both]
                alike = small.encoder.is_date == nodes[high].encoder.is_date
                if high != low and alike and _is_order(*pair, homes, search):
                    found.append((small.place, nodes[high].place))
        return {"orders": np.array(found, np.int32).reshape(-1, 2)}

    def __init__(self, graph: VariableGraph, arrays: Arrays, written: Sequence[str]) -> None:
        super().__init__(graph, arrays, written)
        nodes = list(graph)
        self.pairs = [(nodes[low], nodes[high]) for low, high in arrays.get("orders", ())]

    def bounds(self, numbers: Arrays, node: Node) -> list[tuple[bool, np.ndarray]]:
        return [
            (other is large, other.encoder.measured(numbers[other.name]))
            for small, large in self.pairs
            for own, other in ((small, large), (large, small))
            if own is node and other.name in numbers
        ]

    def describe(self, hard_only: bool) -> list[str]:
        lines = []
        for pair in self.pairs:
            small, large = (quoted_name(node.name) for node in pair)
            condition = "" if pair[0].encoder.is_date else f"if {small} > 0 and {large} > 0 then "
            lines.append(f"{condition}{small} <= {large}")
        return lines


def _is_measured(node: Node) -> bool:
    return node.role == Role.ANSWER and len(node.encoder.bins) > 2


def _is_order(
    small: np.ndarray, large: np.ndarray, households: np.ndarray, search: RuleSearch
) -> bool:
    """A few households may break it, as no single one may lift a rule."""
    if not len(small) or search.policy.is_frequent(households[small > large]):
        return False
    chance = 1 - np.searchsorted(np.sort(small), large, "right").mean() / len(small)
    expected = chance * len(np.unique(households))
    return chance >= LEAST_BROKEN and expected >= EVIDENCE * search.evidence
