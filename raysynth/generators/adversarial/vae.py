"""The variational autoencoder with sampling weights (Algorithm 4). Its decoder is the generator."""

from typing import ClassVar, Literal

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
from raysynth.generators.base import Range, SearchSpace, Team
from raysynth.generators.neural.hardware import product
from raysynth.rules.logic import Logic

NUMBER_PRECISION = 100.0  # of the likelihood of a number's position: 1 / (2 variance)


class AutoencoderSettings(NoiseSettings):
    noise_size: int = Field(15, ge=1, le=16_384)
    encoder_width: int = Field(256, ge=1, le=16_384)
    encoder_lasso: float = Field(0.0, ge=0)
    encoder_ridge: float = Field(1e-6, ge=0)
    # The printed squared error is worth too little against the divergence to keep relations.
    reconstruction: Literal["likelihood", "squared"] = "likelihood"


class Autoencoder(NoiseLearner):
    settings: AutoencoderSettings

    def step(self, rng: np.random.Generator) -> dict[str, Tensor]:
        losses = self.gradient(self.real(rng), self.noise(rng))
        self.update(self.generator, self.settings.generator_lasso, self.settings.generator_ridge)
        self.update(self.other, self.settings.encoder_lasso, self.settings.encoder_ridge)
        return losses

    def gradient(self, real: Real, noise: Tensor) -> dict[str, Tensor]:
        encoder, decoder, share = self.other, self.generator, 1 / self.settings.batch_size
        encoded = encoder.hidden(encoder.first(real.rows))
        mean, log_variance = encoder.output(encoded).T.float().chunk(2, dim=1)
        variance = log_variance.exp()
        spread = variance.sqrt() * noise
        code = (mean + spread).to(self.dtype)
        decoded = decoder.hidden(decoder.first(code))
        outputs = self.heads.activate_(decoder.output(decoded))
        error, in_outputs = self._reconstruction(outputs, real.rows.T)
        divergence = -0.5 * (1 + log_variance - mean**2 - variance).sum()

        deltas = decoder.backward(code, decoded, in_outputs.mul_(share).T)
        in_code = product(deltas[0], decoder.matrices[0]).float()
        in_mean = in_code + share * mean
        in_log_variance = 0.5 * (in_code * spread + share * (variance - 1))
        top = torch.cat([in_mean, in_log_variance], dim=1).to(self.dtype)
        encoder.backward(real.rows, encoded, top)
        return {"reconstruction": share * error, "divergence": share * divergence}

    def _reconstruction(self, outputs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's summed loss, and its gradient before the output activations."""
        gaps, width = outputs - rows, self.heads.softmaxes.width
        if self.settings.reconstruction == "squared":
            return gaps.float().square().sum(), self.heads.backward_(2 * gaps, outputs)
        chances = torch.where(rows[:width] > 0, outputs[:width], 1)
        numbers = gaps[width:]
        loss = NUMBER_PRECISION * numbers.float().square().sum()
        numbers *= 2 * NUMBER_PRECISION * self.heads.number_slopes(outputs)
        return loss - chances.float().clamp_(min=1e-30).log_().sum(), gaps


class Vae(NoiseGenerator):
    Settings = AutoencoderSettings
    settings: AutoencoderSettings
    search_space: ClassVar[SearchSpace] = {
        **NOISE_SPACE,
        "encoder_width": [128, 192, 256, 384],
        "encoder_lasso": Range(1e-9, 1e-6),
        "encoder_ridge": Range(1e-8, 1e-5),
    }

    def learner(
        self, table: Table, logic: Logic, team: Team, rng: np.random.Generator
    ) -> Autoencoder:
        settings = self.settings
        return Autoencoder(self, table, team, rng, settings.encoder_width, 2 * settings.noise_size)
