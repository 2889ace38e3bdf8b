"""A cluster that is spread over neighbouring columns, such as town, zone and sector.

Synthesised as codes, they would spell out the very areas that were visited.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raysynth.io.cells import Cells, spell_numbers
from raysynth.survey.design import group_rows
from raysynth.survey.inference import hints
from raysynth.survey.inference.keys import BEYOND_AGES, LARGEST_CLUSTERS, Key
from raysynth.survey.inference.profile import Profile

LEAST_SIZE = 5  # rows in a cluster, on average
MOST_PARTS = 4
LEAST_NUMBERS = 30  # distinct values of the finest part
SPARSE = 0.03  # at most this share of all combinations occurs; weighting cells fill far more


def find_areas(profiles: Sequence[Profile], weights: np.ndarray) -> tuple[list[str], list[str]]:
    """The columns of wider areas, each with several clusters, and those that number clusters."""
    most = len(weights) / LEAST_SIZE
    run: list[Profile] = []
    for profile in profiles:
        steady = 0 < np.count_nonzero(np.diff(profile.cells.codes)) < most
        run = [*run[1 - MOST_PARTS :], profile] if steady and Key(profile, weights).possible else []
        if len(run) < 2 or profile.distinct < LEAST_NUMBERS:
            continue
        for parts in (run[start:] for start in reversed(range(len(run) - 1))):
            if coarse := _coarse_parts(parts, weights):
                names = [part.name for part in parts]
                return names[:coarse], names[coarse:]
    return [], []


def _coarse_parts(parts: list[Profile], weights: np.ndarray) -> int:
    """How many of these columns are wider areas; 0 if together they form no cluster."""
    *wider, key = (_joined(parts[:end], weights) for end in range(1, len(parts) + 1))
    count, sizes = key.profile.distinct, [part.distinct for part in parts]
    numbered_within = 2 * max(sizes) <= count <= SPARSE * math.prod(sizes)
    sized = count >= BEYOND_AGES and LEAST_SIZE <= key.mean_size <= LARGEST_CLUSTERS
    if not (numbered_within and sized and key.adjacent and key.shares_weights):
        return 0
    if wider[-1].shares_weights or not _sorted_by(parts, key):
        return 0
    return sum(2 * one.profile.distinct <= count for one in wider)


def _sorted_by(parts: list[Profile], key: Key) -> bool:
    """Whether the file is sorted by the parts, and the last is a small serial number."""
    firsts = np.unique(key.profile.cells.codes, return_index=True)[1]
    numbers = np.array([part.cells.numbers[part.cells.codes[firsts]] for part in parts])
    steps = np.diff(numbers)
    leading = (steps != 0).argmax(axis=0)  # the coarsest part that changes
    rising = steps[leading, np.arange(len(leading))][leading > 0] > 0
    plain = np.median(numbers[-1]) < 1_000 and not parts[-1].hints(hints.CODE)
    return bool(rising.sum() > 0.9 * len(rising) and plain)


def _joined(parts: list[Profile], weights: np.ndarray) -> Key:
    groups = group_rows([part.cells for part in parts], blanks_apart=False)
    cells = Cells(groups, spell_numbers(np.arange(groups.max() + 1.0)))
    return Key(replace(parts[0], cells=cells), weights)
