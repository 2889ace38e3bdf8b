"""A large sample in blocks that are drawn apart, so that any number of workers gives the same."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from raysynth.sampling.batch import Batch, Tally
from raysynth.sampling.sampler import Sampler

Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # a map, in order

BLOCK_ROWS = 40_000
MAX_THREADS = 4  # each holds a block's working memory


@dataclass(frozen=True)
class Blocks:
    sampler: Sampler
    seed: int
    design: np.ndarray | None

    def __call__(self, block: tuple[int, int]) -> tuple[Batch, Tally]:
        number, rows = block
        with one_thread():
            return self.sampler.draw(rows, [self.seed, 2, number], self.design)

    def draw(self, rows: int, spread: Spread, tally: Tally) -> Iterator[tuple[Batch, float]]:
        """Each block, with its share of the population."""
        count = -(-rows // BLOCK_ROWS)
        sizes = np.diff(rows * np.arange(count + 1) // count).tolist()
        for size, (batch, own) in zip(sizes, spread(self, enumerate(sizes)), strict=True):
            tally.add(own)
            yield batch, size / rows


@contextmanager
def one_thread() -> Iterator[None]:
    """Several threads would add floats in another order, which now and then changes a draw."""
    before = torch.get_num_threads()
    with threadpool_limits(1):
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def over_threads(call: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """The `Spread` that serves where there is no cluster."""
    threads = min(MAX_THREADS, torch.get_num_threads())
    waiting: deque[Future[Any]] = deque()
    with one_thread(), ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(call, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
