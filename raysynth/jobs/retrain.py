"""What a scheduler calls: a challenger for each new wave, promoted if it beats the champion."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from raysynth.atomic import check_folder
from raysynth.backends import Addresses
from raysynth.backends.mlflow.store import open_registry
from raysynth.errors import InputError, UnusableModelError, safe_traceback
from raysynth.jobs.challenge import Champion, WaveResult, challenge
from raysynth.jobs.changes import WaveChanges
from raysynth.jobs.context import job_context
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.jobs.waves import KEY, Ledger, Wave, latest_wave, new_waves
from raysynth.jobs.workspace import NAME, Workspace, open_workspace
from raysynth.messages import log
from raysynth.survey.survey import Survey
from raysynth.synthesizer import load

AFRESH = "or start anew with --afresh"
UNKEYED = "No column tells who returns, so a returning respondent may serve as a control."


class _RefusalError(InputError):
    """The fault lies with one wave, and not with the job's services."""


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise _RefusalError(str(error)) from error


def retrain(
    job: Job, out: Path, afresh: bool, addresses: Addresses
) -> Iterator[tuple[str, WaveResult]]:
    """A wave that is refused or fails stays unprocessed, and does not hold up the others.

    `afresh` takes the latest wave as if it were the first.
    """
    job.check()
    if job.data.holdout or job.data.household_file or not job.split.test:
        raise InputError("retrain takes one file a wave, and needs a split.test above 0")
    if out.resolve() == job.data.path:
        raise InputError(f"{out} holds the waves; name another folder with --out")
    check_folder(out)
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout as error:
        if afresh:
            raise InputError(f"another call is at work in {out}; try again later") from error
        log.info(f"Another call is at work in {out}.")
        return
    with lock:
        retrainer, nothing = _Retrainer(job, Ledger(out), afresh, addresses), True
        news = new_waves(job.data.path, retrainer.ledger, job.retrain.settle_seconds)
        for wave in [latest_wave(job.data.path)] if afresh else news:
            log.info(f"Wave {wave.path.name}.")
            try:
                result = retrainer.process(wave)
            except (_RefusalError, UnusableModelError) as error:
                log.debug(safe_traceback(error))
                refused = isinstance(error, _RefusalError)
                result = WaveResult("refused" if refused else "failed", [str(error)])
            yield wave.path.name, result
            nothing = False
        if nothing:
            log.info("There is no new wave.")


@dataclass(frozen=True)
class _Retrainer:
    job: Job
    ledger: Ledger
    afresh: bool
    addresses: Addresses

    def process(self, wave: Wave) -> WaveResult:
        data = self.job.data.model_copy(update={"path": wave.path})
        with _refusing():
            survey = data.read().with_random_numbers(self.ledger.key())
            if Wave.of(wave.path) != wave:
                raise InputError("it changed while it was read")
        if self.ledger.has("data", fingerprint := survey.fingerprint) and not self.afresh:
            self.ledger.add(wave, fingerprint, "repeat")
            return WaveResult("repeat", ["Its rows are those of an earlier wave."])

        folder = self.ledger.out / f"{wave.name}-{fingerprint[:8]}"
        for stale in self.ledger.out.glob(f"{wave.name}-{'?' * 8}/{NAME}"):
            if stale.parent != folder:  # of a file that has since been corrected
                shutil.rmtree(stale)
        tags = {"wave": wave.path.name, "data": fingerprint, "split": self._split_tag(survey)}
        with open_workspace(folder) as workspace:
            job = self.job.model_copy(update={"data": data})
            job, champion = self._begin(job, survey, workspace, tags)
            with _refusing():
                split = DataSplit.of(survey, job, search=bool(job.space()))
                split.check(job)
                if champion:
                    champion.check(split, job.retrain.least_population)
            for note in (*survey.notes, *[UNKEYED] * (not survey.lasting_key)):
                log.info(note)
            run_name = f"{job.model} on {wave.name}"
            with job_context(job, self.addresses, workspace, run_name) as context:
                result = challenge(job, split, champion, context, tags)
            self.ledger.add(wave, fingerprint, result.status, result.version)
        return result

    def _split_tag(self, survey: Survey) -> str:
        """A hash of all that decides which households are controls, which is to say test rows."""
        split = repr([self.job.split.test, [name.casefold() for name in survey.lasting_key]])
        return sha256(self.ledger.key() + split.encode()).hexdigest()[:16]

    def _begin(
        self, job: Job, survey: Survey, workspace: Workspace, tags: dict[str, str]
    ) -> tuple[Job, Champion | None]:
        """Fetch the champion, and begin the job. It is resumed only if the champion is the same."""
        with open_registry(self.addresses.tracking, job.title) as registry:
            versions = {one.number: one for one in registry.versions()}
            version = next((one for one in versions.values() if one.champion), None)
            earlier = workspace.journal.find("champion")
            if earlier and version and version.tags.get("data") == tags["data"]:
                version = versions.get(earlier[0]["version"])  # that attempt promoted its own model
            version = None if self.afresh else version
            if version and version.tags.get("split") != tags["split"]:
                raise _RefusalError(
                    f"the champion, version {version.number}, may have been trained on this "
                    f"wave's controls; restore the {self.ledger.out / KEY}, split.test and "
                    f"household key that it was made with, {AFRESH}"
                )
            if not (version or earlier or self.afresh) and self.ledger.has("outcome", "promoted"):
                raise InputError(
                    f"earlier waves had a champion, but this tracking store has none of "
                    f"{job.title!r}; name theirs with --tracking-uri, {AFRESH}"
                )
            number = version and version.number
            job = workspace.begin(f"retrain from {number}", job, survey, overwrite=True)
            workspace.journal.add("champion", version=number)
            if version is None:
                return job, None
            model = load(registry.download(version.number, workspace.folder / "champion"))
        if model.name == job.model:
            search = job.search.model_copy(update={"trials": job.retrain.trials, "minutes": None})
            job = job.model_copy(update={"search": search})
        changes = WaveChanges.of(model.model, survey)
        return job, Champion(model, version.number, version.tags["wave"], changes)
