"""From a job's survey to its final model: split, search, refit the winner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from raysynth.errors import InputError
from raysynth.evaluation import Evaluation, evaluate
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
    def of(cls, survey: Survey, job: Job) -> "Parts":
        """Split the survey, and refuse whatever in the job does not fit it."""
        job.model_settings(job.final).check(survey)
        job.evaluation.check(survey)
        if job.release.oversample and not generator_class(job.model).uses_weight_class:
            raise InputError(f"setting release.oversample: model {job.model!r} cannot keep it")
        fitted, test = survey.split(job.split.test, job.seed) if job.split.test else (survey, None)
        searching = job.search.most_trials != 0 and job.space()
        search = fitted.split(job.split.validation, job.seed + 1) if searching else None
        job.model_settings().check_size(search[0] if search else fitted)
        return cls(survey, fitted, test, search)


def tune_and_fit(job: Job, parts: Parts, cluster: "Cluster", run: "Run", say: Say) -> Synthesizer:
    point = _search(job, *parts.search, cluster, run, say) if parts.search else {}
    settings = job.model_settings(point, job.final).model_dump()
    run.log_settings({"model": job.model, **settings})
    with Bar("Final fit") as bar:

        def follow(report: dict[str, Any]) -> None:
            run.log_points(report["curve"])
            bar.show(report["epoch"] / report["epochs"])

        return cluster.fit(parts.fitted, job.model, settings, job.seed, follow)


def score(job: Job, parts: Parts, synthetic: pd.DataFrame, cluster: "Cluster") -> Evaluation:
    cluster.pool.hold(Reference(parts.fitted, parts.test))
    chosen = job.evaluation.model_dump(exclude_unset=True)
    return evaluate(parts.fitted, synthetic, parts.test, pool=cluster.pool, **chosen)


def _search(
    job: Job, train: Survey, validation: Survey, cluster: "Cluster", run: "Run", say: Say
) -> dict[str, Any]:
    """The winner's point in the search space."""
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
    if winner is None:
        say("No trial was scored in the time given, so the default settings stand.")
        return {}
    run.tag("winner", winner.name)
    return winner.point
