"""WGAN-GP on weighted normal quantiles of the numbers, with sigmoid outputs (section 3.5)."""

from typing import Literal

from raysynth.generators.adversarial.wgan_gp import PenaltySettings, WganGp


class QuantileSettings(PenaltySettings):
    numbers: Literal["normal"] = "normal"


class WganQt(WganGp):
    Settings = QuantileSettings
