"""The main job: read, split, search, refit, sample, score, release."""

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

from raysynth.cluster.session import session
from raysynth.errors import InputError
from raysynth.evaluation import Evaluation, evaluate
from raysynth.generators import generator_class
from raysynth.metrics.reference import Reference
from raysynth.study.folder import Folder
from raysynth.study.job import Job
from raysynth.study.progress import Bar
from raysynth.study.trials import Trials
from raysynth.survey.files import release_ending
from raysynth.survey.survey import Survey
from raysynth.tracking.store import SWITCHES, tracking_uri

if TYPE_CHECKING:
    from raysynth.cluster.cluster import Cluster
    from raysynth.tracking.runs import Run

Say = Callable[[str], None]


@dataclass(frozen=True)
class Outcome:
    evaluation: Evaluation
    folder: Folder
    registered: str | None  # the model's address in the registry; None if nothing was released


@dataclass(frozen=True)
class Parts:
    """The final model is fitted on `fitted`; a search splits that once more."""

    rows: int
    fitted: Survey
    test: Survey | None
    search: tuple[Survey, Survey] | None

    @classmethod
    def of(cls, survey: Survey, job: Job) -> "Parts":
        fitted, test = survey.split(job.split.test, job.seed) if job.split.test else (survey, None)
        searching = job.search.most_trials != 0 and job.space()
        search = fitted.split(job.split.validation, job.seed + 1) if searching else None
        return cls(len(survey), fitted, test, search)


def run_job(
    job: Job, out: Path, overwrite: bool, ray_address: str | None, uri: str | None, say: Say
) -> Outcome:
    folder = Folder(out, job.release.ending or release_ending(job.data.path), overwrite)
    folder.check()
    parts = _read(job, say)
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # Ray and MLflow read their switches when they are imported, so that happens late.
        stack.enter_context(patch.dict(os.environ, SWITCHES))
        from raysynth.tracking.runs import parent_run

        run = stack.enter_context(parent_run(tracking_uri(uri), job.title, f"{job.model} run"))
        work = stack.enter_context(tempfile.TemporaryDirectory(prefix=".raysynth-", dir=out))
        # Ray frees the workers of a stopped Ray Train trial only if its dashboard runs.
        dashboard = job.search.use_train or job.cluster.trial_workers > 1
        address = ray_address or os.environ.get("RAY_ADDRESS")
        stack.enter_context(
            session(None if address == "local" else address, job.cluster.cpus, dashboard)
        )
        from raysynth.cluster.cluster import Cluster

        cluster = Cluster(job.cluster, job.model_settings().device, Path(work).resolve())
        return _carry_out(job, parts, folder, cluster, run, say)


def _read(job: Job, say: Say) -> Parts:
    """Everything that can be refused is refused here, before Ray starts."""
    survey = job.data.read()
    job.model_settings(job.final).check(survey)
    job.evaluation.check(survey)
    if job.release.oversample and not generator_class(job.model).uses_weight_class:
        raise InputError(f"setting release.oversample: model {job.model!r} cannot keep it")
    parts = Parts.of(survey, job)
    job.model_settings().check_size(parts.search[0] if parts.search else parts.fitted)
    for note in survey.notes:
        say(note)
    return parts


def _carry_out(
    job: Job, parts: Parts, folder: Folder, cluster: "Cluster", run: "Run", say: Say
) -> Outcome:
    point = _search(job, *parts.search, cluster, run, say) if parts.search else {}
    settings = job.model_settings(point, job.final)
    run.log_settings({"model": job.model, **settings.model_dump()})

    with Bar("Final fit") as bar:

        def follow(report: dict) -> None:
            run.log_points(report["curve"])
            bar.show(report["epoch"] / report["epochs"])

        model = cluster.fit(parts.fitted, job.model, settings.model_dump(), job.seed, follow)
    folder.write_model(model, job.resolved(settings))
    synthetic = model.sample(
        job.release.rows or parts.rows,
        job.seed,
        exclude=parts.fitted,
        holdout=parts.test,
        oversample=job.release.oversample,
    )
    for note in model.notes:
        say(note)

    say("Scoring the synthetic file.")
    cluster.pool.hold(Reference(parts.fitted, parts.test))
    chosen = job.evaluation.model_dump(exclude_unset=True)
    evaluation = evaluate(parts.fitted, synthetic, parts.test, pool=cluster.pool, **chosen)
    folder.write_scores(evaluation)
    if not evaluation.missed:
        folder.write_release(model, synthetic)
    run.log_points([(0, evaluation.scores)])
    run.log_file(folder["scores.json"])
    run.log_file(folder["report.html"])
    run.tag("released", str(not evaluation.missed).lower())
    registered = None if evaluation.missed else run.register(folder["model"], job.title)
    return Outcome(evaluation, folder, registered)


def _search(
    job: Job, train: Survey, validation: Survey, cluster: "Cluster", run: "Run", say: Say
) -> dict:
    with Bar("Search") as bar:
        trials = Trials(job, run, bar)
        cluster.pool.hold(Reference(train, validation))
        cluster.search(
            train,
            job.model,
            job.settings,
            job.seed,
            job.space(),
            job.first_point(),
            job.search,
            trials,
        )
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
