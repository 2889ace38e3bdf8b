"""The vanilla GAN (Goodfellow et al., 2014), as in Annoye and Heuchenne (2025), section 5.2.

With D = sigmoid(critic), the discriminator minimises -mean log D(x) - mean log(1 - D(g(z))), and
the generator g minimises -mean log D(g(z)). Real rows x are drawn by sampling weight if `weighted`.
"""

from typing import Any

from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import softplus

from raysynth.generators.base import Rng
from raysynth.generators.nn.adversarial import CRITIC_SPACE, AdversarialTrainer, CriticSettings
from raysynth.generators.nn.latent import LatentGenerator, Losses


class GanSettings(CriticSettings):
    critic_steps: int = Field(1, ge=1, le=1_000)
    weighted: bool = True

    @model_validator(mode="before")
    @classmethod
    def _calibrate_if_weighted(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Calibration aims at weighted shares, so it would undo `weighted = false`."""
        return values | {"calibrate": False} if values.get("weighted") is False else values


class GanTrainer(AdversarialTrainer):
    settings: GanSettings

    def loss(self, scores: Tensor, signed_shares: Tensor) -> tuple[Tensor, Tensor]:
        """Binary cross-entropy and its gradient. A negative share marks the label "real"."""
        wrong = scores.float() * signed_shares.sign()  # the logit of the wrong label
        gradient = (wrong.sigmoid() * signed_shares).to(signed_shares.dtype)
        return (softplus(wrong) * signed_shares.abs()).sum(), gradient

    def step(self, rng: Rng) -> Losses:
        for _ in range(self.settings.critic_steps):
            real = self.real(rng, "draws" if self.settings.weighted else "none")
            losses = self.critic_gradient(real, self.fake(rng))
            self.update(self.critic, self.settings.critic_lasso, self.settings.critic_ridge)
        return losses | self.generator_step(rng)


class Gan(LatentGenerator):
    Settings, trainer_class, search_space = GanSettings, GanTrainer, CRITIC_SPACE
