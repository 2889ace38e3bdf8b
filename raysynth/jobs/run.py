"""The main job: read, split, search, refit, sample, score, release."""

from dataclasses import dataclass
from pathlib import Path

from raysynth.backends import Addresses
from raysynth.evaluation import Evaluation
from raysynth.jobs.context import job_context
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.jobs.releasing import OutputFolder, release
from raysynth.jobs.scoring import TestFit
from raysynth.jobs.tuning import fit_for_test, tune_and_fit
from raysynth.jobs.workspace import open_workspace
from raysynth.messages import log


@dataclass(frozen=True)
class RunResult:
    evaluation: Evaluation
    folder: OutputFolder
    registered: str | None  # the model's address in the registry; None if nothing was released


def run_job(job: Job, out: Path, overwrite: bool, addresses: Addresses) -> RunResult:
    job.check()
    with open_workspace(out) as workspace:
        # What an earlier attempt has begun to write is this run's own.
        folder = OutputFolder(out, job.ending, overwrite or bool(workspace.journal.find("writing")))
        folder.check()
        survey = job.data.read()
        job = workspace.begin("run", job, survey, overwrite)
        split = DataSplit.of(survey, job, search=bool(job.space()))
        split.check(job)
        for note in survey.notes:
            log.info(note)

        with job_context(job, addresses, workspace, f"{job.model} run") as context:
            is_split = split.fitted is not split.whole
            final = split.without_test() if is_split else split
            model = tune_and_fit(job, final, context, context.run).model
            test_fit = None
            if is_split:
                test_fit = TestFit(fit_for_test(job, model, split.fitted, context), split)
            evaluation, registered = release(job, final, model, folder, context, test_fit), None
            if not evaluation.missed:
                version = context.register(model, folder["model"], {"data": survey.fingerprint})
                registered = context.registry.address(version)
    return RunResult(evaluation, folder, registered)
