"""The protocol of a constraint, and the rows that it is shown while they are drawn."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from raysynth.constraints.mask import Mask
from raysynth.disclosure.policy import Policy
from raysynth.encoding.graph import Node, VariableGraph
from raysynth.encoding.table import TrainingTable
from raysynth.survey.variable import Variable

Arrays = dict[str, np.ndarray]


class PartialRows:
    """Rows being drawn: their states and numbers so far, by variable in drawing order."""

    def __init__(self, graph: VariableGraph, count: int) -> None:
        self.graph, self.mask = graph, Mask(graph, count)
        self.states: Arrays = {}
        self.numbers: Arrays = {}

    def __len__(self) -> int:
        return self.mask.words.shape[1]

    def write(self, node: Node, states: np.ndarray, numbers: np.ndarray) -> None:
        self.states[node.name] = states
        if node.encoder.numeric:
            self.numbers[node.name] = numbers

    def select(self, rows: np.ndarray) -> None:
        """Go on with these rows only, which may repeat."""
        self.mask.words = self.mask.words.take(rows, axis=1)
        self.states = {name: column[rows] for name, column in self.states.items()}
        self.numbers = {name: column[rows] for name, column in self.numbers.items()}

    def variable(self, name: str) -> Variable:
        return self.graph[name].encoder.decode(self.states[name], self.numbers.get(name))

    def breaking(self, rule: "Rule") -> np.ndarray:
        return rule.broken({name: self.variable(name) for name in rule.columns})


class Rule(Protocol):
    """A test of each row, made as soon as its columns are drawn."""

    @property
    def text(self) -> str: ...

    @property
    def columns(self) -> Collection[str]: ...

    def broken(self, variables: Mapping[str, Variable]) -> np.ndarray: ...


class RuleSearch(NamedTuple):
    """What constraints are learned from."""

    table: TrainingTable
    numbers: Arrays  # of the numeric answers, as the survey has them
    exempt: set[str]  # variables about which nothing may be learned
    bands: list[tuple[str, str]]  # numbers, each with a code that is a band of it
    evidence: float  # the setting rule_evidence
    policy: Policy


class Constraint:
    """A kind of constraint. It overrides the hooks that it needs; by default they ask nothing.

    It can act in four ways: close states before they are drawn (`restrict`), limit a number
    (`bounds`), give one in place of a draw (`compute`), or have a row drawn again (`rules`).
    """

    stored: ClassVar[tuple[str, ...]] = ()  # the names of the arrays that `learn` gives
    rules: Sequence[Rule] = ()

    def __init__(self, graph: VariableGraph, arrays: Arrays, written: Sequence[str]) -> None:
        """`written` holds the rules of the survey's schema."""
        self.graph, self.arrays = graph, arrays

    @staticmethod
    def learn(search: RuleSearch) -> Arrays:
        """What the model should store. It must pass `search.policy`."""
        return {}

    def restrict(self, mask: Mask, node: Node, states: np.ndarray, first: int, hard: bool) -> None:
        """Close what these answers rule out, from the `first` of all states on.

        With `hard`, close only what may never be drawn. The rest gives way in a conflict.
        """

    def conflicts(self, answers: Arrays, node: Node, rows: np.ndarray, hard: bool) -> np.ndarray:
        """How many of these rows' `answers` would `restrict` each state: states by rows."""
        return np.zeros((node.encoder.size, len(rows)), dtype=int)

    def bounds(self, numbers: Arrays, node: Node) -> list[tuple[bool, np.ndarray]]:
        """The limits that the known `numbers` set, NaN for none, each with whether it is upper."""
        return []

    def compute(self, rows: PartialRows, node: Node, numbers: np.ndarray) -> None:
        """Fill in the `numbers` that follow from earlier answers, and leave the others NaN."""

    def settle(
        self, rows: PartialRows, node: Node, wanted: np.ndarray, fixed: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """Change earlier numbers until `compute` gives the `wanted` ones; NaN asks for none.

        Answers that `fixed` flags stay as they are. Returns flags of the rows where it failed.
        """
        return np.zeros(len(rows), dtype=bool)

    def describe(self, hard_only: bool) -> list[str]:
        """What was learned, in words."""
        return []
