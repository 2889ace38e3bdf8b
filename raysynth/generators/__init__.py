"""The generators, by the names that users give them."""

from importlib import import_module
from typing import TYPE_CHECKING

from raysynth.errors import InputError

if TYPE_CHECKING:
    from raysynth.generators.base import Generator

DEFAULT = "auto"

# A line here enrols a generator in fit, run, the registry and the shared contract tests.
GENERATORS = {
    "auto": "sequential.auto.Auto",
    "autoregressive": "sequential.autoregressive.Autoregressive",
    "trees": "sequential.trees.Trees",
    "wgan-gp": "adversarial.wgan_gp.WganGp",
    "wgan-cp": "adversarial.wgan_cp.WganCp",
    "wgan-qt": "adversarial.wgan_qt.WganQt",
    "gan": "adversarial.gan.Gan",
    "vae": "adversarial.vae.Vae",
}


def generator_class(name: str) -> "type[Generator]":
    if name not in GENERATORS:
        raise InputError(f"unknown model {name!r}; the valid ones are {', '.join(GENERATORS)}")
    module, _, attribute = GENERATORS[name].rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
