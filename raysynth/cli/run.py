"""`raysynth run`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from raysynth.cli.arguments import (
    add_data_arguments,
    add_output_arguments,
    add_seed_argument,
    add_set_argument,
    count,
    data_options,
    say,
    settings_from,
)
from raysynth.generators import GENERATORS

MISSED = 3


def add_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser, help="the survey file, or a job file that ends in .toml")
    add_output_arguments(parser)
    add_job_arguments(parser)


def add_job_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", choices=GENERATORS)
    parser.add_argument("--trials", type=count, metavar="N", help="default 8; 0 for no search")
    parser.add_argument("--minutes", type=float, metavar="M", help="a time limit for the search")
    add_seed_argument(parser)
    add_set_argument(parser)
    parser.add_argument("--ray-address", metavar="ADDRESS", help="default: start Ray locally")
    parser.add_argument("--tracking-uri", metavar="URI", help="default: SQLite, in this folder")


def run(arguments: Namespace) -> int:
    data = data_options(arguments)
    if arguments.data.suffix.lower() == ".toml":
        return run_with(arguments, arguments.data, {"data": data})
    return run_with(arguments, None, {"data": data | {"path": arguments.data}})


def run_with(arguments: Namespace, job_file: Path | None, changes: dict[str, Any]) -> int:
    from raysynth.study.job import read_job
    from raysynth.study.run import run_job
    from raysynth.study.services import Addresses

    # A plain key is a setting of the model; a dotted one names a table of the job file.
    chosen = settings_from(arguments)
    tables = {key: value for key, value in chosen.items() if isinstance(value, dict)}
    plain = {"settings": {key: value for key, value in chosen.items() if key not in tables}}
    flags = _given(arguments, "model", "seed") | {"search": _given(arguments, "trials", "minutes")}
    job = read_job(job_file, changes, tables, plain, flags)
    addresses = Addresses(arguments.ray_address, arguments.tracking_uri)
    outcome = run_job(job, arguments.out, arguments.overwrite, addresses, say)
    print(outcome.evaluation.summary())
    print(f"Report: {outcome.folder['report.html']}")
    if outcome.registered is None:
        print("A threshold was missed, so no file was released and no model registered.")
        return MISSED
    print(f"Synthetic file: {outcome.folder.synthetic} (share nothing outside its folder)")
    print(f"Registered model: {outcome.registered} (`raysynth ui` shows the trials)")
    return 0


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
