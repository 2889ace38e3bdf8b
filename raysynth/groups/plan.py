"""How a household is drawn with a generator of rows.

A row is a member. Beside the survey's variables it has hidden ones: `Level` in the variable graph
lists them. This module names them, and computes those that describe the members drawn before.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raysynth.encoding.graph import Node
from raysynth.groups.aggregates import Aggregate
from raysynth.survey.members import first_rows, owners, positions
from raysynth.survey.variable import Variable

Variables = Mapping[str, Variable]

SIZE, POSITION, TO_COME = "(household size)", "(position)", "(members to come)"
RATIO = "(weight ratio)"  # of a member's weight to the household's
# A member's age less the head's, if they are of one generation. A generator that drew the age
# itself would blur how close partners are, and how far apart parents and children.
GAP = "(age gap)"
GENERATION = 15  # years
SELDOM = 1e-9  # a factor on probabilities; not 0, so that the constraints keep a way out
NOBODY, HEAD = "(nobody)", "head"


@dataclass(frozen=True)
class HouseholdPlan:
    carried: list[str]  # the member variables that later members see
    aggregates: tuple[Aggregate, ...]
    head: tuple[str, str] | None  # a variable, and the answer that exactly one member gives
    age: str | None  # the variable that is the head's age plus GAP
    household_weights: list[str]  # further weights, held as ratios to the household's own
    left_out: float  # the share of persons in households of a rare size, rounded up

    def separate_generations(
        self,
        probabilities: np.ndarray,
        node: Node,
        numbers: Mapping[str, np.ndarray],
        rows: np.ndarray,
    ) -> None:
        """A member without a GAP is of another generation, so ages near the head's are unlikely."""
        if node.name == self.age:
            heads, (low, high) = (
                numbers[carried_name(HEAD, node.name)][rows],
                node.encoder.ranges[..., None],
            )
            near = (low >= heads - GENERATION) & (high <= heads + GENERATION)
            probabilities[len(node.encoder.labels) :][near & np.isnan(numbers[GAP][rows])] *= SELDOM

    def too_near(self, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
        """Flags the members without a GAP whose age lies near the head's all the same."""
        assert self.age is not None
        apart = np.abs(numbers[self.age] - numbers[carried_name(HEAD, self.age)])
        return (apart <= GENERATION) & np.isnan(numbers[GAP])

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "HouseholdPlan":
        aggregates = tuple(Aggregate(**one) for one in stored["aggregates"])
        head = stored["head"] and tuple(stored["head"])
        return replace(cls(**stored), aggregates=aggregates, head=head)


def carried_name(whose: str, name: str) -> str:
    return f"({whose}'s {name})"


def context(
    heads: Variables, previous: Variables, places: np.ndarray, sizes: np.ndarray
) -> dict[str, Variable]:
    """The hidden variables of members at these places, in households of these sizes."""
    hidden = {POSITION: Variable.of_numbers(places), TO_COME: Variable.of_numbers(sizes - places)}
    for whose, variables in ((HEAD, heads), ("previous member", previous)):
        for name, one in variables.items():
            codes = np.where(places == 1, len(one.labels), one.codes)
            numbers = None if one.numbers is None else np.where(places == 1, np.nan, one.numbers)
            hidden[carried_name(whose, name)] = Variable(codes, (*one.labels, NOBODY), numbers)
    return hidden


def context_within(carried: Variables, sizes: np.ndarray) -> dict[str, Variable]:
    """`context` for every member of whole households."""
    places, own = positions(sizes), owners(sizes)
    heads = {name: one.take(first_rows(sizes)[own]) for name, one in carried.items()}
    previous = {name: one.take(np.arange(len(own)) - 1) for name, one in carried.items()}
    return context(heads, previous, places, sizes[own])
