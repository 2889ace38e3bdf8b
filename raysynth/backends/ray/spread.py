"""A map over the cluster's CPUs, for the blocks of a large sample."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray

from raysynth.backends.ray.resources import Watch, WorkerResources
from raysynth.errors import RaysynthError

MOST_AT_ONCE = 64  # results wait in memory for their turn


def spread(call: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Results in order. Ray repeats a task whose worker or node died."""
    stored, task = ray.put(call), ray.remote(num_cpus=1)(_apply)
    window = min(2 * int(ray.cluster_resources().get("CPU", 1)), MOST_AT_ONCE)
    waiting: deque[ray.ObjectRef] = deque()
    try:
        for item in items:
            waiting.append(task.remote(stored, item))
            if len(waiting) >= window:
                yield _result(waiting.popleft())
        while waiting:
            yield _result(waiting.popleft())
    except RaysynthError as error:
        raise getattr(error, "cause", error) from None  # Ray wraps it in a traceback


def _result(task: ray.ObjectRef) -> Any:
    watch = Watch(WorkerResources(workers=1, cpus=1, gpus=0))
    while not ray.wait([task], timeout=1)[0]:
        watch.check()
    return ray.get(task)


def _apply(call: Callable[[Any], Any], item: Any) -> Any:
    return call(item)
