"""The vanilla GAN, with or without sampling weights (section 5.2): binary cross-entropy."""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import softplus

from raysynth.encoding.table import Table
from raysynth.generators.adversarial.game import GAME_SPACE, Game, GameSettings
from raysynth.generators.adversarial.noise import NoiseGenerator, Real, Weighting
from raysynth.generators.base import SearchSpace, Team
from raysynth.rules.logic import Logic


class VanillaSettings(GameSettings):
    critic_steps: int = Field(1, ge=1, le=1_000)
    weighted: bool = True

    @model_validator(mode="before")
    @classmethod
    def _calibrate_if_weighted(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Calibration would bring the weights back."""
        return values | {"calibrate": False} if values.get("weighted") is False else values


class VanillaGame(Game):
    settings: VanillaSettings

    @property
    def weighting(self) -> Weighting:
        return "draws" if self.settings.weighted else "none"

    def critic_loss(self, scores: Tensor, real: Real) -> tuple[Tensor, Tensor]:
        return _cross_entropy(scores, torch.cat([self.fake_shares, -real.shares]))

    def generator_loss(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        return _cross_entropy(scores, -self.fake_shares)


def _cross_entropy(logits: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The loss and its gradient. A row's share is negative where its label is "real"."""
    wrong = logits.float() * shares.sign()
    return (softplus(wrong) * shares.abs()).sum(), (wrong.sigmoid() * shares).to(shares.dtype)


class Gan(NoiseGenerator):
    Settings = VanillaSettings
    search_space: ClassVar[SearchSpace] = GAME_SPACE

    def learner(
        self, table: Table, logic: Logic, team: Team, rng: np.random.Generator
    ) -> VanillaGame:
        return VanillaGame(self, table, team, rng)
