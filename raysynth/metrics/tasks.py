"""The runs of a metric that its value and its yardstick need, each a task for a pool."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from raysynth.errors import NotConvergedError
from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.core.base import Case, NotApplicableError, Result
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.rows import Rows
from raysynth.metrics.core.settings import MetricSettings
from raysynth.survey.survey import Survey

MIN_HOUSEHOLDS_TO_HALVE = 4


@dataclass(frozen=True)
class NoResult:
    status: Literal["unavailable", "failed"]
    reason: str


@dataclass(frozen=True)
class Job:
    metric: str
    seed: int
    settings: MetricSettings = field(compare=False)
    rows: tuple[int, int]  # real, and synthetic or their stand-ins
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
        real, peers = real_sides(self.metric, reference, self.seed if self.halved else None)
        # Stand-ins estimate the same totals, whatever their own weights add up to.
        peers = replace(peers, population=real.population)
        other = peers if self.stand_in else reference.encode(synthetic)
        real, other = real.thinned(self.rows[0], rng), other.thinned(self.rows[1], rng)
        return Case(real, other, reference, self.settings, rng, self.detailed)


def real_sides(metric: str, reference: Reference, halving: int | None = None) -> tuple[Rows, Rows]:
    """The real rows to compare with, and those that can stand in for synthetic ones."""
    train, holdout = reference.train_rows, reference.holdout_rows
    if holdout is None and halving is not None:
        # A stream of its own, or a file in the real rows' order would be thinned to the same half.
        return train.halves(np.random.default_rng(halving).spawn(1)[0])
    if holdout is None:
        return train, train
    return (holdout, train) if METRICS[metric].against == "holdout" else (train, holdout)


@dataclass(frozen=True)
class Plan:
    values: tuple[Job, ...]  # one if the score is exact
    yardstick: Job | None = None
    matched: Job | None = None  # the synthetic file at the yardstick's sizes

    @classmethod
    def of(
        cls, name: str, reference: Reference, size: int, settings: MetricSettings, seed: int
    ) -> "Plan":
        metric = METRICS[name]
        whole = Job(
            name, seed, settings, (len(real_sides(name, reference)[0]), size), detailed=True
        )
        values = _subsamples(whole, reference) if metric.pairwise or metric.most_rows else (whole,)
        halved = reference.holdout is None
        too_few = reference.train_rows.households.max() + 1 < MIN_HOUSEHOLDS_TO_HALVE
        if metric.against == "own" or (halved and too_few):
            return cls(values)
        real, peers = real_sides(name, reference, seed)
        most = settings.subsample_rows if metric.pairwise else 2 * settings.exact_rows
        most = metric.most_rows or most
        rows = min(len(real), most), min(len(peers), size, most)
        matched = replace(whole, rows=rows, halved=halved, detailed=False)
        return cls(values, replace(matched, stand_in=True), matched)

    @property
    def jobs(self) -> list[Job]:
        """Without repeats: the matched run is often the value's own."""
        every = (*self.values, self.yardstick, self.matched)
        return list(dict.fromkeys(job for job in every if job))


def _subsamples(whole: Job, reference: Reference) -> tuple[Job, ...]:
    settings, (real, synthetic) = whole.settings, whole.rows
    exact, few = settings.exact_rows, settings.subsample_rows
    if most := METRICS[whole.metric].most_rows:
        fits, rows = False, (min(real, most), min(synthetic, most))
    elif METRICS[whole.metric].against == "own":
        # It streams distances to every real row: any of them may be the one that was copied.
        everyone = real + len(reference.holdout or ())
        fits, rows = everyone * synthetic <= 3 * exact**2, (real, min(synthetic, few))
    else:
        fits = real * synthetic <= exact**2 and max(real, synthetic) <= 3 * exact
        rows = min(real, few), min(synthetic, few)
    if fits or rows == whole.rows:
        return (whole,)
    repeats = range(settings.repeats)
    return tuple(replace(whole, rows=rows, repeat=index, detailed=not index) for index in repeats)
