"""What a generator provides: a trainer that gives arrays to store, and a sampler to read them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.encoding.encoder import Encoder
from raysynth.encoding.table import TrainingTable
from raysynth.generators.nn.hardware import Device, Precision
from raysynth.preprocess.pipeline import EncodingSettings

Arrays = dict[str, np.ndarray]
State = dict[str, Tensor]
Rng = np.random.Generator


class ModelSettings(EncodingSettings):
    """The settings that every generator has."""

    calibrate: bool = True
    device: Device = "auto"
    precision: Precision = "auto"
    takes_predictors: ClassVar[bool] = False

    @model_validator(mode="after")
    def _check_predictors(self) -> Self:
        if self.predictors and not self.takes_predictors:
            raise ValueError("only the models auto and trees take the setting predictors")
        return self


class Range(NamedTuple):
    """A setting's search range, drawn on a log scale. A list in its place is a set of choices."""

    low: float
    high: float


SearchSpace = Mapping[str, Range | list[object]]


@dataclass(frozen=True)
class ProcessGroup:
    """Data-parallel workers. All draw the same batch, and each works on its own shard of it."""

    rank: int = 0
    size: int = 1
    all_reduce: Callable[[Tensor], object] = lambda tensor: None  # sums over workers, in place

    def shard(self, batch_size: int) -> slice:
        return slice(batch_size * self.rank // self.size, batch_size * (self.rank + 1) // self.size)


class Trainer(ABC):
    """A generator being fitted by `training.train`. One fitted in one go needs only `arrays`."""

    epochs = 1

    def __init__(self, generator: "Generator", data: Any, group: ProcessGroup, rng: Rng) -> None:
        """`data` is the encoded `TrainingTable`, or a sequential generator's `TrainingRows`."""
        self.settings, self.data, self.group = generator.settings, data, group

    def epoch(self, index: int, rng: Rng) -> dict[str, float]:
        """Train once over the data, with no randomness but `rng`, and return the losses."""
        return {}

    def stopped(self) -> bool:
        """Whether to stop early."""
        return False

    def state(self) -> State:
        """All tensors that change in training. A checkpoint is restored by writing to them."""
        return {}

    def refresh(self) -> None:  # noqa: B027
        """Recompute what derives from the state, after a checkpoint was restored."""

    def warm_start(self, encoders: list[Encoder], arrays: Arrays) -> None:  # noqa: B027
        """Start from the encoders and arrays of an earlier wave's model, where that helps."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """What the sampler needs, as of now. These are stored in the model folder."""


class ConditionalSampler(ABC):
    """Gives p(variable | earlier variables) for `count` rows, one variable after another.

    The caller draws the states, after it has applied rules, calibration and given answers.
    """

    def __init__(self, generator: "Generator", arrays: Arrays, count: int, rng: Rng) -> None:
        self.arrays = arrays
        self.states: list[np.ndarray] = []  # of each variable drawn so far

    @abstractmethod
    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        """A new float32 array, states by these rows. A column need not sum to 1."""

    def logits(self, variable: int, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.probabilities(variable, rows)).log_()

    def observe(self, variable: int, states: np.ndarray) -> None:
        """Take note of the state that was drawn for each row."""
        self.states.append(states)

    def select(self, rows: np.ndarray) -> None:
        """Go on with these rows only, which may repeat."""
        self.states = [column[rows] for column in self.states]


class Generator:
    """An algorithm with its settings, for a list of encoded variables."""

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    trainer_class: ClassVar[type[Trainer]]
    sampler_class: ClassVar[type[ConditionalSampler]]
    search_space: ClassVar[SearchSpace] = {}
    sequential: ClassVar[bool] = False  # whether probabilities depend on the states drawn before

    def __init__(self, settings: ModelSettings, encoders: list[Encoder]) -> None:
        self.settings, self.encoders = settings, encoders

    def trainer(
        self, table: TrainingTable, constraints: ConstraintSet, group: ProcessGroup, rng: Rng
    ) -> Trainer:
        return self.trainer_class(self, table, group, rng)

    def sampler(self, arrays: Arrays, count: int, rng: Rng) -> ConditionalSampler:
        return self.sampler_class(self, arrays, count, rng)
