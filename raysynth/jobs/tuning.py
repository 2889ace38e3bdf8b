"""From a job's parts to its final model: search, and refit the winner. Neither is done twice."""

from typing import TYPE_CHECKING, Any, NamedTuple

from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.jobs.progress import Bar
from raysynth.jobs.services import Services
from raysynth.jobs.trials import Trials
from raysynth.metrics.core.reference import Reference
from raysynth.synthesizer import Synthesizer, load

if TYPE_CHECKING:
    from raysynth.backends.mlflow.runs import Run

Point = dict[str, Any]


class Tuned(NamedTuple):
    model: Synthesizer
    costs: dict[str, float]  # CPU seconds of training, without Ray's start and the scoring


def tune_and_fit(
    job: Job,
    parts: DataSplit,
    services: Services,
    run: "Run",
    first: Point | None = None,
    start: Synthesizer | None = None,
) -> Tuned:
    """`first` takes the defaults' place, and `start` lends the final fit its parameters."""
    journal, name = services.work.journal, run.path.replace(" ", "-")
    if not journal.find("searched", run=run.path):
        point, seconds = first or {}, 0.0
        if parts.search and job.space():
            point, seconds = search(job, parts.search, services, run, name, first)
        journal.add("searched", run=run.path, point=point, seconds=seconds)
    (searched,) = journal.find("searched", run=run.path)
    settings = job.model_settings(searched["point"], job.final).model_dump()
    run.log_settings({"model": job.model, **settings})

    saved = services.work.folder / name / "fitted"
    if not (journal.find("fitted", run=run.path) and saved.exists()):
        journal.check_room()
        reports = []
        with Bar("Final fit") as bar:

            def follow(report: dict[str, Any]) -> None:
                run.log_points(report["curve"])
                reports.append(report)
                bar.show(report["epoch"] / report["epochs"])

            model = services.cluster.fit(
                name, parts.fitted, job.model, settings, job.seed, start, follow
            )
        model.save(saved, overwrite=True)
        journal.add("fitted", run=run.path, seconds=reports[-1]["cpu_seconds"])
    fitted = journal.find("fitted", run=run.path)[-1]
    costs = {"search_cpu_seconds": searched["seconds"], "fit_cpu_seconds": fitted["seconds"]}
    run.log_points([(0, costs)])
    return Tuned(load(saved), costs)


def search(
    job: Job, reference: Reference, services: Services, run: "Run", name: str, first: Point | None
) -> tuple[Point, float]:
    """The winner's point in the search space, and the CPU seconds of all trials."""
    say, settings = services.work.say, job.search
    with Bar("Search") as bar:
        trials = Trials(job, run, services.work.journal, bar)
        if settings.minutes:
            left = settings.minutes - trials.earlier_seconds / 60
            settings = settings.model_copy(update={"minutes": left})
        if settings.minutes is None or settings.minutes > 0:
            fit, tried = (job.model, job.settings, job.seed), first or job.first_point()
            services.cluster.search(name, reference, *fit, job.space(), tried, settings, trials)
    winner = trials.winner()
    for _, trial in sorted(trials.trials.items()):
        score = f", objective {trial.scores['objective']:.4f}" if trial.scores else ""
        reason = f" ({trial.reason})" if trial.status == "failed" else ""
        say(f"{trial.name}: {trial.status}{reason}{score}{', the winner' * (trial is winner)}")
    seconds = sum(trial.cpu_seconds for trial in trials.trials.values())
    if winner is None:
        say("No trial was scored in the time given, so the settings stay as they were.")
        return first or {}, seconds
    run.tag("winner", winner.name)
    return winner.point, seconds
