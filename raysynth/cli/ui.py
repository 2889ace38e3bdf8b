"""`raysynth ui`."""

from argparse import ArgumentParser, Namespace

from raysynth.cli.arguments import add_tracking_argument, count, say
from raysynth.tracking.store import serve_ui, tracking_uri


def add_arguments(parser: ArgumentParser) -> None:
    add_tracking_argument(parser)
    parser.add_argument("--port", type=count, default=5000)


def run(arguments: Namespace) -> int:
    return serve_ui(tracking_uri(arguments.tracking_uri), arguments.port, say)
