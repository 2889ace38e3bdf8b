"""`raysynth demo`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from raysynth.cli.arguments import add_output_arguments
from raysynth.cli.jobs import add_job_arguments, job_from
from raysynth.cli.run import carry_out

TRIALS = 4


def add_arguments(parser: ArgumentParser) -> None:
    add_output_arguments(parser, default=Path("raysynth-demo"))
    add_job_arguments(parser)


def run(arguments: Namespace) -> int:
    from raysynth.survey.simulated import write_simulated

    data = write_simulated(arguments.out / "simulated-survey.csv", arguments.overwrite)
    job = job_from(arguments, {"name": "demo", "data": data, "search": {"trials": TRIALS}})
    return carry_out(job, arguments)
