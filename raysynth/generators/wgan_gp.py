"""WGAN-GP: the Wasserstein GAN with gradient penalty (Gulrajani et al., 2017).

This is Algorithm 2 of Annoye and Heuchenne (2025), in which real rows x are drawn in proportion to
their sampling weights. With critic f, generator g, noise z and u ~ U(0, 1):

    mixed row        m = u x + (1 - u) g(z)
    critic loss      mean f(g(z)) - mean f(x) + penalty * mean (|grad f(m)| - 1)^2
    generator loss   -mean f(g(z))
"""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from raysynth.generators.base import Range, Rng, SearchSpace
from raysynth.generators.nn.adversarial import CRITIC_SPACE, AdversarialTrainer, CriticSettings
from raysynth.generators.nn.hardware import add_product_, product
from raysynth.generators.nn.latent import LatentGenerator, Losses, RealBatch


class WganGpSettings(CriticSettings):
    penalty: float = Field(10.0, ge=0)


class WganGpTrainer(AdversarialTrainer):
    settings: WganGpSettings

    def penalised_gradient(self, real: RealBatch, fake: Tensor, rng: Rng) -> Losses:
        """Set the gradient of the critic's loss with the gradient penalty, in one backward pass.

        A LeakyReLU critic is linear around each point, so grad f(m) = W' d, where W is the first
        matrix and d the first layer's delta. The penalty's gradient in a later matrix is that
        layer's delta times the derivative of the layer below along grad f(m): its tangent.
        """
        mix = self.tensor(rng.random((self.settings.batch_size, 1), dtype=np.float32)[self.shard])
        critic, first_matrix = self.critic, self.critic.matrices[0]
        mixed = 2 * len(mix)  # the batch holds fake rows, real rows, and from here on mixed ones
        # The first layer is linear, so mixing its outputs equals mixing the much wider rows.
        firsts = critic.first(fake.T), critic.first(real.rows)
        hidden = critic.hidden(torch.cat([*firsts, torch.lerp(*firsts, mix)]))
        scores = critic.output(hidden).T[:mixed]
        loss, top = self.loss(scores, torch.cat([self.fake_shares, -real.shares]))
        deltas = critic.deltas(hidden, torch.cat([top, torch.ones_like(mix)]))

        delta = deltas[0][mixed:]
        tangent = product(delta, product(first_matrix, first_matrix.T))  # |grad f|^2 = d' W W' d
        norm = (tangent * delta).sum(1, keepdim=True, dtype=torch.float32).clamp_(min=1e-12).sqrt_()
        strength = self.settings.penalty / self.settings.batch_size
        # The penalty's derivative in grad f(m) is `factor` times grad f(m).
        factor = (2 * strength * (1 - 1 / norm)).to(self.hardware.dtype)
        tangent *= factor
        # With tangents in place of the mixed rows' activations, the usual products give the rest.
        for layer, activations in enumerate(hidden):
            if layer:
                tangent = product(tangent, critic.matrices[layer].T)
            activations[mixed:] = tangent = critic.times_slope(tangent, activations[mixed:])

        first = self.first_gradient(deltas[0], fake, real)
        add_product_(first, product((delta * factor).T, delta), first_matrix)
        critic.set_gradients(first, hidden, deltas, bias_rows=mixed)
        return {"critic_loss": loss, "penalty": strength * (norm - 1).square().sum()}

    def step(self, rng: Rng) -> Losses:
        for _ in range(self.settings.critic_steps):
            losses = self.penalised_gradient(self.real(rng), self.fake(rng), rng)
            self.update(self.critic, self.settings.critic_lasso, self.settings.critic_ridge)
        return losses | self.generator_step(rng)


class WganGp(LatentGenerator):
    Settings: ClassVar[type[WganGpSettings]] = WganGpSettings
    trainer_class = WganGpTrainer
    search_space: ClassVar[SearchSpace] = {**CRITIC_SPACE, "penalty": Range(1.0, 20.0)}
