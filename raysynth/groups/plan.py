"""How a household is drawn with a generator of rows.

A row is a member. Beside the survey's variables it has hidden ones that describe the members before
it and, once all are drawn, their totals. These are never drawn, but are worked out.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Any

import numpy as np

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
NOBODY, HEAD = "(nobody)", "head"


class Stage(IntEnum):
    HOUSEHOLD = 0  # drawn first, with the head
    CONTEXT = 1
    MEMBER = 2
    TOTALS = 3
    CLOSING = 4  # household variables that follow from the totals


@dataclass(frozen=True)
class Plan:
    stages: dict[str, Stage]  # of every variable, in drawing order
    carried: list[str]  # the member variables that later members see
    aggregates: tuple[Aggregate, ...]
    head: tuple[str, str] | None  # a variable, and the answer that exactly one member gives
    age: str | None  # the variable that follows from GAP
    household_weights: list[str]  # further weights, held as ratios to the household's own
    left_out: float  # the share of persons in households of a rare size, rounded up

    @property
    def one_weight(self) -> bool:
        return RATIO not in self.stages

    def names(self, *stages: Stage) -> list[str]:
        return [name for name, stage in self.stages.items() if stage in stages]

    def span(self, stage: Stage) -> range:
        """The positions of its variables."""
        before = sum(own < stage for own in self.stages.values())
        return range(before, before + len(self.names(stage)))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Plan":
        typed: dict[str, Any] = {
            "stages": {name: Stage(stage) for name, stage in stored["stages"].items()},
            "aggregates": tuple(Aggregate(**one) for one in stored["aggregates"]),
            "head": stored["head"] and tuple(stored["head"]),
        }
        return cls(**stored | typed)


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
