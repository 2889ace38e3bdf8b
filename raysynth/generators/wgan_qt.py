"""WGAN-QT: WGAN-GP with a quantile transformer (Annoye and Heuchenne, 2025, section 3.5).

A number x enters as Phi^-1(F(x)), scaled to [0, 1], where F is its weighted distribution function
(equation 11; see `nn.heads.bin_positions`). Its output unit ends in a sigmoid.
"""

from typing import Literal

from raysynth.generators.wgan_gp import WganGp, WganGpSettings


class WganQtSettings(WganGpSettings):
    numbers: Literal["normal"] = "normal"


class WganQt(WganGp):
    Settings = WganQtSettings
