"""WGAN with gradient penalty and sampling weights (Algorithm 2).

The penalty needs no second backward pass. A LeakyReLU critic is linear around each point, so its
input gradient is g = W1' d, where d is the ordinary delta of the first layer. The penalty's
gradient in a later matrix is then that layer's delta times the *tangent* of the layer below in
the direction of g. Nothing as wide as a row is ever formed for the interpolated points: their
first layer is the same mix of the real and fake first layers, and |g| needs only W1 W1'.
"""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from raysynth.encoding.table import Table
from raysynth.generators.adversarial.game import GAME_SPACE, Game, GameSettings
from raysynth.generators.adversarial.noise import NoiseGenerator, Real
from raysynth.generators.base import Range, SearchSpace, Team
from raysynth.generators.neural.hardware import add_product_, product
from raysynth.rules.logic import Logic


class PenaltySettings(GameSettings):
    penalty: float = Field(10.0, ge=0)


class PenaltyGame(Game):
    settings: PenaltySettings

    def critic_gradient(
        self, real: Real, fake: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        mix = self.tensor(rng.random((self.settings.batch_size, 1), dtype=np.float32)[self.part])
        critic, first_matrix, mixed = self.critic, self.critic.matrices[0], 2 * len(mix)
        firsts = self.first_layers(fake, real)
        hidden = critic.hidden(torch.cat([*firsts, torch.lerp(firsts[0], firsts[1], mix)]))
        loss, top = self.critic_loss(critic.output(hidden).T, real)
        deltas = critic.deltas(hidden, torch.cat([top, torch.ones_like(mix)]))

        delta = deltas[0][mixed:]
        tangent = product(delta, product(first_matrix, first_matrix.T))
        norm = (tangent * delta).sum(1, keepdim=True, dtype=torch.float32).clamp_(min=1e-12).sqrt_()
        strength = self.settings.penalty / self.settings.batch_size
        pull = (2 * strength * (1 - 1 / norm)).to(self.dtype)
        tangent *= pull
        for layer, activations in enumerate(hidden):
            if layer:
                tangent = product(tangent, critic.matrices[layer].T)
            activations[mixed:] = tangent = critic.through(tangent, activations[mixed:])

        first = self.first_gradient(deltas[0], fake, real)
        add_product_(first, product((delta * pull).T, delta), first_matrix)
        critic.set_gradients(first, hidden, deltas, biased=mixed)
        return {"critic_loss": loss, "penalty": strength * (norm - 1).square().sum()}


class WganGp(NoiseGenerator):
    Settings: ClassVar[type[PenaltySettings]] = PenaltySettings
    search_space: ClassVar[SearchSpace] = {**GAME_SPACE, "penalty": Range(1.0, 20.0)}

    def learner(
        self, table: Table, logic: Logic, team: Team, rng: np.random.Generator
    ) -> PenaltyGame:
        return PenaltyGame(self, table, team, rng)
