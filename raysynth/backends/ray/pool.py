"""Parallel maps over the cluster: actors that score synthetic rows, and tasks that draw them."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import ray
from ray.util import ActorPool

from raysynth.backends.ray.resources import CapacityWatch, WorkerResources
from raysynth.errors import RaysynthError
from raysynth.metrics.core.reference import Reference, Task
from raysynth.metrics.core.settings import Objective
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer

Handle = list[ray.ObjectRef]  # in a list, so that Ray does not fetch it for every call

ATTEMPTS = 3  # of a call whose actor dies
ASKED = 4  # actors, to find an idle one; asking all would grow with the cluster
ONE_CPU = WorkerResources(workers=1, cpus=1, gpus=0)
MOST_AT_ONCE = 64  # tasks of `spread`, whose results wait in memory for their turn


class Scorer:
    """An actor that fetches each survey once. Its state is only a cache, so Ray may restart it."""

    def __init__(self) -> None:
        self.held: dict[str, tuple[ray.ObjectRef, Any]] = {}

    def score(
        self, real: Handle, model: Synthesizer, objective: Objective, seed: int
    ) -> dict[str, float]:
        # Imported here, as the workers that train hold this class and need no metric.
        from raysynth.metrics.objective import rows_to_score, score_trial

        reference = self._fetch("real", real)
        synthetic = model.sample(rows_to_score(len(reference.holdout), objective), seed)
        return score_trial(reference, reference.train.read_like(synthetic), objective, 0)

    def run(self, real: Handle, number: int, task: Task, synthetic: Handle) -> tuple[int, Any]:
        return number, task(self._fetch("real", real), self._fetch("synthetic", synthetic))

    def _fetch(self, role: str, handle: Handle) -> Any:
        if role not in self.held or self.held[role][0] != handle[0]:
            self.held[role] = handle[0], ray.get(handle[0])
        return self.held[role][1]


class MetricPool:
    """Its actors reserve no CPU, or trials waiting for a score could hold every core."""

    def __init__(self, actors: list[Any], reference: Reference) -> None:
        self.actors, self.real = actors, [ray.put(reference)]

    def submit(self, model: Synthesizer, objective: Objective, seed: int) -> ray.ObjectRef:
        """Score a trial on the first of a few actors that answers a ping, and so is idle."""
        some = random.SystemRandom().sample(self.actors, min(ASKED, len(self.actors)))
        asked = {actor.__ray_ready__.remote(): actor for actor in some}
        idle, busy = ray.wait(list(asked), timeout=0.2)
        return asked[(idle or busy)[0]].score.remote(self.real, model, objective, seed)

    def map(self, tasks: Sequence[Task], synthetic: Survey) -> list[Any]:
        handle = [ray.put(synthetic)]
        # Taken in order, one slow answer would keep the other actors from their next tasks.
        answers = ActorPool(self.actors).map_unordered(
            lambda actor, one: actor.run.remote(self.real, *one, handle), [*enumerate(tasks)]
        )
        return [answer for _, answer in sorted(answers, key=lambda one: one[0])]


def start_scorers(count: int) -> list[Any]:
    scorer = ray.remote(
        num_cpus=0, scheduling_strategy="SPREAD", max_restarts=-1, max_task_retries=ATTEMPTS
    )(Scorer)
    return [scorer.remote() for _ in range(count)]


def spread(call: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map` on all CPUs, for a large sample's blocks. Ray repeats a task whose worker died."""
    stored, task = ray.put(call), ray.remote(num_cpus=1)(_apply)
    window = min(2 * int(ray.cluster_resources().get("CPU", 1)), MOST_AT_ONCE)
    waiting: deque[ray.ObjectRef] = deque()
    for item in items:
        waiting.append(task.remote(stored, item))
        if len(waiting) >= window:
            yield result_of(waiting.popleft(), ONE_CPU)
    while waiting:
        yield result_of(waiting.popleft(), ONE_CPU)


def result_of(task: ray.ObjectRef, needs: WorkerResources) -> Any:
    watch = CapacityWatch(needs)
    while not ray.wait([task], timeout=1)[0]:
        watch.check()
    try:
        return ray.get(task)
    except RaysynthError as error:
        raise getattr(error, "cause", error) from error  # Ray's wrapper quotes a whole traceback


def _apply(call: Callable[[Any], Any], item: Any) -> Any:
    return call(item)
