"""The main job: read, split, search, refit, sample, score, release."""

from dataclasses import dataclass
from pathlib import Path

from raysynth.evaluation import Evaluation
from raysynth.study.folder import Folder
from raysynth.study.job import Job
from raysynth.study.services import Addresses, services
from raysynth.study.tuning import Parts, Say, score, tune_and_fit
from raysynth.survey.files import release_ending


@dataclass(frozen=True)
class Outcome:
    evaluation: Evaluation
    folder: Folder
    registered: str | None  # the model's address in the registry; None if nothing was released


def run_job(job: Job, out: Path, overwrite: bool, addresses: Addresses, say: Say) -> Outcome:
    job.check()
    folder = Folder(out, job.release.ending or release_ending(job.data.path), overwrite)
    folder.check()
    parts = Parts.of(job.data.read(), job, search=bool(job.space()))
    parts.check(job)
    for note in parts.whole.notes:
        say(note)

    with services(job, addresses, out, f"{job.model} run") as (cluster, run):
        model = tune_and_fit(job, parts, cluster, run, say).model
        folder.write_model(model, job.resolved(model.settings))
        synthetic = model.sample(
            job.release.rows or len(parts.whole),
            job.seed,
            exclude=parts.fitted,
            holdout=parts.test,
            oversample=job.release.oversample,
        )
        for note in (*model.notes, "Scoring the synthetic file."):
            say(note)
        evaluation = score(job, parts, synthetic, cluster)
        folder.write_scores(evaluation)
        if not evaluation.missed:
            folder.write_release(model, synthetic)

        run.log_points([(0, evaluation.scores)])
        run.log_file(folder["scores.json"])
        run.log_file(folder["report.html"])
        run.tag("released", str(not evaluation.missed).lower())
        registered = None if evaluation.missed else run.register(folder["model"], job.title)
    return Outcome(evaluation, folder, registered)
