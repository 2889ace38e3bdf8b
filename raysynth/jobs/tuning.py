"""Search a job's settings, and refit the winner. A resumed job repeats no finished step."""

import time
from dataclasses import asdict, dataclass, field
from math import inf
from typing import Any, NamedTuple

from raysynth.backends.mlflow.runs import TrackedRun
from raysynth.errors import UnusableModelError
from raysynth.jobs.context import JobContext
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.journal import Journal
from raysynth.messages import ProgressBar, log
from raysynth.metrics.core.reference import Reference
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer, load

Point = dict[str, Any]  # a value for each searched setting

ONLY_FINAL = {"preserve": ()}  # a part of the survey may be too small for an analysis
MLFLOW_STATUS = {"finished": "FINISHED", "stopped": "KILLED"}  # of the usable trials


class TunedModel(NamedTuple):
    model: Synthesizer
    costs: dict[str, float]  # CPU seconds of training, without Ray's start and the scoring


def tune_and_fit(
    job: Job,
    split: DataSplit,
    context: JobContext,
    run: TrackedRun,
    first: Point | None = None,
    start: Synthesizer | None = None,
) -> TunedModel:
    """`first` replaces the default settings, and the final fit is warm-started from `start`."""
    journal, name = context.workspace.journal, run.path.replace(" ", "-")
    if not journal.find("searched", run=run.path):
        point, seconds = first or {}, 0.0
        if split.search and job.space():
            point, seconds = search(job, split.search, context, run, name, first)
        journal.add("searched", run=run.path, point=point, seconds=seconds)
    (searched,) = journal.find("searched", run=run.path)
    settings = job.model_settings(searched["point"], job.final).model_dump()
    run.log_settings({"model": job.model, **settings})

    saved = context.workspace.folder / name / "fitted"
    if not (journal.find("fitted", run=run.path) and saved.exists()):
        journal.check_room()
        reports = []
        with ProgressBar("Final fit") as bar:

            def follow(report: dict[str, Any]) -> None:
                run.log_points(report["curve"])
                reports.append(report)
                bar.show(report["epoch"] / report["epochs"])

            model = context.cluster.fit(
                name, split.fitted, job.model, settings, job.seed, start, follow
            )
        model.save(saved, overwrite=True)
        journal.add("fitted", run=run.path, seconds=reports[-1]["cpu_seconds"])
    fitted = journal.find("fitted", run=run.path)[-1]
    costs = {"search_cpu_seconds": searched["seconds"], "fit_cpu_seconds": fitted["seconds"]}
    run.log_points([(0, costs)])
    return TunedModel(load(saved), costs)


def fit_for_test(job: Job, like: Synthesizer, survey: Survey, context: JobContext) -> Synthesizer:
    """The *test fit*: a model with the same settings, of a survey without its test part."""
    saved = context.workspace.folder / "test-fit"
    if not saved.exists():
        log.info("Fitting again without the test part, for the scores that need unseen rows.")
        settings = like.settings.model_dump() | ONLY_FINAL | {"device": job.model_settings().device}
        context.cluster.fit_directly(survey, job.model, settings, job.seed).save(saved)
    return load(saved)


def search(
    job: Job, real: Reference, context: JobContext, run: TrackedRun, name: str, first: Point | None
) -> tuple[Point, float]:
    """The winner's point in the search space, and the CPU seconds of all trials."""
    settings = job.search
    with ProgressBar("Search") as bar:
        recorder = TrialRecorder(job, run, context.workspace.journal, bar)
        if settings.minutes:
            left = settings.minutes - recorder.seconds / 60
            settings = settings.model_copy(update={"minutes": left})
        if settings.minutes is None or settings.minutes > 0:
            fit, tried = (
                (job.model, job.settings | ONLY_FINAL, job.seed),
                first or job.first_point(),
            )
            context.cluster.search(name, real, *fit, job.space(), tried, settings, recorder)
    winner = recorder.winner()
    for _, trial in sorted(recorder.trials.items()):
        score = f", objective {trial.scores['objective']:.4f}" if trial.scores else ""
        reason = f" ({trial.reason})" if trial.status == "failed" else ""
        log.info(f"{trial.name}: {trial.status}{reason}{score}{', the winner' * (trial is winner)}")
    seconds = sum(trial.cpu_seconds for trial in recorder.trials.values())
    if winner is None:
        log.info("No trial was scored in the time given, so the settings stay as they were.")
        return first or {}, seconds
    run.tag("winner", winner.name)
    return winner.point, seconds


