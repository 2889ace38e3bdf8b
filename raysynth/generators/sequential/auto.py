"""The network and the trees together, weighed for each variable on held-out households.

Their logits are added, each times its say. The network is better at many weak relations, and a
tree at a sharp one; where both know the same, the says add up to about 1.
"""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from raysynth.encoding.table import Table
from raysynth.generators.base import Arrays, SearchSpace, Team
from raysynth.generators.sequential.autoregressive import (
    Autoregressive,
    NetworkLearner,
    NetworkSettings,
)
from raysynth.generators.sequential.examples import Examples
from raysynth.generators.sequential.growing import TreeSettings
from raysynth.generators.sequential.network import Layout, NetworkDraft, odds_from
from raysynth.generators.sequential.trees import TreeDraft, TreeLearner, Trees
from raysynth.rules.logic import Logic

USUAL_SAYS = (0.7, 0.3)  # the says stay near these where few rows speak to them
LEAST_SAY = 0.05  # a tree with less is left out


class AutoSettings(NetworkSettings, TreeSettings):
    pass


class MixedDraft(NetworkDraft):
    def __init__(self, layout: Layout, arrays: Arrays, rows: int, settings: AutoSettings) -> None:
        super().__init__(layout, arrays, rows, settings)
        self.trees, self.says = TreeDraft(arrays), arrays["mixture.says"]

    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        network_say, tree_say = self.says[variable].tolist()
        logits = self.logits(variable, rows).mul_(network_say)
        if tree_say:
            logits.add_(
                torch.from_numpy(self.trees.probabilities(variable, rows)).log_(), alpha=tree_say
            )
        return odds_from(logits)

    def observe(self, variable: int, states: np.ndarray) -> None:
        super().observe(variable, states)
        self.trees.observe(variable, states)

    def select(self, rows: np.ndarray) -> None:
        super().select(rows)
        self.trees.select(rows)


class MixedLearner(NetworkLearner):
    def __init__(
        self,
        settings: AutoSettings,
        layout: Layout,
        examples: Examples,
        team: Team,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, layout, examples, team, rng)
        self.trees = TreeLearner(settings, examples, rng)

    def arrays(self) -> Arrays:
        examples, arrays = self.examples, super().arrays()
        held = np.flatnonzero(examples.held)
        network = NetworkDraft(self.layout, arrays, len(held), self.settings)
        says = np.zeros((len(examples.encoders), 2), dtype=np.float32)
        for variable, forest in enumerate(self.trees.forests):
            rows = examples.choices(variable, held=True)
            experts = [
                network.logits(variable, np.searchsorted(held, rows)),
                forest.predict(examples.states, rows).log_(),
            ]
            says[variable] = weigh(
                torch.stack(experts),
                torch.from_numpy(examples.open_states(variable, rows)),
                torch.from_numpy(examples.states[variable, rows]).long(),
                torch.from_numpy(examples.weights[rows]),
            )
            if says[variable, 1] < LEAST_SAY:
                says[variable] = says[variable].sum(), 0
            else:
                arrays |= forest.arrays(variable)
            network.observe(variable, examples.states[variable, held])
        return {**arrays, "mixture.says": says}


def weigh(logits: Tensor, is_open: Tensor, answers: Tensor, weights: Tensor) -> np.ndarray:
    """The says of highest likelihood, by Newton's method. Logits are experts by states by rows."""
    usual = torch.tensor(USUAL_SAYS)
    says, stiffness = usual.clone(), 10.0
    logits = logits - logits.gather(1, answers.expand(len(logits), 1, -1))
    for _ in range(8):
        chances = torch.tensordot(says, logits, 1).masked_fill_(~is_open, -torch.inf).softmax(0)
        weighted = logits * chances
        means = weighted.sum(1)
        spread = (weighted * weights).flatten(1) @ logits.flatten(1).T - (means * weights) @ means.T
        slope = means @ weights + stiffness * (says - usual)
        step = torch.linalg.solve(spread + stiffness * torch.eye(len(says)), slope)
        says = (says - step / max(1.0, float(step.abs().max()) / 0.3)).clamp_(0, 2)
        if step.abs().max() < 0.01:
            break
    return says.numpy()


class Auto(Autoregressive):
    Settings = AutoSettings
    settings: AutoSettings
    search_space: ClassVar[SearchSpace] = {**Autoregressive.search_space, **Trees.search_space}

    def learner(
        self, table: Table, logic: Logic, team: Team, rng: np.random.Generator
    ) -> MixedLearner:
        examples = Examples(table, logic, self.settings.held_share, rng)
        return MixedLearner(self.settings, self.layout, examples, team, rng)

    def draft(self, arrays: Arrays, rows: int, rng: np.random.Generator) -> MixedDraft:
        return MixedDraft(self.layout, arrays, rows, self.settings)
