"""A job, from a job file and the command line."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from raysynth.cli.arguments import (
    add_seed_argument,
    add_set_argument,
    add_tracking_argument,
    count,
    data_options,
    is_job,
    settings_from,
)

if TYPE_CHECKING:
    from raysynth.jobs.job import Job
    from raysynth.jobs.services import Addresses


def add_job_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--trials", type=count, metavar="N", help="default 8; 0 for no search")
    parser.add_argument("--minutes", type=float, metavar="M", help="a time limit for the search")
    add_seed_argument(parser)
    add_set_argument(parser)
    parser.add_argument("--ray-address", metavar="ADDRESS", help="default: start Ray locally")
    add_tracking_argument(parser)


def job_from(arguments: Namespace, base: dict[str, Any] | None = None) -> "Job":
    """`base` is the job of a verb that takes no DATA."""
    from raysynth.jobs.job import read_job

    file = None
    if base is None:
        file = arguments.data if is_job(arguments.data) else None
        base = {"data": data_options(arguments) | ({} if file else {"path": arguments.data})}
    # A plain key is a setting of the model; a dotted one names a table of the job file.
    chosen = settings_from(arguments)
    tables = {key: value for key, value in chosen.items() if isinstance(value, dict)}
    plain = {"settings": {key: value for key, value in chosen.items() if key not in tables}}
    flags = _given(arguments, "model", "seed") | {"search": _given(arguments, "trials", "minutes")}
    return read_job(file, base, tables, plain, flags)


def addresses_from(arguments: Namespace) -> "Addresses":
    from raysynth.jobs.services import Addresses

    return Addresses(arguments.ray_address, arguments.tracking_uri)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := vars(arguments).get(name)) is not None}
