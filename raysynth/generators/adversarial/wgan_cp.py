"""WGAN with weight clipping: weighted draws (Algorithm 1) or a weighted loss (Algorithm 3)."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from raysynth.encoding.table import Table
from raysynth.generators.adversarial.game import GAME_SPACE, Game, GameSettings
from raysynth.generators.adversarial.noise import NoiseGenerator, Weighting
from raysynth.generators.base import Range, SearchSpace, Team
from raysynth.rules.logic import Logic


class ClippingSettings(GameSettings):
    clip: float = Field(0.1, gt=0)
    weighting: Literal["draws", "loss"] = "draws"


class ClippingGame(Game):
    settings: ClippingSettings

    @property
    def weighting(self) -> Weighting:
        return self.settings.weighting

    def critic_step(self, rng: np.random.Generator) -> dict[str, Tensor]:
        losses = super().critic_step(rng)
        self.critic.parameters.flat.clamp_(-self.settings.clip, self.settings.clip)
        self.critic.parameters.refresh()
        return losses


class WganCp(NoiseGenerator):
    Settings = ClippingSettings
    search_space: ClassVar[SearchSpace] = {**GAME_SPACE, "clip": Range(0.01, 0.3)}

    def learner(
        self, table: Table, logic: Logic, team: Team, rng: np.random.Generator
    ) -> ClippingGame:
        return ClippingGame(self, table, team, rng)
