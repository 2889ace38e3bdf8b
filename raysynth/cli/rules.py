"""`raysynth rules`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model folder")
    parser.add_argument("--all", action="store_true", help="also the rules that may give way")


def run(arguments: Namespace) -> int:
    from raysynth.synthesizer import load

    print(*load(arguments.model).rules(firm_only=not arguments.all), sep="\n")
    return 0