@dataclass
class Trial:
    number: int
    point: dict[str, Any]
    status: str = "running"  # then finished, stopped, memorises or failed
    progress: float = 0.0
    cpu_seconds: float = 0.0
    scores: dict[str, float] = field(default_factory=dict)
    rungs: list[tuple[int, float]] = field(default_factory=list)  # each with its objective
    reason: str = ""
    node: str = ""  # the first characters of the identifier of the Ray node that ran it

    @property
    def name(self) -> str:
        return f"trial-{self.number}"


class TrialRecorder:
    """Records each trial in the journal, in MLflow and on the progress bar.

    A trial whose workers kept dying is not journalled, so a resumed search tries it again.
    """

    def __init__(self, job: Job, run: TrackedRun, journal: Journal, bar: ProgressBar) -> None:
        self.job, self.run, self.journal, self.bar = job, run, journal, bar
        earlier = journal.find("trial", search=run.path)
        self.began = time.monotonic() - (earlier[-1]["seconds"] if earlier else 0.0)
        self.trials = {one["trial"]["number"]: Trial(**one["trial"]) for one in earlier}
        for trial in self.trials.values():
            if run.known_child(trial.name).running:  # the job was killed before it ended this run
                self._close(trial)

    @property
    def seconds(self) -> float:
        """Spent on the search, in all attempts."""
        return time.monotonic() - self.began

    def done(self) -> dict[int, list[tuple[int, float]]]:
        return {number: trial.rungs for number, trial in self.trials.items()}

    def started(self, number: int, point: dict[str, Any]) -> None:
        self.journal.check_room()
        if number not in self.trials:
            trial = self.trials[number] = Trial(number, point)
            settings = self.job.model_settings(point).model_dump()
            self.run.child(trial.name).log_settings({"model": self.job.model, **settings})

    def reported(self, number: int, report: dict[str, Any]) -> None:
        trial = self.trials[number]
        if trial.status != "running":
            return
        self.run.known_child(trial.name).log_points([*report["curve"], *report["scores"]])
        trial.progress = report["epoch"] / report["epochs"]
        trial.cpu_seconds, trial.node = report["cpu_seconds"], report["node"]
        for _, scores in report["scores"]:
            trial.scores = scores
        if "rung" in report:
            trial.rungs.append((report["rung"], report["objective"]))
        if "failed" in report:
            self._end(trial, "failed", report["failed"])
        elif "finished" in report:
            self._end(trial, "finished")
        self._show()

    def ended(self, number: int, crashed: bool) -> None:
        trial = self.trials.get(number)  # None if its worker never started
        if trial and trial.status == "running":
            if crashed:
                trial.status, trial.reason = "failed", "its worker crashed"
                self._close(trial)
            else:
                self._end(trial, "stopped")

    def winner(self) -> Trial | None:
        """The best finished trial, or else the best stopped one. None if time ran out first."""
        for number in self.trials:
            self.ended(number, crashed=False)
        usable = [t for t in self.trials.values() if t.status in MLFLOW_STATUS and t.scores]
        if usable:
            return min(usable, key=lambda t: (t.status != "finished", t.scores["objective"]))
        if refused := [trial for trial in self.trials.values() if trial.reason]:
            raise UnusableModelError(f"no trial is usable; {refused[0].name}: {refused[0].reason}")
        return None

    def _end(self, trial: Trial, status: str, reason: str = "") -> None:
        trial.status, trial.reason, trial.progress = status, reason, 1.0
        if trial.scores.get("memorises") and status != "failed":
            trial.status, trial.reason = "memorises", "it memorises respondents"
        self.journal.add("trial", search=self.run.path, trial=asdict(trial), seconds=self.seconds)
        self._close(trial)

    def _close(self, trial: Trial) -> None:
        run = self.run.known_child(trial.name)
        for name in ("status", "reason", "node"):
            if value := getattr(trial, name):
                run.tag(name, value)
        run.end(MLFLOW_STATUS.get(trial.status, "FAILED"))

    def _show(self) -> None:
        search, done = self.job.search, sum(trial.progress for trial in self.trials.values())
        by_time = self.seconds / 60 / (search.minutes or inf)
        self.bar.show(max(done / (search.most_trials or inf), by_time))
