"""`raysynth ui`."""

from argparse import ArgumentParser, Namespace

from raysynth.cli.arguments import count, say
from raysynth.tracking.store import serve_ui, tracking_uri


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--tracking-uri", metavar="URI", help="default: SQLite, in this folder")
    parser.add_argument("--port", type=count, default=5000)


def run(arguments: Namespace) -> int:
    return serve_ui(tracking_uri(arguments.tracking_uri), arguments.port, say)
