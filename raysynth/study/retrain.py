"""What a scheduler calls: a challenger for each new wave, promoted if it beats the champion."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from raysynth.atomic import check_folder, write_text
from raysynth.errors import InputError
from raysynth.metrics.reference import Reference
from raysynth.study.changes import Changes
from raysynth.study.contest import FOLDS, Verdict, contest
from raysynth.study.folder import Folder
from raysynth.study.job import Job
from raysynth.study.parts import Parts
from raysynth.study.progress import Say
from raysynth.study.releasing import release
from raysynth.study.services import Addresses, Services, services
from raysynth.study.tuning import tune_and_fit
from raysynth.study.waves import KEY, Ledger, Wave, new_waves
from raysynth.study.work import Work, working_in
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer, load
from raysynth.tracking.store import open_registry

Status = Literal["promoted", "not better", "missed a threshold", "repeat", "refused"]


@dataclass(frozen=True)
class Outcome:
    wave: str
    status: Status
    lines: list[str]


def retrain(job: Job, out: Path, addresses: Addresses, say: Say) -> Iterator[Outcome]:
    """A wave that is refused stays unprocessed, and does not hold up the others."""
    job.check()
    if job.data.holdout or job.data.household_file or not job.split.test:
        raise InputError("retrain takes one file a wave, and needs a split.test above 0")
    check_folder(out)
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        say(f"Another call is at work in {out}.")
        return
    with lock:
        ledger, nothing = Ledger(out), True
        for wave in new_waves(job.data.path, ledger, job.retrain.settle_seconds, say):
            say(f"Wave {wave.path.name}.")
            try:
                yield _process(job, wave, ledger, addresses, say)
            except InputError as error:
                yield Outcome(wave.path.name, "refused", [str(error)])
            nothing = False
        if nothing:
            say("There is no new wave.")


def _process(job: Job, wave: Wave, ledger: Ledger, addresses: Addresses, say: Say) -> Outcome:
    data = job.data.model_copy(update={"path": wave.path})
    survey = data.read().drawing_lots(ledger.key())
    if Wave.of(wave.path) != wave:
        raise InputError("it changed while it was read")
    if ledger.has("data", fingerprint := survey.fingerprint):
        ledger.add(wave, fingerprint, "repeat")
        return Outcome(wave.path.name, "repeat", ["Its rows are those of an earlier wave."])
    # Whatever decides which households are controls.
    split = repr([job.split.test, sorted(map(str.casefold, survey.schema.names("household")))])
    tags = {"wave": wave.path.name, "split": sha256(ledger.key() + split.encode()).hexdigest()[:16]}

    with working_in(ledger.out / f"{wave.name}-{fingerprint[:8]}", say) as work:
        job = work.begin("retrain", job.model_copy(update={"data": data}), survey, overwrite=True)
        champion = _champion(job, addresses, work, tags["split"], ledger.out / KEY)
        if champion:
            _check_whole(survey, champion, job.retrain.least_population)
            trials = {"trials": job.retrain.trials, "minutes": None}
            if champion.name == job.model:
                job = job.model_copy(update={"search": job.search.model_copy(update=trials)})
        parts = Parts.of(survey, job, search=bool(job.space()))
        parts.check(job)
        for note in survey.notes:
            say(note)
        with services(job, addresses, work, f"{job.model} on {wave.name}") as running:
            status, version, lines = _challenge(job, parts, champion, running, tags)
        ledger.add(wave, fingerprint, status, version)
    return Outcome(wave.path.name, status, lines)


def _champion(
    job: Job, addresses: Addresses, work: Work, split: str, key: Path
) -> Synthesizer | None:
    """The one that the wave's first attempt met, as that attempt may have crowned another."""
    if not work.journal.find("champion"):
        with open_registry(addresses.tracking, job.title) as registry:
            folder = None
            if version := registry.champion():
                if version.tags.get("split") != split:
                    raise InputError(
                        f"the champion, version {version.number}, may have been trained on this "
                        f"wave's controls; restore the {key}, split.test and household key that "
                        "it was made with, or give the job another name"
                    )
                folder = str(registry.download(version.number, work.folder / "champion"))
        work.journal.add("champion", folder=folder)
    folder = work.journal.find("champion")[0]["folder"]
    return load(folder) if folder else None


def _check_whole(survey: Survey, champion: Synthesizer, least: float) -> None:
    """A text file whose copying stalled at a line's end can be read, but lacks some weight."""
    if (share := survey.population / champion.model.population) < least:
        raise InputError(
            f"its weights sum to {share:.0%} of the champion's, as if it were cut short; "
            "if it is whole, lower retrain.least_population"
        )


def _challenge(
    job: Job, parts: Parts, champion: Synthesizer | None, running: Services, tags: dict[str, str]
) -> tuple[Status, int | None, list[str]]:
    run, folder = running.run, Folder(running.work.folder.parent, job.ending, overwrite=True)
    run.tag("wave", tags["wave"])
    first, start, changes, lines = None, None, None, []
    if champion:
        changes = Changes.of(champion.model, parts.whole)
        lines = changes.lines()
        write_text(folder["changes.txt"], "\n".join(changes.lines(10_000)) + "\n", overwrite=True)
        run.log_file(folder["changes.txt"])
        run.log_points([(0, {"drifted_variables": len(changes.drift)})])
        if champion.name == job.model:
            first = {name: getattr(champion.settings, name) for name in job.space()}
            start = None if job.retrain.cold else champion
    model = tune_and_fit(job, parts, running, run, first, start).model
    evaluation = release(job, parts, model, folder, running)
    lines += [*evaluation.missed, f"Report: {folder['report.html']}"]
    if evaluation.missed:
        return "missed a threshold", None, lines

    better = True
    if champion and changes:
        verdict = _judge(job, parts, (model, champion), changes.comparable, running)
        better = verdict.better
        lines.append(verdict.sentence(len(changes.comparable)))
        run.log_points([(0, {f"contest_{name}": one for name, one in asdict(verdict).items()})])
    version = running.register(model, folder["model"], parts.whole, tags)
    if better:
        running.registry.crown(version)
    run.tag("promoted", str(better).lower())
    lines.append(f"Registered model: {running.registry.address(version)}")
    return "promoted" if better else "not better", version, lines


def _judge(
    job: Job,
    parts: Parts,
    models: tuple[Synthesizer, Synthesizer],
    names: list[str],
    running: Services,
) -> Verdict:
    assert parts.test is not None
    if not names or parts.test.households.max() + 1 < 2 * FOLDS:
        raise InputError("it shares no varying variable with the champion, or has too few controls")
    reference = Reference(parts.fitted.only(names), parts.test.only(names))
    return contest(
        models, reference, running.cluster.pool(reference), job.search.objective, job.seed
    )
