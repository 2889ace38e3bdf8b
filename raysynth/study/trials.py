"""The driver's record of a search: each trial in MLflow, on the progress bar, and the winner."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from raysynth.errors import RaysynthError
from raysynth.study.job import Job
from raysynth.study.progress import Bar

if TYPE_CHECKING:
    from raysynth.tracking.runs import Run

MLFLOW_STATUS = {"finished": "FINISHED", "stopped": "KILLED"}


@dataclass
class Trial:
    name: str
    point: dict[str, Any]
    run: "Run"
    status: str = "running"  # then finished, stopped, memorises or failed
    progress: float = 0.0
    cpu_seconds: float = 0.0
    scores: dict[str, float] = field(default_factory=dict)
    reason: str = ""


class Trials:
    def __init__(self, job: Job, parent: "Run", bar: Bar) -> None:
        self.job, self.parent, self.bar = job, parent, bar
        self.trials: dict[str, Trial] = {}

    def started(self, trial: str, settings: dict[str, Any]) -> None:
        name = f"trial-{len(self.trials) + 1}"
        run = self.parent.child(name)
        run.log_settings(
            {"model": self.job.model, **self.job.model_settings(settings).model_dump()}
        )
        self.trials[trial] = Trial(name, settings, run)

    def reported(self, trial: str, report: dict[str, Any]) -> None:
        record = self.trials[trial]
        record.run.log_points([*report["curve"], *report["scores"]])
        record.progress = report["epoch"] / report["epochs"]
        record.cpu_seconds = report["cpu_seconds"]
        for _, scores in report["scores"]:
            record.scores = scores
        if "failed" in report:
            record.status, record.reason = "failed", report["failed"]
        elif "finished" in report:
            record.status = "finished"
        self._show()

    def ended(self, trial: str, crashed: bool) -> None:
        if trial not in self.trials:  # its worker never started
            return
        record = self.trials[trial]
        if crashed:
            record.status, record.reason = "failed", "its worker crashed"
        elif record.scores.get("memorises") and record.status != "failed":
            record.status, record.reason = "memorises", "it memorises respondents"
        elif record.status == "running":
            record.status = "stopped"
        record.progress = 1.0
        record.run.tag("status", record.status)
        if record.reason:
            record.run.tag("reason", record.reason)
        record.run.end(MLFLOW_STATUS.get(record.status, "FAILED"))
        self._show()

    def winner(self) -> Trial | None:
        """The best finished trial, or else the best stopped one. None if time ran out first."""
        for trial, record in self.trials.items():
            if record.run.running:
                self.ended(trial, crashed=False)
        usable = [t for t in self.trials.values() if t.status in MLFLOW_STATUS and t.scores]
        if usable:
            return min(usable, key=lambda t: (t.status != "finished", t.scores["objective"]))
        if refused := [trial for trial in self.trials.values() if trial.reason]:
            raise RaysynthError(f"no trial is usable; {refused[0].name}: {refused[0].reason}")
        return None

    def _show(self) -> None:
        search = self.job.search
        by_trials = sum(t.progress for t in self.trials.values()) / (
            search.most_trials or float("inf")
        )
        by_time = self.bar.seconds / (60 * (search.minutes or float("inf")))
        self.bar.show(max(by_trials, by_time))
