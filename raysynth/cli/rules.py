"""`raysynth rules`."""

from argparse import ArgumentParser, Namespace

from raysynth.cli.arguments import existing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=existing, metavar="MODEL", help="a model folder")
    parser.add_argument("--all", action="store_true", help="also the rules that may give way")


def run(arguments: Namespace) -> int:
    from raysynth.synthesizer import load

    print(*load(arguments.model).rules(firm_only=not arguments.all), sep="\n")
    return 0
