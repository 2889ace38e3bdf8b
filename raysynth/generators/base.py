"""What a generator must provide: a learner to train, and drafts to draw rows from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from raysynth.encoding.encoder import Encoder
from raysynth.encoding.table import Table
from raysynth.generators.neural.hardware import Device, Precision
from raysynth.rules.learning import EncodingSettings
from raysynth.rules.logic import Logic

Arrays = dict[str, np.ndarray]


class ModelSettings(EncodingSettings):
    """The settings that every generator has."""

    calibrate: bool = True
    device: Device = "auto"
    precision: Precision = "auto"


class Range(NamedTuple):
    """A setting's search range, drawn on a log scale. A list in its place is a set of choices."""

    low: float
    high: float


SearchSpace = Mapping[str, Range | list[object]]


@dataclass(frozen=True)
class Team:
    """Data-parallel workers. All draw the same batch, and each works on its own part of it."""

    rank: int = 0
    size: int = 1
    add_up: Callable[[Tensor], object] = lambda tensor: None  # over the workers, in place

    def part(self, batch_size: int) -> slice:
        return slice(batch_size * self.rank // self.size, batch_size * (self.rank + 1) // self.size)


class Learner(Protocol):
    """A generator in training. `raysynth.generators.training.train` drives it."""

    epochs: int

    def epoch(self, index: int, rng: np.random.Generator) -> dict[str, float]:
        """Train once over the data, with no randomness but `rng`, and return the losses."""

    def stopped(self) -> bool:
        """Whether more epochs would not help."""

    def state(self) -> dict[str, Tensor]:
        """All that changes in training. Writing to these tensors restores a checkpoint."""

    def refresh(self) -> None:
        """Called after the state was written to."""

    def arrays(self) -> Arrays:
        """What the generator needs to draw rows, as of now."""


class Draft(Protocol):
    """Rows being drawn, one variable after another."""

    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        """Float32 odds of the variable's states: states by these rows, in a fresh array."""

    def observe(self, variable: int, states: np.ndarray) -> None:
        """Take note of what was drawn for every row."""

    def select(self, rows: np.ndarray) -> None:
        """Go on with these rows only, which may repeat."""


class Generator(ABC):
    """Gives odds for each state. Rules, calibration and given answers are applied outside."""

    Settings: ClassVar[type[ModelSettings]]
    search_space: ClassVar[SearchSpace]
    # Whether a variable's odds depend on the answers before it. The first variable is then the
    # class of the sampling weight.
    sequential: ClassVar[bool] = False

    def __init__(self, settings: ModelSettings, encoders: list[Encoder]) -> None:
        self.settings = settings
        self.encoders = encoders

    @abstractmethod
    def learner(self, table: Table, logic: Logic, team: Team, rng: np.random.Generator) -> Learner:
        """Start training."""

    def inherit(self, learner: Learner, encoders: list[Encoder], arrays: Arrays) -> None:  # noqa: B027
        """Start the learner from an earlier wave's model of this kind, if that helps it."""

    @abstractmethod
    def draft(self, arrays: Arrays, rows: int, rng: np.random.Generator) -> Draft:
        """Start drawing, from what a learner gave."""
