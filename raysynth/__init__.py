"""Synthetic surveys that respect sampling weights."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raysynth.environment import limit_spinning

if TYPE_CHECKING:
    from raysynth.errors import InputError
    from raysynth.evaluation import evaluate
    from raysynth.survey.survey import Survey, read_survey
    from raysynth.synthesizer import Synthesizer, load

__all__ = ["InputError", "Survey", "Synthesizer", "evaluate", "load", "read_survey"]

# Loaded on first use, so that `raysynth --help` does not wait for pandas and torch.
_MODULES = {
    "InputError": "errors",
    "Survey": "survey.survey",
    "Synthesizer": "synthesizer",
    "evaluate": "evaluation",
    "load": "synthesizer",
    "read_survey": "survey.survey",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'raysynth' has no attribute {name!r}")
    limit_spinning()
    return getattr(import_module(f"raysynth.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
