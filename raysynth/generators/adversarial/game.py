"""The game of Algorithms 1 to 3: some steps of the critic, then one of the generator."""

from typing import NamedTuple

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
    Weighting,
)
from raysynth.generators.base import Range, SearchSpace, Team
from raysynth.generators.neural.hardware import add_product_, product

GUMBEL_OFFSETS = 2**20


class GameSettings(NoiseSettings):
    critic_width: int = Field(256, ge=1, le=16_384)
    critic_steps: int = Field(2, ge=1, le=1_000)
    critic_lasso: float = Field(0.0, ge=0)
    critic_ridge: float = Field(1e-6, ge=0)
    # The critic sees a Gumbel draw from each softmax, one-hot like a real row, in its place.
    straight_through: bool = True


GAME_SPACE: SearchSpace = {
    **NOISE_SPACE,
    "critic_width": [128, 192, 256, 384],
    "critic_lasso": Range(1e-9, 1e-6),
    "critic_ridge": Range(1e-8, 1e-5),
}


class Fake(NamedTuple):
    rows: Tensor  # what the critic sees, units by batch
    outputs: Tensor  # what the gradient goes back through
    hidden: list[Tensor]


class Game(NoiseLearner):
    settings: GameSettings

    @property
    def weighting(self) -> Weighting:
        return "draws"

    def __init__(
        self, model: NoiseGenerator, table: Table, team: Team, rng: np.random.Generator
    ) -> None:
        assert isinstance(model.settings, GameSettings)
        super().__init__(model, table, team, rng, model.settings.critic_width, 1)
        self.critic = self.other
        share = np.full((self.settings.batch_size, 1), 1 / self.settings.batch_size)
        self.fake_shares = self.tensor(share[self.part])
        # Drawing fresh Gumbel noise would cost as much as the step, so batches are cut from a pool.
        units = self.heads.softmaxes.width * self.settings.batch_size
        pool = units + GUMBEL_OFFSETS if self.settings.straight_through else 0
        self.gumbels = self.tensor(rng.gumbel(size=pool))

    def gumbel_noise(self, rng: np.random.Generator) -> Tensor:
        start = int(rng.integers(GUMBEL_OFFSETS))
        batch = self.gumbels[start : start - GUMBEL_OFFSETS].view(-1, self.settings.batch_size)
        return batch[:, self.part]

    def generate(self, noise: Tensor, rng: np.random.Generator) -> Fake:
        hidden = self.generator.hidden(self.generator.first(noise))
        outputs = self.generator.output(hidden)
        if not self.settings.straight_through:
            return Fake(self.heads.activate_(outputs), outputs, hidden)
        outputs[: self.heads.softmaxes.width] += self.gumbel_noise(rng)
        return Fake(self.heads.softmaxes.hardened(self.heads.activate_(outputs)), outputs, hidden)

    def critic_step(self, rng: np.random.Generator) -> dict[str, Tensor]:
        real = self.real(rng, self.weighting)
        losses = self.critic_gradient(real, self.generate(self.noise(rng), rng).rows, rng)
        self.update(self.critic, self.settings.critic_lasso, self.settings.critic_ridge)
        return losses

    def critic_gradient(
        self, real: Real, fake: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        hidden = self.critic.hidden(torch.cat(self.first_layers(fake, real)))
        loss, top = self.critic_loss(self.critic.output(hidden).T, real)
        deltas = self.critic.deltas(hidden, top)
        self.critic.set_gradients(self.first_gradient(deltas[0], fake, real), hidden, deltas)
        return {"critic_loss": loss}

    def generator_loss(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and its gradient in the critic's scores of the fake rows."""
        return -(scores.float() * self.fake_shares).sum(), -self.fake_shares

    def step(self, rng: np.random.Generator) -> dict[str, Tensor]:
        for _ in range(self.settings.critic_steps):
            losses = self.critic_step(rng)
        loss = self.generator_gradient(self.noise(rng), rng)
        self.update(self.generator, self.settings.generator_lasso, self.settings.generator_ridge)
        return {**losses, "generator_loss": loss}

    def generator_gradient(self, noise: Tensor, rng: np.random.Generator) -> Tensor:
        fake, outputs, hidden = self.generate(noise, rng)
        judged = self.critic.hidden(self.critic.first(fake.T))
        loss, top = self.generator_loss(self.critic.output(judged).T)
        in_rows = product(self.critic.matrices[0].T, self.critic.deltas(judged, top)[0].T)
        self.generator.backward(noise, hidden, self.heads.backward_(in_rows, outputs).T)
        return loss

    def first_gradient(self, delta: Tensor, fake: Tensor, real: Real) -> Tensor:
        """Of the critic's first matrix, from deltas whose rows are fake, then real."""
        size = len(real.rows)
        return add_product_(product(delta[:size].T, fake.T), delta[size : 2 * size].T, real.rows)

    def first_layers(self, fake: Tensor, real: Real) -> list[Tensor]:
        return [self.critic.first(fake.T), self.critic.first(real.rows)]

    def critic_loss(self, scores: Tensor, real: Real) -> tuple[Tensor, Tensor]:
        """The mean score of fake rows less that of real rows, and its gradient in the scores."""
        top = torch.cat([self.fake_shares, -real.shares])
        return (scores[: len(top)].float() * top).sum(), top
