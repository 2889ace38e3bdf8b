"""The `raysynth` command."""

import logging
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import NoReturn

from raysynth.cli import jobs, models
from raysynth.cli.arguments import BAD_INPUT, FAILED, INTERRUPTED, check_weight
from raysynth.environment import limit_spinning
from raysynth.errors import InputError, RaysynthError, safe_traceback
from raysynth.messages import log, messages_on_stderr

# Each function adds the verb's arguments, and sets `run` to the function that carries it out.
VERBS = {
    "demo": (jobs.add_demo, "run the whole job on a simulated labour force survey"),
    "run": (jobs.add_run, "search, fit, sample and score, tracked in MLflow"),
    "schema": (models.add_schema, "write an editable description of a survey's columns"),
    "fit": (models.add_fit, "fit one model, without a search"),
    "sample": (models.add_sample, "draw synthetic rows from a model"),
    "rules": (models.add_rules, "list the rules that a model learned"),
    "evaluate": (models.add_evaluate, "score a synthetic file from any tool"),
    "compare": (jobs.add_compare, "tune several generators on one split, and score them alike"),
    "retrain": (
        jobs.add_retrain,
        "fit a challenger to each new wave, and promote it if it is better",
    ),
    "champion": (jobs.add_champion, "list a job's registered models, or go back to one"),
    "ui": (jobs.add_ui, "open the tracked runs in MLflow"),
}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def parser() -> Parser:
    whole = Parser(prog="raysynth", description="Synthetic surveys that respect sampling weights.")
    whole.add_argument("--debug", action="store_true", help="show tracebacks that quote no answer")
    verbs = whole.add_subparsers(required=True, metavar="VERB")
    for name, (add_arguments, purpose) in VERBS.items():
        add_arguments(verbs.add_parser(name, help=purpose, description=purpose))
    return whole


def main(argv: Sequence[str] | None = None) -> int:
    limit_spinning()
    with messages_on_stderr():
        try:
            arguments = parser().parse_args(argv)
            if arguments.debug:
                log.setLevel(logging.DEBUG)
            check_weight(arguments)
            return int(arguments.run(arguments))
        except (Exception, KeyboardInterrupt) as error:
            message, status = _explained(error)
            log.debug(safe_traceback(error))
            log.error(f"raysynth: {message}")
            return status


def _explained(error: BaseException) -> tuple[str, int]:
    """One line, and the exit status. Another library's message might quote an answer."""
    if isinstance(error, InputError | FileNotFoundError | NotADirectoryError | PermissionError):
        return str(error), BAD_INPUT
    if isinstance(error, RaysynthError | OSError):
        return str(error), FAILED
    if isinstance(error, KeyboardInterrupt):
        return "interrupted", INTERRUPTED
    return f"unexpected {type(error).__name__}; `raysynth --debug VERB ...` shows where", FAILED
