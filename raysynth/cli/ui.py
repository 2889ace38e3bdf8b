"""`raysynth ui`."""

import signal
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from raysynth.backends.mlflow.store import SWITCHES, tracking_uri
from raysynth.cli.arguments import add_tracking_argument, count, say
from raysynth.environment import environment


def add_arguments(parser: ArgumentParser) -> None:
    add_tracking_argument(parser)
    parser.add_argument("--port", type=count, default=5000)


def run(arguments: Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `kill` acts as Ctrl-C does
    with environment(SWITCHES), suppress(KeyboardInterrupt):
        from raysynth.backends.mlflow.ui import serve

        serve(tracking_uri(arguments.tracking_uri), arguments.port, say)
    return 0
