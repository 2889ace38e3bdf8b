"""Finished rows, household by household. A person alone is a household of one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from raysynth.encoding.graph import VariableGraph
from raysynth.groups.plan import RATIO
from raysynth.survey.members import member_rows
from raysynth.survey.variable import Variable

Variables = dict[str, Variable]

USUAL_YIELD = 0.85  # of the draws; to keep fewer may bias the file
COPIED = "equalling a unique real row or household"


@dataclass(frozen=True)
class Batch:
    states: dict[str, np.ndarray]
    numbers: dict[str, np.ndarray]
    sizes: np.ndarray
    weights: np.ndarray  # of each household, up to a common factor

    def __len__(self) -> int:
        return int(self.sizes.sum())

    @property
    def person_weights(self) -> np.ndarray:
        return np.repeat(self.weights, self.sizes) * self.numbers.get(RATIO, 1)

    def take(self, households: np.ndarray) -> "Batch":
        rows = member_rows(self.sizes, households)
        return Batch(
            {name: column[rows] for name, column in self.states.items()},
            {name: column[rows] for name, column in self.numbers.items()},
            self.sizes[households],
            self.weights[households],
        )

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        return cls(
            {name: np.concatenate([one.states[name] for one in parts]) for name in parts[0].states},
            {name: np.concatenate([p.numbers[name] for p in parts]) for name in parts[0].numbers},
            np.concatenate([one.sizes for one in parts]),
            np.concatenate([one.weights for one in parts]),
        )

    def variables(self, graph: VariableGraph) -> Variables:
        return {
            name: graph[name].encoder.decode(states, self.numbers.get(name))
            for name, states in self.states.items()
        }


@dataclass
class Tally:
    """How many households were drawn, and why some were lost."""

    tried: int = 0
    usable: int = 0
    losses: Counter[str] = field(default_factory=Counter)  # by cause
    unmet: set[str] = field(default_factory=set)  # the titles of analyses that were to be preserved

    def add(self, other: "Tally") -> None:
        self.tried, self.usable = self.tried + other.tried, self.usable + other.usable
        self.losses += other.losses
        self.unmet |= other.unmet

    def verdict(self) -> str:
        cause = self.losses.most_common(1)[0][0]
        return f"only {self.usable} of {self.tried} draws could be kept; most fell to {cause}"

    def notes(self) -> list[str]:
        biased = self.usable < USUAL_YIELD * self.tried
        notes = [f"The file may be biased: {self.verdict()}."] if biased else []
        for title in sorted(self.unmet):
            notes.append(f"This file does not preserve {title} everywhere; more rows may.")
        return notes
