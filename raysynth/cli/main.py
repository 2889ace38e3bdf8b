"""The `raysynth` command."""

from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from raysynth.cli.arguments import BAD_INPUT, FAILED, INTERRUPTED, check_weight, say
from raysynth.errors import InputError, RaysynthError
from raysynth.spinning import spin_briefly

# Each has a module here, which imports what is slow only once it runs.
VERBS = {
    "demo": "run the whole job on a simulated labour force survey",
    "run": "search, fit, sample and score, tracked in MLflow",
    "schema": "write an editable description of a survey's columns",
    "fit": "fit one model, without a search",
    "sample": "draw synthetic rows from a model",
    "rules": "list the rules that a model learned",
    "evaluate": "score a synthetic file from any tool",
    "compare": "tune several generators on one split, and score them alike",
    "retrain": "fit a challenger to each new wave, and promote it if it is better",
    "champion": "list a job's registered models, or go back to one",
    "ui": "open the tracked runs in MLflow",
}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def parser() -> Parser:
    whole = Parser(prog="raysynth", description="Synthetic surveys that respect sampling weights.")
    verbs = whole.add_subparsers(required=True, metavar="VERB")
    for name, purpose in VERBS.items():
        module = import_module(f"raysynth.cli.{name}")
        verb = verbs.add_parser(name, help=purpose, description=purpose)
        module.add_arguments(verb)
        verb.set_defaults(run=module.run)
    return whole


def main(argv: Sequence[str] | None = None) -> int:
    spin_briefly()
    try:
        arguments = parser().parse_args(argv)
        check_weight(arguments)
        return int(arguments.run(arguments))
    except (RaysynthError, OSError) as error:
        say(f"raysynth: {error}")
        bad_input = InputError | FileNotFoundError | NotADirectoryError | PermissionError
        return BAD_INPUT if isinstance(error, bad_input) else FAILED
    except KeyboardInterrupt:
        say("raysynth: interrupted")
        return INTERRUPTED
