"""From a job's survey to its final model: split, search, refit the winner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from raysynth.errors import InputError
from raysynth.evaluation import Evaluation, check_holdout, evaluate
from raysynth.generators import generator_class
from raysynth.metrics.reference import Reference
from raysynth.study.job import Job
from raysynth.study.progress import Bar
from raysynth.study.trials import Trials
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer

if TYPE_CHECKING:
    from raysynth.cluster.cluster import Cluster
    from raysynth.tracking.runs import Run

Say = Callable[[str], None]


@dataclass(frozen=True)
class Parts:
    """The final model is fitted on `fitted`; a search splits that once more."""

    whole: Survey
    fitted: Survey
    test: Survey | None
    search: tuple[Survey, Survey] | None

    @classmethod
    def of(cls, survey: Survey, job: Job, search: bool) -> "Parts":
        fitted, test = survey, None
        if job.data.holdout:
            test = survey.read_like(job.data.holdout)
        elif job.split.test:
            fitted, test = survey.split(job.split.test, job.seed)
        check_holdout(Reference(fitted, test))
        search &= job.search.most_trials != 0
        halves = fitted.split(job.split.validation, job.seed + 1) if search else None
        return cls(survey, fitted, test, halves)

    def check(self, job: Job) -> None:
        """Refuse whatever in the job does not fit the survey."""
        job.model_settings(job.final).check(self.whole)
        job.evaluation.check(self.whole)
        if job.release.oversample and not generator_class(job.model).sequential:
            raise InputError(f"setting release.oversample: model {job.model!r} cannot keep it")
        job.model_settings().check_size(self.search[0] if self.search else self.fitted)


class Tuned(NamedTuple):
    model: Synthesizer
    costs: dict[str, float]  # CPU seconds of training, without Ray's start and the scoring


def tune_and_fit(job: Job, parts: Parts, cluster: "Cluster", run: "Run", say: Say) -> Tuned:
    point: dict[str, Any] = {}
    costs = {"search_cpu_seconds": 0.0}
    if parts.search and job.space():
        point, costs["search_cpu_seconds"] = _search(job, *parts.search, cluster, run, say)
    settings = job.model_settings(point, job.final).model_dump()
    run.log_settings({"model": job.model, **settings})
    with Bar("Final fit") as bar:

        def follow(report: dict[str, Any]) -> None:
            run.log_points(report["curve"])
            costs["fit_cpu_seconds"] = report["cpu_seconds"]
            bar.show(report["epoch"] / report["epochs"])

        model = cluster.fit(parts.fitted, job.model, settings, job.seed, follow)
    run.log_points([(0, costs)])
    return Tuned(model, costs)


def score(job: Job, parts: Parts, synthetic: pd.DataFrame, cluster: "Cluster") -> Evaluation:
    cluster.pool.hold(Reference(parts.fitted, parts.test))
    chosen = job.evaluation.model_dump(exclude_unset=True)
    return evaluate(parts.fitted, synthetic, parts.test, pool=cluster.pool, **chosen)


def _search(
    job: Job, train: Survey, validation: Survey, cluster: "Cluster", run: "Run", say: Say
) -> tuple[dict[str, Any], float]:
    """The winner's point in the search space, and the CPU seconds of all trials."""
    with Bar("Search") as bar:
        trials = Trials(job, run, bar)
        cluster.pool.hold(Reference(train, validation))
        fit = cluster.trial(train, job.model, job.settings, job.seed, job.search)
        cluster.search(fit, job.space(), job.first_point(), job.search, trials)
    winner = trials.winner()
    for trial in trials.trials.values():
        score = f", objective {trial.scores['objective']:.4f}" if trial.scores else ""
        reason = f" ({trial.reason})" if trial.status == "failed" else ""
        say(f"{trial.name}: {trial.status}{reason}{score}{', the winner' * (trial is winner)}")
    seconds = sum(trial.cpu_seconds for trial in trials.trials.values())
    if winner is None:
        say("No trial was scored in the time given, so the default settings stand.")
        return {}, seconds
    run.tag("winner", winner.name)
    return winner.point, seconds
