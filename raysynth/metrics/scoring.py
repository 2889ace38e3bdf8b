"""Metrics run on a pool, and their results gathered into scores.

Most scores depend on the number of rows, so each has a yardstick: what real rows score in the
synthetic file's place. Its matched score is the synthetic file's at the yardstick's sizes.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from raysynth.errors import NotConvergedError
from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.core.base import Case, NotApplicableError, Result
from raysynth.metrics.core.reference import Pool, Reference, Task
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.core.settings import MetricSettings
from raysynth.survey.survey import Survey

MIN_HOUSEHOLDS_TO_HALVE = 4  # two in each half
MAX_THREADS = 4  # each holds a metric's working memory


@dataclass(frozen=True)
class NoResult:
    status: Literal["unavailable", "failed"]
    reason: str


@dataclass(frozen=True)
class MetricTask:
    """One run of one metric. It is picklable and seeded, so any pool gives the same result."""

    metric: str
    seed: int
    settings: MetricSettings = field(compare=False)
    rows: tuple[int, int] = (0, 0)  # real, and synthetic or their stand-ins
    repeat: int = 0
    stand_in: bool = False  # real rows take the synthetic file's place
    halved: bool = False  # the training rows supply both sides, for want of a holdout
    detailed: bool = field(default=False, compare=False)

    def __call__(self, reference: Reference, synthetic: Survey) -> Result | NoResult:
        try:
            return METRICS[self.metric].compute(self.case(reference, synthetic))
        except NotApplicableError as error:
            return NoResult("unavailable", str(error))
        except NotConvergedError as error:
            return NoResult("failed", str(error))
        except Exception as error:
            # One metric must not cost the rest. A library's message might quote an answer.
            return NoResult("failed", f"stopped with {type(error).__name__}")

    def case(self, reference: Reference, synthetic: Survey) -> Case:
        rng = np.random.default_rng([self.seed, self.repeat])
        real, peers = self.real_sides(reference, self.halved)
        # Stand-ins estimate the same totals, whatever their own weights add up to.
        peers = replace(peers, population=real.population)
        other = peers if self.stand_in else reference.encode(synthetic)
        real, other = real.thinned(self.rows[0], rng), other.thinned(self.rows[1], rng)
        return Case(real, other, reference, self.settings, rng, self.detailed)

    def real_sides(self, reference: Reference, halved: bool) -> tuple[CodedRows, CodedRows]:
        """The real rows to compare with, and those that can stand in for synthetic ones."""
        train, holdout = reference.train_rows, reference.holdout_rows
        if holdout is not None:
            swapped = METRICS[self.metric].against == "holdout"
            return (holdout, train) if swapped else (train, holdout)
        # With the thinning's random stream, a copy of the real rows would keep the same half.
        rng = np.random.default_rng(self.seed).spawn(1)[0]
        return train.halves(rng) if halved else (train, train)


@dataclass(frozen=True)
class MetricPlan:
    values: tuple[MetricTask, ...]  # one if the score is exact
    yardstick: MetricTask | None = None
    matched: MetricTask | None = None  # the synthetic file at the yardstick's sizes

    @classmethod
    def of(cls, task: MetricTask, reference: Reference, size: int) -> Self:
        """The runs that `task` needs, for a synthetic file of `size` rows."""
        metric, settings = METRICS[task.metric], task.settings
        whole = replace(task, rows=(len(task.real_sides(reference, False)[0]), size), detailed=True)
        values = _subsamples(whole, reference) if metric.pairwise or metric.most_rows else (whole,)
        halved = reference.holdout is None
        too_few = reference.train_rows.household_count < MIN_HOUSEHOLDS_TO_HALVE
        if metric.against == "own" or (halved and too_few):
            return cls(values)
        real, peers = task.real_sides(reference, halved)
        most = settings.subsample_rows if metric.pairwise else 2 * settings.exact_rows
        most = metric.most_rows or most
        rows = min(len(real), most), min(len(peers), size, most)
        matched = replace(whole, rows=rows, halved=halved, detailed=False)
        return cls(values, replace(matched, stand_in=True), matched)


def _subsamples(whole: MetricTask, reference: Reference) -> tuple[MetricTask, ...]:
    settings, (real, synthetic) = whole.settings, whole.rows
    exact, few = settings.exact_rows, settings.subsample_rows
    if most := METRICS[whole.metric].most_rows:
        fits, rows = False, (min(real, most), min(synthetic, most))
    elif METRICS[whole.metric].against == "own":
        # Real rows are never subsampled here, as any of them may be the one that was copied.
        everyone = real + len(reference.holdout or ())
        fits, rows = everyone * synthetic <= 3 * exact**2, (real, min(synthetic, few))
    else:
        fits = real * synthetic <= exact**2 and max(real, synthetic) <= 3 * exact
        rows = min(real, few), min(synthetic, few)
    if fits or rows == whole.rows:
        return (whole,)
    repeats = range(settings.repeats)
    return tuple(replace(whole, rows=rows, repeat=index, detailed=not index) for index in repeats)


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
class MetricOutcome:
    """All that one metric found."""

    scores: dict[str, Score]
    rows: tuple[int, int] | None = None  # real and synthetic
    yardstick_rows: tuple[int, int] | None = None
    yardstick_reason: str = ""  # why there is none
    details: dict[str, Any] = field(default_factory=dict)
    yardstick_details: dict[str, Any] = field(default_factory=dict)
    matched_details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def without_values(cls, metric: str, why: NoResult) -> Self:
        return cls(dict.fromkeys(METRICS[metric].measures, Score(why.status, reason=why.reason)))


def run_metrics(
    names: Iterable[str],
    reference: Reference,
    synthetic: Survey,
    settings: MetricSettings,
    seed: int,
    pool: Pool,
    yardsticks: bool = True,
) -> dict[str, MetricOutcome]:
    wanted = (MetricTask(name, seed, settings) for name in names)
    plans = {task.metric: MetricPlan.of(task, reference, len(synthetic)) for task in wanted}
    if not yardsticks:
        plans = {name: MetricPlan(plan.values) for name, plan in plans.items()}
    every = (task for one in plans.values() for task in (*one.values, one.yardstick, one.matched))
    tasks = list(dict.fromkeys(filter(None, every)))  # the matched run is often the value's own
    answers = dict(zip(tasks, pool.map(tasks, synthetic), strict=True))
    return {name: _gather(name, plan, answers) for name, plan in plans.items()}


def _gather(name: str, plan: MetricPlan, answers: dict[MetricTask, Any]) -> MetricOutcome:
    results = []
    for task in plan.values:
        if isinstance(answer := answers[task], NoResult):
            return MetricOutcome.without_values(name, answer)
        results.append(answer)
    yardstick, matched, reason = Result(results[0].yardsticks), Result({}), ""
    if plan.yardstick and plan.matched:
        real, same = answers[plan.yardstick], answers[plan.matched]
        if isinstance(real, Result) and isinstance(same, Result):
            yardstick, matched = real, same
        else:
            reason = (real if isinstance(real, NoResult) else same).reason
    elif METRICS[name].against != "own":
        reason = "too few households"
    scores = {key: _score(key, results, yardstick, matched) for key in METRICS[name].measures}
    rows = plan.yardstick.rows if plan.yardstick else None
    # Most metrics hide rare cells on the real side only, so details on stand-ins are dropped.
    compared = (yardstick.details, matched.details) if METRICS[name].charts_yardstick else ()
    return MetricOutcome(scores, plan.values[0].rows, rows, reason, results[0].details, *compared)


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
    interval = tuple(np.mean(intervals, axis=0).tolist()) if intervals else None
    same = None if real is None else _finite(matched.values.get(name, value))
    return Score("exact" if error is None else "estimate", value, "", error, interval, real, same)


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None


class ThreadPool:
    """The pool where there is no cluster. Threads suffice, as the kernels release the GIL."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference

    def map(self, tasks: Sequence[Task], synthetic: Survey) -> list[Any]:
        self.reference.encode(synthetic)
        threads = min(MAX_THREADS, vars(numba.config)["NUMBA_NUM_THREADS"])
        # OpenMP's limit is per thread, so this leaves the caller's alone.
        pool = ThreadPoolExecutor(threads, initializer=threadpool_limits, initargs=(1, "openmp"))
        try:
            return list(pool.map(lambda task: task(self.reference, synthetic), tasks))
        finally:
            pool.shutdown(cancel_futures=True)
