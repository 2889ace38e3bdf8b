"""The pool that serves where there is no cluster."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
from threadpoolctl import threadpool_limits

from raysynth.metrics.core.reference import Reference, Task
from raysynth.survey.survey import Survey

MAX_THREADS = 4  # each holds a metric's working memory


class ThreadPool:
    """Threads suffice because the kernels release the interpreter's lock."""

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
