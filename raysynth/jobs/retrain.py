"""What a scheduler calls: a challenger for each new wave, promoted if it beats the champion."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from raysynth.atomic import check_folder
from raysynth.backends.mlflow.store import open_registry
from raysynth.errors import InputError, UnusableModelError
from raysynth.jobs.challenge import Champion, Outcome, challenge
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.jobs.progress import Say
from raysynth.jobs.services import Addresses, services
from raysynth.jobs.waves import KEY, Ledger, Wave, latest_wave, new_waves
from raysynth.jobs.work import NAME, Work, working_in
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
        raise _RefusalError(str(error)) from None


def retrain(
    job: Job, out: Path, afresh: bool, addresses: Addresses, say: Say
) -> Iterator[tuple[str, Outcome]]:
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
    except Timeout:
        if afresh:
            raise InputError(f"another call is at work in {out}; try again later") from None
        say(f"Another call is at work in {out}.")
        return
    with lock:
        call, nothing = _Call(job, Ledger(out), afresh, addresses, say), True
        news = new_waves(job.data.path, call.ledger, job.retrain.settle_seconds, say)
        for wave in [latest_wave(job.data.path)] if afresh else news:
            say(f"Wave {wave.path.name}.")
            try:
                outcome = call.process(wave)
            except _RefusalError as error:
                outcome = Outcome("refused", [str(error)])
            except UnusableModelError as error:
                outcome = Outcome("failed", [str(error)])
            yield wave.path.name, outcome
            nothing = False
        if nothing:
            say("There is no new wave.")


@dataclass(frozen=True)
class _Call:
    job: Job
    ledger: Ledger
    afresh: bool
    addresses: Addresses
    say: Say

    def process(self, wave: Wave) -> Outcome:
        data = self.job.data.model_copy(update={"path": wave.path})
        with _refusing():
            survey = data.read().with_random_numbers(self.ledger.key())
            if Wave.of(wave.path) != wave:
                raise InputError("it changed while it was read")
        if self.ledger.has("data", fingerprint := survey.fingerprint) and not self.afresh:
            self.ledger.add(wave, fingerprint, "repeat")
            return Outcome("repeat", ["Its rows are those of an earlier wave."])

        folder = self.ledger.out / f"{wave.name}-{fingerprint[:8]}"
        for stale in self.ledger.out.glob(f"{wave.name}-{'?' * 8}/{NAME}"):
            if stale.parent != folder:  # of a file that has since been corrected
                shutil.rmtree(stale)
        tags = {"wave": wave.path.name, "data": fingerprint, "split": self._split_tag(survey)}
        with working_in(folder, self.say) as work:
            job = self.job.model_copy(update={"data": data})
            job, champion = self._begin(job, survey, work, tags)
            with _refusing():
                parts = DataSplit.of(survey, job, search=bool(job.space()))
                parts.check(job)
                if champion:
                    champion.check(parts, job.retrain.least_population)
            for note in (*survey.notes, *[UNKEYED] * (not survey.lasting_key)):
                self.say(note)
            with services(job, self.addresses, work, f"{job.model} on {wave.name}") as running:
                outcome = challenge(job, parts, champion, running, tags)
            self.ledger.add(wave, fingerprint, outcome.status, outcome.version)
        return outcome

    def _split_tag(self, survey: Survey) -> str:
        """Stands for whatever decides which households are controls."""
        split = repr([self.job.split.test, [name.casefold() for name in survey.lasting_key]])
        return sha256(self.ledger.key() + split.encode()).hexdigest()[:16]

    def _begin(
        self, job: Job, survey: Survey, work: Work, tags: dict[str, str]
    ) -> tuple[Job, Champion | None]:
        """An attempt is resumed only against the champion that it met."""
        with open_registry(self.addresses.tracking, job.title) as registry:
            versions = {one.number: one for one in registry.versions()}
            version = next((one for one in versions.values() if one.champion), None)
            met = work.journal.find("champion")
            if met and version and version.tags.get("data") == tags["data"]:
                version = versions.get(met[0]["version"])  # the attempt crowned its own model
            version = None if self.afresh else version
            if version and version.tags.get("split") != tags["split"]:
                raise _RefusalError(
                    f"the champion, version {version.number}, may have been trained on this "
                    f"wave's controls; restore the {self.ledger.out / KEY}, split.test and "
                    f"household key that it was made with, {AFRESH}"
                )
            if not (version or met or self.afresh) and self.ledger.has("outcome", "promoted"):
                raise InputError(
                    f"earlier waves had a champion, but this tracking store has none of "
                    f"{job.title!r}; name theirs with --tracking-uri, {AFRESH}"
                )
            number = version and version.number
            job = work.begin(f"retrain from {number}", job, survey, overwrite=True)
            work.journal.add("champion", version=number)
            if version is None:
                return job, None
            model = load(registry.download(version.number, work.folder / "champion"))
        if model.name == job.model:
            search = job.search.model_copy(update={"trials": job.retrain.trials, "minutes": None})
            job = job.model_copy(update={"search": search})
        return job, Champion.of(model, version.number, version.tags["wave"], survey)
