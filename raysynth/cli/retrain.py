"""`raysynth retrain`."""

from argparse import ArgumentParser, Namespace

from raysynth.cli.arguments import (
    BAD_INPUT,
    FAILED,
    MISSED_THRESHOLD,
    existing,
    is_job,
    output,
    say,
)
from raysynth.cli.jobs import add_job_arguments, addresses_from, job_from
from raysynth.errors import InputError

STATUSES = {"failed": FAILED, "refused": BAD_INPUT, "missed a threshold": MISSED_THRESHOLD}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data", type=existing, metavar="JOB.toml", help="its data.path holds the waves"
    )
    parser.add_argument("--out", type=output, help="default: JOB-waves, beside the job file")
    parser.add_argument("--afresh", action="store_true", help="take the latest wave as the first")
    add_job_arguments(parser)


def run(arguments: Namespace) -> int:
    file = arguments.data
    if not is_job(file):
        raise InputError(f"{file} is no job file; retrain takes one that ends in .toml")
    from raysynth.jobs.job import title_from
    from raysynth.jobs.retrain import retrain

    job = job_from(arguments)
    job = job.model_copy(update={"name": job.name or title_from(file)})
    out, statuses = arguments.out or file.with_name(f"{file.stem}-waves"), []
    for wave, outcome in retrain(job, out, arguments.afresh, addresses_from(arguments), say):
        print(f"{wave}: {outcome.status}", *outcome.lines, sep="\n  ", flush=True)
        statuses.append(STATUSES.get(outcome.status))
    return min(filter(None, statuses), default=0)
