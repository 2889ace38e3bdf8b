"""WGAN-CP: the Wasserstein GAN with weight clipping (Arjovsky, Chintala and Bottou, 2017).

The critic f minimises mean f(g(z)) - mean f(x), and the generator g minimises -mean f(g(z)).
Clipping the critic's parameters keeps it Lipschitz. The sampling weights act in the draw of the
real rows x or in their mean: Algorithms 1 and 3 of Annoye and Heuchenne (2025).
"""

from typing import ClassVar, Literal

from pydantic import Field

from raysynth.generators.base import Range, Rng, SearchSpace
from raysynth.generators.nn.adversarial import CRITIC_SPACE, AdversarialTrainer, CriticSettings
from raysynth.generators.nn.latent import LatentGenerator, Losses


class WganCpSettings(CriticSettings):
    clip: float = Field(0.1, gt=0)
    weighting: Literal["draws", "loss"] = "draws"


class WganCpTrainer(AdversarialTrainer):
    settings: WganCpSettings

    def step(self, rng: Rng) -> Losses:
        for _ in range(self.settings.critic_steps):
            losses = self.critic_gradient(self.real(rng, self.settings.weighting), self.fake(rng))
            self.update(self.critic, self.settings.critic_lasso, self.settings.critic_ridge)
            self.critic.parameters.flat.clamp_(-self.settings.clip, self.settings.clip)
            self.critic.parameters.refresh()
        return losses | self.generator_step(rng)


class WganCp(LatentGenerator):
    Settings, trainer_class = WganCpSettings, WganCpTrainer
    search_space: ClassVar[SearchSpace] = {**CRITIC_SPACE, "clip": Range(0.01, 0.3)}
