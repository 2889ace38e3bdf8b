"""The generators, by the names that users give them.

Annoye and Heuchenne (2025) is "Generating survey databases with Wasserstein Generative Adversarial
Networks".
"""

from importlib import import_module
from typing import TYPE_CHECKING

from raysynth.errors import InputError

if TYPE_CHECKING:
    from raysynth.generators.base import Generator

DEFAULT = "auto"

# A line here (module.Class) adds a generator to fit, run, compare and the contract tests.
GENERATORS = {
    "auto": "mixture.Mixture",
    "autoregressive": "made.Made",
    "trees": "cart.Cart",
    "wgan-gp": "wgan_gp.WganGp",
    "wgan-cp": "wgan_cp.WganCp",
    "wgan-qt": "wgan_qt.WganQt",
    "gan": "gan.Gan",
    "vae": "vae.Vae",
}


def generator_class(name: str) -> "type[Generator]":
    if name not in GENERATORS:
        raise InputError(f"unknown model {name!r}; the valid ones are {', '.join(GENERATORS)}")
    module, _, attribute = GENERATORS[name].rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
