"""What the GANs share: fake rows, and the gradients of a loss on the critic's scores.

A loss takes the scores and *signed shares*: each row's factor in the batch mean, positive where the
score should fall and negative where it should rise.
"""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from raysynth.encoding.table import TrainingTable
from raysynth.generators.base import ProcessGroup, Rng
from raysynth.generators.nn import latent
from raysynth.generators.nn.hardware import add_product_, product
from raysynth.generators.nn.latent import Losses, RealBatch

# New Gumbel noise would cost as much as a step, so it is cut from a pool at a random offset.
GUMBEL_OFFSETS = 2**20
CRITIC_SPACE = latent.latent_search_space("critic")


class CriticSettings(latent.LatentSettings):
    critic_width: int = Field(256, ge=1, le=16_384)
    critic_steps: int = Field(2, ge=1, le=1_000)  # tuned; the paper has 5
    critic_lasso: float = Field(0.0, ge=0)
    critic_ridge: float = Field(1e-6, ge=0)
    # Straight-through Gumbel-softmax: the critic sees a one-hot draw from each softmax, as in a
    # real row, and the gradient goes back through the softmax.
    straight_through: bool = True


class AdversarialTrainer(latent.LatentTrainer):
    settings: CriticSettings

    def __init__(
        self, generator: latent.LatentGenerator, data: TrainingTable, group: ProcessGroup, rng: Rng
    ) -> None:
        super().__init__(generator, data, group, rng)
        self.critic, size = self.partner, self.settings.batch_size
        self.fake_shares = self.tensor(np.full((size, 1), 1 / size)[self.shard])
        pool = self.heads.softmaxes.width * size + GUMBEL_OFFSETS
        self.gumbels = self.tensor(rng.gumbel(size=pool if self.settings.straight_through else 0))

    def partner_shape(self) -> tuple[int, int]:
        return self.settings.critic_width, 1

    def loss(self, scores: Tensor, signed_shares: Tensor) -> tuple[Tensor, Tensor]:
        """The Wasserstein loss, a signed mean of the scores, and its gradient in them."""
        return (scores.float() * signed_shares).sum(), signed_shares

    def gumbel_noise(self, rng: Rng) -> Tensor:
        start = int(rng.integers(GUMBEL_OFFSETS))
        batch = self.gumbels[start : start - GUMBEL_OFFSETS].view(-1, self.settings.batch_size)
        return batch[:, self.shard]

    def generate(self, noise: Tensor, rng: Rng) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Fake rows (units by batch), and the generator's outputs and hidden layers behind them."""
        hidden = self.generator.hidden(self.generator.first(noise))
        outputs = self.generator.output(hidden)
        if not self.settings.straight_through:
            return self.heads.activate_(outputs), outputs, hidden
        outputs[: self.heads.softmaxes.width] += self.gumbel_noise(rng)
        return self.heads.softmaxes.one_hot(self.heads.activate_(outputs)), outputs, hidden

    def fake(self, rng: Rng) -> Tensor:
        return self.generate(self.noise(rng), rng)[0]

    def critic_gradient(self, real: RealBatch, fake: Tensor) -> Losses:
        """Set the critic's gradient, which lowers its scores of fake rows and raises real ones."""
        critic = self.critic
        hidden = critic.hidden(torch.cat([critic.first(fake.T), critic.first(real.rows)]))
        loss, top = self.loss(critic.output(hidden).T, torch.cat([self.fake_shares, -real.shares]))
        deltas = critic.deltas(hidden, top)
        critic.set_gradients(self.first_gradient(deltas[0], fake, real), hidden, deltas)
        return {"critic_loss": loss}

    def first_gradient(self, delta: Tensor, fake: Tensor, real: RealBatch) -> Tensor:
        """The gradient of the critic's first matrix, from the deltas of fake, then real rows."""
        size = len(real.rows)
        return add_product_(product(delta[:size].T, fake.T), delta[size : 2 * size].T, real.rows)

    def generator_gradient(self, noise: Tensor, rng: Rng) -> Tensor:
        """Set the generator's gradient, which raises the scores of fake rows; return the loss."""
        fake, outputs, hidden = self.generate(noise, rng)
        judged = self.critic.hidden(self.critic.first(fake.T))
        loss, top = self.loss(self.critic.output(judged).T, -self.fake_shares)
        in_rows = product(self.critic.matrices[0].T, self.critic.deltas(judged, top)[0].T)
        self.generator.backward(noise, hidden, self.heads.backward_(in_rows, outputs).T)
        return loss

    def generator_step(self, rng: Rng) -> Losses:
        loss = self.generator_gradient(self.noise(rng), rng)
        self.update(self.generator, self.settings.generator_lasso, self.settings.generator_ridge)
        return {"generator_loss": loss}
