"""Actors that score synthetic rows while training goes on. Each holds the real data once."""

from collections.abc import Sequence
from typing import Any

import ray
from ray.util import ActorPool

from raysynth.metrics.objective import Objective, score_trial
from raysynth.metrics.reference import Reference, Task
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer


class Scorer:
    def hold(self, reference: Reference) -> None:
        self.reference = reference
        self.synthetic: tuple[ray.ObjectRef, Survey] | None = None

    def score(self, model: Synthesizer, objective: Objective, seed: int) -> dict[str, float]:
        train, holdout = self.reference.train, self.reference.holdout
        assert holdout is not None
        # The paper compares files of one size. Tables and the classifier gain from a larger one.
        rows = len(holdout) if objective == "wasserstein" else min(4 * len(holdout), 20_000)
        return score_trial(self.reference, train.read_like(model.sample(rows, seed)), objective, 0)

    def run(self, task: Task, handle: list[ray.ObjectRef]) -> Any:
        """The synthetic file comes as a reference, so that it is fetched and encoded once."""
        if self.synthetic is None or self.synthetic[0] != handle[0]:
            self.synthetic = handle[0], ray.get(handle[0])
        return task(self.reference, self.synthetic[1])


class MetricPool:
    """Its actors reserve no CPU, or trials waiting for a score could hold every core."""

    def __init__(self, size: int) -> None:
        scorer = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(Scorer)
        self.actors: list[Any] = [scorer.remote() for _ in range(size)]

    def hold(self, reference: Reference) -> None:
        stored = ray.put(reference)
        ray.get([actor.hold.remote(stored) for actor in self.actors])

    def submit(
        self, model: Synthesizer, objective: Objective, seed: int, lane: int
    ) -> ray.ObjectRef:
        return self.actors[lane % len(self.actors)].score.remote(model, objective, seed)

    def map(self, tasks: Sequence[Task], synthetic: Survey) -> list[Any]:
        handle = [ray.put(synthetic)]
        pool = ActorPool(self.actors)
        return list(pool.map(lambda actor, task: actor.run.remote(task, handle), list(tasks)))
