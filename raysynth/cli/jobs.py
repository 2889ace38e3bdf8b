"""The verbs that run a job or show its records. Each imports what is slow only once it runs."""

import signal
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysynth.backends import Addresses
from raysynth.backends.mlflow.store import SWITCHES, open_registry, tracking_uri
from raysynth.cli import arguments as shared
from raysynth.cli.arguments import BAD_INPUT, FAILED, MISSED_THRESHOLD, count, existing, output
from raysynth.environment import environment
from raysynth.errors import InputError
from raysynth.generators import GENERATORS

if TYPE_CHECKING:
    from raysynth.jobs.job import Job

DEMO_TRIALS = 4
WAVE_EXITS = {"failed": FAILED, "refused": BAD_INPUT, "missed a threshold": MISSED_THRESHOLD}


def add_demo(parser: ArgumentParser) -> None:
    shared.add_output_arguments(parser, default=Path("raysynth-demo"))
    _add_job_arguments(parser)
    parser.set_defaults(run=_demo)


def _demo(arguments: Namespace) -> int:
    from raysynth.survey.simulated import write_simulated

    data = write_simulated(arguments.out / "simulated-survey.csv", arguments.overwrite)
    return _run(arguments, {"name": "demo", "data": data, "search": {"trials": DEMO_TRIALS}})


def add_run(parser: ArgumentParser) -> None:
    shared.add_data_arguments(parser, help="the survey file, or a job file that ends in .toml")
    shared.add_output_arguments(parser)
    parser.add_argument("--model", choices=GENERATORS)
    _add_job_arguments(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace, base: dict[str, Any] | None = None) -> int:
    job = job_from(arguments, base)
    from raysynth.jobs.run import run_job

    result = run_job(job, arguments.out, arguments.overwrite, _addresses(arguments))
    print(result.evaluation.summary())
    print(f"Report: {result.folder['report.html']}")
    if result.registered is None:
        print("A threshold was missed, so no file was released and no model registered.")
        return MISSED_THRESHOLD
    print(f"Synthetic file: {result.folder.synthetic} (share nothing outside its folder)")
    print(f"Registered model: {result.registered} (`raysynth ui` shows the trials)")
    return 0


def add_compare(parser: ArgumentParser) -> None:
    shared.add_data_arguments(parser, help="a job file that ends in .toml, or the survey file")
    shared.add_output_arguments(parser, default=Path("raysynth-comparison"))
    _add_job_arguments(parser)
    parser.set_defaults(run=_compare)


def _compare(arguments: Namespace) -> int:
    from raysynth.jobs.compare import PAGE, compare

    result = compare(job_from(arguments), arguments.out, arguments.overwrite, _addresses(arguments))
    print(f"{result.summary()}\nTables and figures: {arguments.out / PAGE}")
    return FAILED if any(one.failure for one in result.contenders) else 0


def add_retrain(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=existing, metavar="JOB.toml", help="its data.path holds the waves")
    add("--out", type=output, help="default: JOB-waves, beside the job file")
    add("--afresh", action="store_true", help="take the latest wave as the first")
    _add_job_arguments(parser)
    parser.set_defaults(run=_retrain)


def _retrain(arguments: Namespace) -> int:
    file = arguments.data
    if not shared.is_job(file):
        raise InputError(f"{file} is no job file; retrain takes one that ends in .toml")
    from raysynth.jobs.job import title_from
    from raysynth.jobs.retrain import retrain

    job = job_from(arguments)
    job = job.model_copy(update={"name": job.name or title_from(file)})
    out, exits = arguments.out or file.with_name(f"{file.stem}-waves"), []
    for wave, result in retrain(job, out, arguments.afresh, _addresses(arguments)):
        print(f"{wave}: {result.status}", *result.lines, sep="\n  ", flush=True)
        exits.append(WAVE_EXITS.get(result.status))
    return min(filter(None, exits), default=0)


def add_champion(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the job's name")
    parser.add_argument("--version", type=count, metavar="N", help="make this one the champion")
    _add_tracking_argument(parser)
    parser.set_defaults(run=_champion)


def _champion(arguments: Namespace) -> int:
    with open_registry(arguments.tracking_uri, arguments.name, create=False) as registry:
        if arguments.version is not None:
            registry.promote(arguments.version)
        if not (versions := registry.versions()):
            raise InputError(f"no model is registered as {arguments.name!r}")
    for one in versions:
        facts = [one.tags.get(name, "-") for name in ("wave", "model", "start", "code")]
        print(one.number, *facts, *["champion"] * one.champion, sep="\t")
    return 0


def add_ui(parser: ArgumentParser) -> None:
    _add_tracking_argument(parser)
    parser.add_argument("--port", type=count, default=5000)
    parser.set_defaults(run=_ui)


def _ui(arguments: Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `kill` acts as Ctrl-C does
    with environment(SWITCHES), suppress(KeyboardInterrupt):
        from raysynth.backends.mlflow.ui import serve

        serve(tracking_uri(arguments.tracking_uri), arguments.port)
    return 0


def _add_job_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--trials", type=count, metavar="N", help="default 8; 0 for no search")
    parser.add_argument("--minutes", type=float, metavar="M", help="a time limit for the search")
    shared.add_seed_argument(parser)
    shared.add_set_argument(parser)
    parser.add_argument("--ray-address", metavar="ADDRESS", help="default: start Ray locally")
    _add_tracking_argument(parser)


def _add_tracking_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--tracking-uri", metavar="URI", help="default: SQLite, in this folder")


def job_from(arguments: Namespace, base: dict[str, Any] | None = None) -> "Job":
    """The job file, with the command line on top. `base` is the job of a verb without DATA."""
    from raysynth.jobs.job import read_job

    file = None
    if base is None:
        file = arguments.data if shared.is_job(arguments.data) else None
        base = {"data": shared.data_options(arguments) | ({} if file else {"path": arguments.data})}
    # A plain key is a setting of the model; a dotted one names a table of the job file.
    chosen = shared.settings_from(arguments)
    tables = {key: value for key, value in chosen.items() if isinstance(value, dict)}
    plain = {"settings": {key: value for key, value in chosen.items() if key not in tables}}
    flags = _given(arguments, "model", "seed") | {"search": _given(arguments, "trials", "minutes")}
    return read_job(file, base, tables, plain, flags)


def _addresses(arguments: Namespace) -> Addresses:
    return Addresses(arguments.ray_address, arguments.tracking_uri)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := vars(arguments).get(name)) is not None}
