"""What a metric is given, what it gives back, and what it declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.core.settings import MetricSettings

Topic = Literal["distribution", "geometry", "plausibility", "use", "exposure", "households"]


class NotApplicableError(Exception):
    """These files give the metric nothing to measure. The message is the reason shown."""


@dataclass(frozen=True)
class Case:
    """Two files to compare. For a yardstick, real rows take the place of the synthetic ones."""

    real: CodedRows
    synthetic: CodedRows
    reference: Reference
    settings: MetricSettings
    rng: np.random.Generator
    detailed: bool = True  # whether anyone will read details that take time

    @property
    def holdout(self) -> CodedRows:
        if self.reference.holdout_rows is None:
            raise NotApplicableError("needs a holdout of real rows that the generator never saw")
        return self.reference.holdout_rows


@dataclass
class Result:
    values: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)  # plain data that may be published
    yardsticks: dict[str, float] = field(default_factory=dict)  # if the metric finds its own
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95%
    errors: dict[str, float] = field(default_factory=dict)  # standard errors, where it sampled
    reason: str = ""  # why any declared score is not among the values


@dataclass(frozen=True)
class Measure:
    """One score of a metric."""

    title: str
    ideal: float | None = 0.0  # None: whatever real rows score
    better: Literal["lower", "higher", "nearer"] = "lower"  # nearer to the ideal, on either side
    percent: bool = False  # a share, which the report shows as a percentage
    counts_rows: bool = False  # as `Metric.counts_rows`, for this score alone


@dataclass(frozen=True)
class Metric:
    """A family of scores that share their work.

    `against` says which real rows are `case.real`, and so where the yardstick comes from:
    "holdout": the holdout if there is one, with training rows in the synthetic file's place;
    "train": the training rows, with the holdout in the synthetic file's place;
    "own": the training rows, and the metric gives its own yardsticks.
    """

    title: str
    topic: Topic
    method: str  # as the report explains it
    compute: Callable[[Case], Result]
    measures: Mapping[str, Measure]
    against: Literal["holdout", "train", "own"] = "holdout"
    pairwise: bool = False  # needs all distances, so large files are subsampled
    most_rows: int | None = None  # larger files are subsampled to this, whatever the settings
    counts_rows: bool = False  # a row of weight 2 scores otherwise than two rows of weight 1
    charts_yardstick: bool = False  # the details of its yardstick may be published too
    extra: bool = False  # slow, and run only on request
