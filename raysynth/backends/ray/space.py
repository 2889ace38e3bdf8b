"""The points of a search, in an order that its seed decides. A resumed search meets them again."""

import math
import random
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import chain, count, product
from typing import Any

import numpy as np
from ray import tune

from raysynth.backends.ray.settings import Bounds

Point = dict[str, Any]

LISTED_POINTS = 1_000


def points(
    space: Mapping[str, list[Any] | Bounds], first: Point | None, seed: int
) -> Iterator[Point]:
    """`first`, then random points without end. A small space is tried once through."""
    # The trials' settings are tracked, so they must not lead back to the seed.
    stream = int.from_bytes(sha256(str(seed).encode()).digest()[:4])
    lists = [values for values in space.values() if isinstance(values, list)]
    start = [first] if first else []
    if len(lists) == len(space) and math.prod(map(len, lists)) <= LISTED_POINTS:
        every = [dict(zip(space, values, strict=True)) for values in product(*lists)]
        random.Random(stream).shuffle(every)
        return chain(start, (point for point in every if point != first))
    domains = {name: _domain(values) for name, values in space.items()}
    rng = np.random.default_rng(stream)
    drawn = ({k: one.sample(random_state=rng) for k, one in domains.items()} for _ in count())
    return chain(start, drawn)


def _domain(values: list[Any] | Bounds) -> Any:
    if isinstance(values, list):
        return tune.choice(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return tune.lograndint(values.low, values.high + 1)
    return tune.loguniform(values.low, values.high)
