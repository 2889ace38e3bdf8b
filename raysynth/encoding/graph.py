"""The variable graph: what each modelled variable is for, and in which order they are drawn.

Beside the survey's columns, a model has hidden variables that are never written to the file.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Literal

import numpy as np

from raysynth.encoding.encoder import Encoder

Formula = dict[str, float]  # a coefficient for each term; a term that is not a number counts as 0
Formulas = dict[str, list[Formula]]  # by result, in order of preference
ForecastKind = Literal["gap", "ratio", "share", "range", "product"]

CONSTANT = "(constant)"  # a term that is always 1
FREE = "free"  # a gate's label where no formula holds; its other labels number the formulas
WEIGHT_CLASS = "(weight class)"
BINDING_SHARE = 0.9  # of a variable's numbers; a formula that gives fewer may give way to a rule


class Role(Enum):
    ANSWER = auto()  # a column of the survey
    WEIGHT_CLASS = auto()  # the class of the row's sampling weight
    GATE = auto()  # says which formula gives another variable in this row, if any
    RESIDUAL = auto()  # of another variable from its forecast
    AUXILIARY = auto()  # drawn to tie a household together: its size, or an age gap
    DERIVED = auto()  # computed from other members, and never drawn


class Level(IntEnum):
    """What a variable describes, in drawing order. A person alone is a household of one."""

    HOUSEHOLD = 0  # drawn once, before the members
    CONTEXT = 1  # the member's position, and answers of the head and of the previous member
    MEMBER = 2
    TOTALS = 3  # sums and counts over all members
    CLOSING = 4  # household variables that follow from the totals, such as an income decile


@dataclass(frozen=True)
class Forecast:
    """What a number is drawn relative to; `constraints.residuals` has an example of each kind."""

    kind: ForecastKind
    base: Formula  # a range's one term is the categorical variable; a product has powers
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # by that one's label

    @property
    def parents(self) -> set[str]:
        return terms_of(self.base)


@dataclass(frozen=True, eq=False)
class Node:
    encoder: Encoder
    role: Role
    level: Level
    place: int  # in the drawing order; a sequential generator conditions on all earlier nodes
    span: slice  # of its states, in the list of all variables' states
    gate: "Node | None"
    formulas: Mapping[int, Formula]  # by the state of the gate
    residual: "Node | None"
    forecast: Forecast | None

    @property
    def name(self) -> str:
        return self.encoder.name

    @property
    def parents(self) -> set[str]:
        """The variables from which its formulas compute it."""
        return terms_of(*self.formulas.values())

    @property
    def is_product(self) -> bool:
        return self.forecast is not None and self.forecast.kind == "product"

    @property
    def binding(self) -> bool:
        """Whether its numbers so often follow a formula that no row may break one."""
        following = sum(self.gate.encoder.shares[s] for s in self.formulas) if self.gate else 0
        return following > BINDING_SHARE * sum(self.encoder.shares[len(self.encoder.labels) :])


class VariableGraph:
    """The nodes, by name. Iteration gives them in drawing order."""

    def __init__(
        self,
        encoders: list[Encoder],
        answers: Collection[str],
        formulas: Formulas,
        forecasts: dict[str, Forecast],
        levels: Mapping[str, Level] | None,
    ) -> None:
        """`answers` names the survey's columns. `levels` is None where rows are persons alone."""
        self.encoders, self.formulas, self.forecasts = encoders, formulas, forecasts
        self.starts = np.cumsum([0, *(encoder.size for encoder in encoders)])  # of each span
        self._nodes: dict[str, Node] = {}
        roles = dict.fromkeys(map(gate_name, formulas), Role.GATE)
        roles |= dict.fromkeys(map(residual_name, forecasts), Role.RESIDUAL)
        roles |= {WEIGHT_CLASS: Role.WEIGHT_CLASS} | dict.fromkeys(answers, Role.ANSWER)
        for place, encoder in enumerate(encoders):
            name = encoder.name
            level = Level.HOUSEHOLD if levels is None else Level(levels[name])
            hidden = Role.DERIVED if level in (Level.CONTEXT, Level.TOTALS) else Role.AUXILIARY
            gate = self._nodes[gate_name(name)] if name in formulas else None
            labels = enumerate(gate.encoder.labels if gate else ())
            own = {state: formulas[name][int(label)] for state, label in labels if label.isdigit()}
            span = slice(*self.starts[place : place + 2].tolist())
            role, residual = roles.get(name, hidden), self._nodes.get(residual_name(name))
            self._nodes[name] = Node(
                encoder, role, level, place, span, gate, own, residual, forecasts.get(name)
            )

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes.values())

    def __getitem__(self, name: str) -> Node:
        return self._nodes[name]

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    def inputs(self, predictors: Mapping[str, Collection[str]]) -> dict[int, list[int]]:
        """The places that a variable with named `predictors` may depend on, by its own place.

        Its gate and residual have the same ones. The weight's class is always among them.
        """
        found = {}
        for name, own in predictors.items():
            places = [self[one].place for one in (WEIGHT_CLASS, *own)]
            for node in filter(None, (self[name].gate, self[name].residual, self[name])):
                found[node.place], places = places, [*places, node.place]
        return found

    def at(self, *levels: Level) -> list[Node]:
        return [node for node in self if node.level in levels]


def gate_name(result: str) -> str:
    return f"(formula of {result})"


def residual_name(number: str) -> str:
    return f"(residual of {number})"


def evaluate(formula: Formula, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    parts = [c * np.nan_to_num(numbers[term]) for term, c in formula.items() if term != CONSTANT]
    return np.sum(parts, axis=0) + formula.get(CONSTANT, 0)


def multiply(powers: Formula, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    """CONSTANT's entry is a factor. The product is NaN unless each term is positive."""
    terms = (term for term in powers if term != CONSTANT)
    parts = [np.where(numbers[t] > 0, numbers[t], np.nan) ** powers[t] for t in terms]
    return np.prod(parts, axis=0) * powers.get(CONSTANT, 1)


def terms_of(*formulas: Formula) -> set[str]:
    return {term for formula in formulas for term in formula} - {CONSTANT}
