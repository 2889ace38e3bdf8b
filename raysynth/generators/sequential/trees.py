"""Sequential trees: each variable is drawn from the leaf that the earlier ones lead to."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from raysynth.encoding.table import Table
from raysynth.generators.base import Arrays, Generator, SearchSpace, Team
from raysynth.generators.sequential.examples import Examples
from raysynth.generators.sequential.forest import Forest, fit_forest
from raysynth.generators.sequential.growing import TreeSettings
from raysynth.rules.logic import Logic


class TreeLearner:
    """Trees are grown in one go from a seed, so a checkpoint needs nothing of them."""

    epochs = 1

    def __init__(
        self, settings: TreeSettings, examples: Examples, rng: np.random.Generator
    ) -> None:
        self.settings, self.examples, self.seed = settings, examples, int(rng.integers(2**31))

    @cached_property
    def forests(self) -> list[Forest]:
        grow = partial(fit_forest, self.examples, settings=self.settings, seed=self.seed)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(grow, range(len(self.examples.encoders))))

    def epoch(self, index: int, rng: np.random.Generator) -> dict[str, float]:
        return {"leaves": float(sum(len(forest.shares) for forest in self.forests))}

    def stopped(self) -> bool:
        return False

    def state(self) -> dict[str, Tensor]:
        return {}

    def refresh(self) -> None:
        """There is no state to catch up with."""

    def arrays(self) -> Arrays:
        return {k: v for i, one in enumerate(self.forests) for k, v in one.arrays(i).items()}


class TreeDraft:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.states: list[np.ndarray] = []

    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        return Forest.stored(self.arrays, variable).predict(self.states, rows).numpy()

    def observe(self, variable: int, states: np.ndarray) -> None:
        self.states.append(states)

    def select(self, rows: np.ndarray) -> None:
        self.states = [column[rows] for column in self.states]


class Trees(Generator):
    Settings = TreeSettings
    settings: TreeSettings
    sequential = True
    search_space: ClassVar[SearchSpace] = {"tree_inputs": [8, 12, 20], "leaf_rows": [8, 12, 24]}

    def learner(
        self, table: Table, logic: Logic, team: Team, rng: np.random.Generator
    ) -> TreeLearner:
        return TreeLearner(
            self.settings, Examples(table, logic, self.settings.held_share, rng), rng
        )

    def draft(self, arrays: Arrays, rows: int, rng: np.random.Generator) -> TreeDraft:
        return TreeDraft(arrays)
