"""`raysynth run`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from raysynth.cli.arguments import MISSED_THRESHOLD, add_data_arguments, add_output_arguments, say
from raysynth.cli.jobs import add_job_arguments, addresses_from, job_from
from raysynth.generators import GENERATORS

if TYPE_CHECKING:
    from raysynth.jobs.job import Job


def add_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser, help="the survey file, or a job file that ends in .toml")
    add_output_arguments(parser)
    parser.add_argument("--model", choices=GENERATORS)
    add_job_arguments(parser)


def run(arguments: Namespace) -> int:
    return carry_out(job_from(arguments), arguments)


def carry_out(job: "Job", arguments: Namespace) -> int:
    from raysynth.jobs.run import run_job

    outcome = run_job(job, arguments.out, arguments.overwrite, addresses_from(arguments), say)
    print(outcome.evaluation.summary())
    print(f"Report: {outcome.folder['report.html']}")
    if outcome.registered is None:
        print("A threshold was missed, so no file was released and no model registered.")
        return MISSED_THRESHOLD
    print(f"Synthetic file: {outcome.folder.synthetic} (share nothing outside its folder)")
    print(f"Registered model: {outcome.registered} (`raysynth ui` shows the trials)")
    return 0
