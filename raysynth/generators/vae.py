"""VAE: the variational autoencoder (Kingma and Welling, arXiv:1312.6114).

This is Algorithm 4 of Annoye and Heuchenne (2025), in which rows x are drawn in proportion to their
sampling weights. The encoder gives a mean m and a variance v, and the decoder is the generator:

    code = m + sqrt(v) x standard normal noise
    loss = mean of reconstruction(x, decoder(code)) - sum(1 + log v - m^2 - v) / 2
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from raysynth.generators.base import Rng
from raysynth.generators.nn import latent
from raysynth.generators.nn.hardware import product
from raysynth.generators.nn.latent import Losses, RealBatch

NUMBER_PRECISION = 100.0  # 1 / (2 variance), in the normal likelihood of a number unit


class VaeSettings(latent.LatentSettings):
    noise_size: int = Field(15, ge=1, le=16_384)
    encoder_width: int = Field(256, ge=1, le=16_384)
    encoder_lasso: float = Field(0.0, ge=0)
    encoder_ridge: float = Field(1e-6, ge=0)
    # With the paper's squared error, the KL divergence dominates and relations are lost.
    reconstruction: Literal["likelihood", "squared"] = "likelihood"


class VaeTrainer(latent.LatentTrainer):
    settings: VaeSettings

    def partner_shape(self) -> tuple[int, int]:
        return self.settings.encoder_width, 2 * self.settings.noise_size

    def gradient(self, real: RealBatch, noise: Tensor) -> Losses:
        """Set both networks' gradients. `in_x` is the loss's gradient in x."""
        encoder, decoder, share = self.partner, self.generator, 1 / self.settings.batch_size
        encoded = encoder.hidden(encoder.first(real.rows))
        mean, log_variance = encoder.output(encoded).T.float().chunk(2, dim=1)
        variance = log_variance.exp()
        spread = variance.sqrt() * noise
        code = (mean + spread).to(self.hardware.dtype)
        decoded = decoder.hidden(decoder.first(code))
        outputs = self.heads.activate_(decoder.output(decoded))
        error, in_outputs = self._reconstruction(outputs, real.rows.T)
        divergence = -0.5 * (1 + log_variance - mean**2 - variance).sum()

        deltas = decoder.backward(code, decoded, in_outputs.mul_(share).T)
        in_code = product(deltas[0], decoder.matrices[0]).float()
        in_mean = in_code + share * mean
        in_log_variance = 0.5 * (in_code * spread + share * (variance - 1))
        top = torch.cat([in_mean, in_log_variance], dim=1).to(self.hardware.dtype)
        encoder.backward(real.rows, encoded, top)
        return {"reconstruction": share * error, "divergence": share * divergence}

    def _reconstruction(self, outputs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's summed loss, and its gradient before the output activations."""
        gaps, width = outputs - rows, self.heads.softmaxes.width
        if self.settings.reconstruction == "squared":
            return gaps.float().square().sum(), self.heads.backward_(2 * gaps, outputs)
        likelihoods = torch.where(rows[:width] > 0, outputs[:width], 1)
        numbers = gaps[width:]
        loss = NUMBER_PRECISION * numbers.float().square().sum()
        numbers *= 2 * NUMBER_PRECISION * self.heads.number_slopes(outputs)
        return loss - likelihoods.float().clamp_(min=1e-30).log_().sum(), gaps

    def step(self, rng: Rng) -> Losses:
        losses = self.gradient(self.real(rng), self.noise(rng))
        self.update(self.generator, self.settings.generator_lasso, self.settings.generator_ridge)
        self.update(self.partner, self.settings.encoder_lasso, self.settings.encoder_ridge)
        return losses


class Vae(latent.LatentGenerator):
    Settings, trainer_class = VaeSettings, VaeTrainer
    search_space = latent.latent_search_space("encoder")
