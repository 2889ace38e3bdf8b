"""The driver's record of a search: each trial in the journal, in MLflow and on the progress bar."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from raysynth.errors import UnusableModelError
from raysynth.jobs.job import Job
from raysynth.jobs.progress import Bar
from raysynth.journal import Journal

if TYPE_CHECKING:
    from raysynth.backends.mlflow.runs import Run

MLFLOW_STATUS = {"finished": "FINISHED", "stopped": "KILLED"}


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
    node: str = ""  # how Ray's identifier of it begins

    @property
    def name(self) -> str:
        return f"trial-{self.number}"


class Trials:
    """A trial whose workers kept dying is not journalled, so a resumed search tries it again."""

    def __init__(self, job: Job, parent: "Run", journal: Journal, bar: Bar) -> None:
        self.job, self.parent, self.journal, self.bar = job, parent, journal, bar
        earlier = journal.find("trial", search=parent.path)
        self.earlier_seconds: float = earlier[-1]["seconds"] if earlier else 0.0
        self.trials = {one["trial"]["number"]: Trial(**one["trial"]) for one in earlier}
        for trial in self.trials.values():
            if parent.known_child(trial.name).running:  # killed between the two records
                self._close(trial)

    def done(self) -> dict[int, list[tuple[int, float]]]:
        return {number: trial.rungs for number, trial in self.trials.items()}

    def started(self, number: int, point: dict[str, Any]) -> None:
        self.journal.check_room()
        if number not in self.trials:
            trial = self.trials[number] = Trial(number, point)
            settings = self.job.model_settings(point).model_dump()
            self.parent.child(trial.name).log_settings({"model": self.job.model, **settings})

    def reported(self, number: int, report: dict[str, Any]) -> None:
        trial = self.trials[number]
        if trial.status != "running":
            return
        self.parent.known_child(trial.name).log_points([*report["curve"], *report["scores"]])
        trial.progress = report["epoch"] / report["epochs"]
        trial.cpu_seconds, trial.node = report["cpu_seconds"], report["node"]
        for _, scores in report["scores"]:
            trial.scores = scores
        if "rung" in report:
            trial.rungs.append((report["rung"], report["objective"]))
        if "failed" in report or "finished" in report:
            self._end(trial, "failed" if "failed" in report else "finished", report.get("failed"))
        self._show()

    def ended(self, number: int, crashed: bool) -> None:
        trial = self.trials.get(number)  # None if its worker never started
        if trial and trial.status == "running":
            if crashed:
                trial.status, trial.reason = "failed", "its worker crashed"
                self._close(trial)
            else:
                self._end(trial, "stopped", None)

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

    def _end(self, trial: Trial, status: str, reason: str | None) -> None:
        trial.status, trial.reason, trial.progress = status, reason or "", 1.0
        if trial.scores.get("memorises") and status != "failed":
            trial.status, trial.reason = "memorises", "it memorises respondents"
        seconds = self.earlier_seconds + self.bar.seconds
        self.journal.add("trial", search=self.parent.path, trial=asdict(trial), seconds=seconds)
        self._close(trial)

    def _close(self, trial: Trial) -> None:
        run = self.parent.known_child(trial.name)
        for name in ("status", "reason", "node"):
            if value := getattr(trial, name):
                run.tag(name, value)
        run.end(MLFLOW_STATUS.get(trial.status, "FAILED"))

    def _show(self) -> None:
        search = self.job.search
        by_trials = sum(t.progress for t in self.trials.values()) / (
            search.most_trials or float("inf")
        )
        seconds = self.earlier_seconds + self.bar.seconds
        self.bar.show(max(by_trials, seconds / (60 * (search.minutes or float("inf")))))
