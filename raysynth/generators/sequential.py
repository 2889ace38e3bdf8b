"""What sequential generators share. They model p(x) = p(x_1) p(x_2 | x_1) p(x_3 | x_1, x_2) ...

The first variable is the class of the row's sampling weight. Classes are drawn by their share of
the population, so the loss need only carry each row's weight relative to its class's mean.
"""

from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import torch
from pydantic import Field

from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.encoding.graph import WEIGHT_CLASS
from raysynth.encoding.table import TrainingTable
from raysynth.generators.base import Arrays, Generator, ModelSettings, ProcessGroup, Rng, Trainer
from raysynth.generators.features import state_features
from raysynth.survey.design import hold_out

MAX_HELD_ROWS = 6_000


class SequentialSettings(ModelSettings):
    held_share: float = Field(0.1, ge=0.05, le=0.5)  # of the households, held out for validation


class TrainingRows:
    """The table, split by household into rows to fit and held-out rows to validate on."""

    def __init__(
        self,
        table: TrainingTable,
        constraints: ConstraintSet,
        settings: SequentialSettings,
        rng: Rng,
    ) -> None:
        self.encoders, self.states, self.households = (
            table.graph.encoders,
            table.states,
            table.households,
        )
        self.starts = table.graph.starts  # of each variable in the list of all states
        self.inputs = table.graph.inputs(settings.predictors)
        self.features = [state_features(encoder) for encoder in self.encoders]
        share = min(settings.held_share, MAX_HELD_ROWS / len(table.weights))
        share = max(share, 1 / (table.households.max() + 1))  # at least one household
        self.held = hold_out(table.households, share, rng, table.random_numbers)
        weight_classes = table.states[table.graph[WEIGHT_CLASS].place]
        class_means = np.bincount(weight_classes, table.weights) / np.bincount(weight_classes)
        self.weights = (table.weights / class_means[weight_classes]).astype(np.float32)
        self._choices = constraints.free_choices(table.states, table.heads)

    def free_rows(self, variable: int, held: bool) -> np.ndarray:
        """The held-out or the other rows in which the rules do not fix this variable's state."""
        rows = self._choices[variable][0]
        return rows[self.held[rows] == held]

    def allowed(self, variable: int, rows: np.ndarray) -> np.ndarray:
        """Flags what the rules allow, states by rows. A row that is not free has only its own."""
        size, (free_rows, packed) = self.encoders[variable].size, self._choices[variable]
        flags = self.states[variable, rows, None] == np.arange(size)
        free = np.isin(rows, free_rows, kind="table")
        places = np.searchsorted(free_rows, rows[free])
        flags[free] = np.unpackbits(packed[places], axis=1, count=size)
        return flags.T


class PerVariableTrainer(Trainer):
    """Fits each variable's model on its own, in one go and from a seed. It needs no checkpoint."""

    def __init__(self, generator: Generator, data: TrainingRows, group: ProcessGroup, rng: Rng):
        super().__init__(generator, data, group, rng)
        self.seed = int(rng.integers(2**31))

    @abstractmethod
    def fit(self, variable: int) -> Arrays:
        """This variable's arrays, under names that no other variable or expert uses."""

    @cached_property
    def fitted(self) -> list[Arrays]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(self.fit, range(len(self.data.encoders))))

    def arrays(self) -> Arrays:
        return {name: array for arrays in self.fitted for name, array in arrays.items()}


class SequentialGenerator(Generator):
    settings: SequentialSettings
    sequential = True

    def trainer(
        self, table: TrainingTable, constraints: ConstraintSet, group: ProcessGroup, rng: Rng
    ) -> Trainer:
        data = TrainingRows(table, constraints, self.settings, rng)
        return self.trainer_class(self, data, group, rng)
