"""One fit inside a Ray worker, for a trial or the final model, with its reports."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
import torch

from raysynth.backends.ray.pool import MetricPool
from raysynth.errors import RaysynthError
from raysynth.generators.base import ProcessGroup, State
from raysynth.metrics.core.settings import Objective
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Progress, Synthesizer

# Every report has `epoch`, `epochs`, `node`, `cpu_seconds`, and the new points of the loss `curve`
# and of the `scores`. The last one adds `finished` or `failed`. One that brings the score of a rung
# adds `rung` and `objective`, by which the scheduler decides.
Report = dict[str, Any]
Send = Callable[[Report, State | None, Synthesizer | None], None]

REPORTS = 12  # for each fit. Each writes a checkpoint, so more cost time but lose less in a crash.
RESTARTS = 3  # of a fit whose worker or node dies
CURVE = "curve"  # checkpoints hold the loss curve too, as a driver that stops misses reports
RUNGS = {1: 1 / 4, 2: 1 / 2}  # the shares of its epochs after which ASHA may stop a trial


@dataclass(frozen=True)
class TrialScoring:
    pool: MetricPool
    objective: Objective
    at_rungs: bool  # and not only at the end


@dataclass(frozen=True)
class FitTask:
    survey: ray.ObjectRef  # the data travels through the object store only
    model: str
    settings: dict[str, Any]
    seed: int
    threads: int
    scoring: TrialScoring | None = None
    start: ray.ObjectRef | None = None  # an earlier model, or None, to take parameters from

    def run(self, send: Send, group: ProcessGroup, state: State | None = None) -> None:
        """Ray Train needs equally many reports from every worker, but only rank 0's are used."""
        torch.set_num_threads(self.threads)
        reporter = _Reporter(self, send, group, state)
        try:
            synthesizer = Synthesizer(self.model, seed=self.seed, **self.settings)
            survey, start = ray.get(self.survey), ray.get(self.start) if self.start else None
            synthesizer.fit(survey, reporter.after_epoch, start=start, state=state, group=group)
            reporter.submit(None, synthesizer)
            report = reporter.report(wait=True) | {"finished": True}
        except RaysynthError as error:
            reporter.pending.clear()
            cause = getattr(error, "cause", error)  # Ray wraps what the pool raised
            send(reporter.report() | {"failed": str(cause)}, None, None)
        else:
            send(report, None, synthesizer)


def fit_alone(
    survey: Survey, model: str, settings: dict[str, Any], seed: int, threads: int
) -> Synthesizer:
    torch.set_num_threads(threads)
    return Synthesizer(model, seed=seed, **settings).fit(survey)


class _Reporter:
    def __init__(self, fit: FitTask, send: Send, group: ProcessGroup, state: State | None) -> None:
        self.seed, self.send, self.workers = fit.seed, send, group.size
        self.scoring = None if group.rank else fit.scoring
        self.start = time.process_time()
        self.curve: list[tuple[int, dict[str, float]]] = (
            json.loads(state[CURVE].numpy().tobytes()) if state else []
        )
        self.total, self.sent = max(1, len(self.curve)), 0
        self.pending: list[tuple[int | None, int, ray.ObjectRef]] = []  # rung, epoch and scores

    def after_epoch(self, progress: Progress) -> None:
        epoch = progress.epoch
        self.total = epoch.total
        self.curve.append((epoch.done, epoch.losses))
        if self.scoring and self.scoring.at_rungs and not epoch.last:
            for rung, share in RUNGS.items():
                if epoch.done == int(share * epoch.total):
                    self.submit(rung, progress.snapshot())
        if epoch.last or epoch.done % math.ceil(epoch.total / REPORTS) == 0:
            curve = torch.frombuffer(bytearray(json.dumps(self.curve), "ascii"), dtype=torch.uint8)
            self.send(self.report(), epoch.state() | {CURVE: curve}, None)

    def submit(self, rung: int | None, model: Synthesizer) -> None:
        if scoring := self.scoring:
            future = scoring.pool.submit(model, scoring.objective, self.seed)
            self.pending.append((rung, len(self.curve), future))

    def report(self, wait: bool = False) -> Report:
        report: Report = {"epoch": len(self.curve), "epochs": self.total, "scores": []}
        report["node"] = ray.get_runtime_context().get_node_id()[:12]
        report["cpu_seconds"] = (time.process_time() - self.start) * self.workers
        while self.pending and (wait or ray.wait([self.pending[0][2]], timeout=0)[0]):
            rung, epoch, future = self.pending.pop(0)
            try:
                scores = ray.get(future)
            except RaysynthError:
                if rung is None:
                    raise
                continue  # a young model may not meet the rules yet
            report["scores"].append((epoch, scores))
            if not wait:
                report |= {"rung": rung, "objective": scores["objective"]}
                break
        report["curve"], self.sent = self.curve[self.sent :], len(self.curve)
        return report
