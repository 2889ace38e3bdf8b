"""The main job: read, split, search, refit, sample, score, release."""

from dataclasses import dataclass
from pathlib import Path

from raysynth.evaluation import Evaluation
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.folder import Folder
from raysynth.jobs.job import Job
from raysynth.jobs.progress import Say
from raysynth.jobs.releasing import release
from raysynth.jobs.services import Addresses, services
from raysynth.jobs.tuning import tune_and_fit
from raysynth.jobs.work import working_in


@dataclass(frozen=True)
class Outcome:
    evaluation: Evaluation
    folder: Folder
    registered: str | None  # the model's address in the registry; None if nothing was released


def run_job(job: Job, out: Path, overwrite: bool, addresses: Addresses, say: Say) -> Outcome:
    job.check()
    with working_in(out, say) as work:
        # What an earlier attempt has begun to write is this run's own.
        folder = Folder(out, job.ending, overwrite or bool(work.journal.find("writing")))
        folder.check()
        survey = job.data.read()
        job = work.begin("run", job, survey, overwrite)
        parts = DataSplit.of(survey, job, search=bool(job.space()))
        parts.check(job)
        for note in survey.notes:
            say(note)

        with services(job, addresses, work, f"{job.model} run") as running:
            model = tune_and_fit(job, parts, running, running.run).model
            evaluation, registered = release(job, parts, model, folder, running), None
            if not evaluation.missed:
                version = running.register(model, folder["model"], {"data": survey.fingerprint})
                registered = running.registry.address(version)
    return Outcome(evaluation, folder, registered)
