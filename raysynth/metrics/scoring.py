"""Metrics run on a pool, and their results gathered into scores with yardsticks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.core.base import Result
from raysynth.metrics.core.reference import Pool, Reference
from raysynth.metrics.core.settings import MetricSettings
from raysynth.metrics.tasks import Job, NoResult, Plan
from raysynth.survey.survey import Survey

Answers = Mapping[Job, Result | NoResult]


@dataclass(frozen=True)
class Score:
    status: Literal["exact", "estimate", "unavailable", "failed"]
    value: float | None = None
    reason: str = ""  # why there is no value
    error: float | None = None  # the standard error of an estimate from subsamples
    interval: tuple[float, float] | None = None
    yardstick: float | None = None  # what real rows score
    matched: float | None = None  # what the synthetic file scores at the yardstick's sizes


@dataclass(frozen=True)
class Outcome:
    """All that one metric found."""

    scores: dict[str, Score]
    rows: tuple[int, int] | None = None  # real and synthetic
    yardstick_rows: tuple[int, int] | None = None
    yardstick_reason: str = ""  # why there is none
    details: dict[str, Any] = field(default_factory=dict)
    yardstick_details: dict[str, Any] = field(default_factory=dict)
    matched_details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def without_values(cls, metric: str, why: NoResult) -> "Outcome":
        return cls(dict.fromkeys(METRICS[metric].measures, Score(why.status, reason=why.reason)))


def run_metrics(
    names: Iterable[str],
    reference: Reference,
    synthetic: Survey,
    settings: MetricSettings,
    seed: int,
    pool: Pool,
    yardsticks: bool = True,
) -> dict[str, Outcome]:
    plans = {name: Plan.of(name, reference, len(synthetic), settings, seed) for name in names}
    if not yardsticks:
        plans = {name: Plan(plan.values) for name, plan in plans.items()}
    jobs = [job for plan in plans.values() for job in plan.jobs]
    answers = dict(zip(jobs, pool.map(jobs, synthetic), strict=True))
    return {name: _gather(name, plan, answers) for name, plan in plans.items()}


def _gather(name: str, plan: Plan, answers: Answers) -> Outcome:
    results = []
    for job in plan.values:
        if isinstance(answer := answers[job], NoResult):
            return Outcome.without_values(name, answer)
        results.append(answer)
    yardstick, matched, reason = Result(results[0].yardsticks), Result({}), ""
    if plan.yardstick and plan.matched:
        real, same = answers[plan.yardstick], answers[plan.matched]
        if isinstance(real, Result) and isinstance(same, Result):
            yardstick, matched = real, same
        else:
            why = real if isinstance(real, NoResult) else same
            reason = why.reason
    elif METRICS[name].against != "own":
        reason = "too few households"
    scores = {key: _score(key, results, yardstick, matched) for key in METRICS[name].measures}
    rows = plan.yardstick.rows if plan.yardstick else None
    # Details screen the real side for rare cells, and not respondents who stand in on the other.
    compared = (yardstick.details, matched.details) if METRICS[name].charts_yardstick else ()
    return Outcome(scores, plan.values[0].rows, rows, reason, results[0].details, *compared)


def _score(name: str, results: list[Result], yardstick: Result, matched: Result) -> Score:
    if lacking := [result for result in results if name not in result.values]:
        return Score("unavailable", reason=lacking[0].reason)
    values = np.array([result.values[name] for result in results], np.float64)
    if not np.isfinite(values).all():
        return Score("failed", reason="the result is not a finite number")
    value, error = float(values.mean()), results[0].errors.get(name)
    if len(values) > 1:
        error = float(values.std(ddof=1) / np.sqrt(len(values)))
    intervals = [result.intervals[name] for result in results if name in result.intervals]
    real = _finite(yardstick.values.get(name))
    return Score(
        "exact" if error is None else "estimate",
        value,
        error=error,
        interval=tuple(np.mean(intervals, axis=0).tolist()) if intervals else None,
        yardstick=real,
        matched=_finite(matched.values.get(name, value)) if real is not None else None,
    )


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None
