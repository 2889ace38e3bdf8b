"""`raysynth champion`."""

from argparse import ArgumentParser, Namespace

from raysynth.backends.mlflow.store import open_registry
from raysynth.cli.arguments import add_tracking_argument, count
from raysynth.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the job's name")
    parser.add_argument("--version", type=count, metavar="N", help="make this one the champion")
    add_tracking_argument(parser)


def run(arguments: Namespace) -> int:
    with open_registry(arguments.tracking_uri, arguments.name, create=False) as registry:
        if arguments.version is not None:
            registry.crown(arguments.version)
        if not (versions := registry.versions()):
            raise InputError(f"no model is registered as {arguments.name!r}")
    for one in versions:
        facts = [one.tags.get(name, "-") for name in ("wave", "model", "start", "code")]
        print(one.number, *facts, *["champion"] * one.champion, sep="\t")
    return 0
