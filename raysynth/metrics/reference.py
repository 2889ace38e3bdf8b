"""The real data that synthetic files are scored against, and the seam that spreads the work."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

from raysynth.metrics.rows import Rows
from raysynth.metrics.scheme import Scheme
from raysynth.rules.households.structure import Structure
from raysynth.survey.survey import Survey
from raysynth.survey.variable import MIN_HOUSEHOLDS


class Reference:
    """The rows that a generator saw, and real rows that it did not. Each is encoded once."""

    def __init__(
        self, train: Survey, holdout: Survey | None = None, least: int = MIN_HOUSEHOLDS
    ) -> None:
        self.train = train
        self.holdout = holdout
        self.least = least  # the rarity threshold
        self._latest: tuple[Survey, Rows] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Encodings are quicker to make again than to send."""
        return Reference, (self.train, self.holdout, self.least)

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme.of(self.train, self.holdout, self.least)

    @cached_property
    def train_rows(self) -> Rows:
        return Rows.of(self.train, self.scheme)

    @cached_property
    def holdout_rows(self) -> Rows | None:
        return None if self.holdout is None else Rows.of(self.holdout, self.scheme)

    @cached_property
    def structure(self) -> Structure:
        return Structure.of(self.train)

    def encode(self, synthetic: Survey) -> Rows:
        latest = self._latest
        if latest is None or latest[0] is not synthetic:
            latest = self._latest = synthetic, Rows.of(synthetic, self.scheme)
        return latest[1]


Task = Callable[[Reference, Survey], Any]  # picklable and seeded; takes the synthetic survey


class Pool(Protocol):
    def map(self, tasks: Sequence[Task], synthetic: Survey) -> list[Any]:
        """Each task's answer, in order. The pool supplies the reference."""
