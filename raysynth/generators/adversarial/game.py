"""The game of Algorithms 1 to 3: some steps of the critic, then one of the generator."""

from abc import abstractmethod

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from raysynth.encoding.table import Table
from raysynth.generators.adversarial.noise import (
    NOISE_SPACE,
    NoiseGenerator,
    NoiseLearner,
    NoiseSettings,
    Real,
)
from raysynth.generators.base import Range, Team
from raysynth.generators.neural.hardware import add_product_, product


class GameSettings(NoiseSettings):
    critic_width: int = Field(256, ge=1, le=16_384)
    critic_steps: int = Field(5, ge=1, le=1_000)
    critic_lasso: float = Field(0.0, ge=0)
    critic_ridge: float = Field(1e-6, ge=0)


GAME_SPACE = {
    **NOISE_SPACE,
    "critic_width": [128, 192, 256, 384],
    "critic_lasso": Range(1e-9, 1e-6),
    "critic_ridge": Range(1e-8, 1e-5),
}


class Game(NoiseLearner):
    settings: GameSettings

    def __init__(
        self, model: NoiseGenerator, table: Table, team: Team, rng: np.random.Generator
    ) -> None:
        assert isinstance(model.settings, GameSettings)
        super().__init__(model, table, team, rng, model.settings.critic_width, 1)
        self.critic = self.other
        share = np.full((self.settings.batch_size, 1), 1 / self.settings.batch_size)
        self.fake_shares = self.tensor(share[self.part])

    @abstractmethod
    def critic_step(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """One update of the critic."""

    def generator_loss(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and its gradient in the critic's scores of the fake rows."""
        return -(scores.float() * self.fake_shares).sum(), -self.fake_shares

    def step(self, rng: np.random.Generator) -> dict[str, Tensor]:
        for _ in range(self.settings.critic_steps):
            losses = self.critic_step(rng)
        loss = self.generator_gradient(self.noise(rng))
        self.update(self.generator, self.settings.generator_lasso, self.settings.generator_ridge)
        return {**losses, "generator_loss": loss}

    def generator_gradient(self, noise: Tensor) -> Tensor:
        fake, hidden = self.generate(noise)
        judged = self.critic.hidden(self.critic.first(fake.T))
        loss, top = self.generator_loss(self.critic.output(judged).T)
        in_rows = product(self.critic.matrices[0].T, self.critic.deltas(judged, top)[0].T)
        self.generator.backward(noise, hidden, self.heads.backward_(in_rows, fake).T)
        return loss

    def first_gradient(self, delta: Tensor, fake: Tensor, real: Real) -> Tensor:
        """Of the critic's first matrix, from deltas whose rows are fake, then real."""
        size = len(real.rows)
        return add_product_(product(delta[:size].T, fake.T), delta[size : 2 * size].T, real.rows)

    def first_layers(self, fake: Tensor, real: Real) -> list[Tensor]:
        return [self.critic.first(fake.T), self.critic.first(real.rows)]

    def update_critic(self) -> None:
        self.update(self.critic, self.settings.critic_lasso, self.settings.critic_ridge)

    def wasserstein_loss(self, scores: Tensor, real: Real) -> tuple[Tensor, Tensor]:
        """The mean score of fake rows less that of real rows, and its gradient in the scores."""
        top = torch.cat([self.fake_shares, -real.shares])
        return (scores[: len(top)].float() * top).sum(), top
