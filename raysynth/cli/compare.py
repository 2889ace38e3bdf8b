"""`raysynth compare`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from raysynth.cli.arguments import add_data_arguments, add_output_arguments, say
from raysynth.cli.jobs import add_job_arguments, addresses_from, job_from


def add_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser, help="a job file that ends in .toml, or the survey file")
    add_output_arguments(parser, default=Path("raysynth-comparison"))
    add_job_arguments(parser)


def run(arguments: Namespace) -> int:
    from raysynth.jobs.compare import PAGE, compare

    job, addresses = job_from(arguments), addresses_from(arguments)
    result = compare(job, arguments.out, arguments.overwrite, addresses, say)
    print(f"{result.summary()}\nTables and figures: {arguments.out / PAGE}")
    return int(any(one.failure for one in result.contenders))
