"""Rows as weighted points, and the distances between them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Self

import numba
import numpy as np
import pandas as pd

from raysynth.metrics.core.rows import CodedRows

TILE = 512  # rows of the right-hand file whose answers stay in the processor's cache
BLOCK_CELLS = 4_000_000  # distances at a time, which take 16 MB
Arrays = tuple[np.ndarray, ...]  # how a compiled kernel takes arrays that belong together


@dataclass(frozen=True)
class Points:
    """Squared distance is that of the numbers, plus `mismatch` for each category that differs."""

    categories: np.ndarray  # variables by rows
    numbers: np.ndarray  # variables by rows
    weights: np.ndarray
    mismatch: float

    @classmethod
    def standardised(cls, rows: CodedRows) -> Self:
        """Annoye and Heuchenne's space: standard scores and one-hot categories."""
        numbers = np.empty_like(rows.numbers)
        for index, scale in enumerate(rows.scheme.scales.values()):
            numbers[index] = np.nan_to_num((rows.numbers[index] - scale.mean) / scale.deviation)
        return cls((rows.codes + 1).astype(np.uint16), numbers, rows.weights, 2.0)

    @classmethod
    def ranked(cls, rows: CodedRows, variables: list[int] | None = None) -> Self:
        """Darsel's space, on these variables or all: numbers are mid-point quantiles."""
        chosen = list(range(len(rows.codes))) if variables is None else variables
        ranks = [
            np.where(np.isnan(rows.number(index)), 0.5, scale.ranks.midpoint(rows.number(index)))
            for index, scale in rows.scheme.scales.items()
            if index in chosen
        ]
        categories = (rows.codes[chosen] + 1).astype(np.uint16)
        return cls(categories, np.array(ranks).reshape(-1, len(rows)), rows.weights, 1.0)

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray) -> Self:
        categories, numbers = self.categories.take(rows, axis=1), self.numbers.take(rows, axis=1)
        return replace(self, categories=categories, numbers=numbers, weights=self.weights[rows])

    def numbers_only(self) -> Self:
        return replace(self, categories=self.categories[:0])

    def merged(self) -> Self:
        """The same distribution, with one point for each set of equal rows."""
        columns = pd.DataFrame(dict(enumerate([*self.categories, *self.numbers])))
        groups = pd.factorize(pd.util.hash_pandas_object(columns, index=False))[0]
        firsts = np.unique(groups, return_index=True)[1]
        return replace(self.take(firsts), weights=np.bincount(groups, self.weights))


def squared_distances(left: Points, right: Points) -> np.ndarray:
    squares = np.empty((len(left), len(right)), np.float32)
    for rows, block in distance_blocks(left, right):
        squares[rows] = block
    return squares


def distance_blocks(
    left: Points, right: Points, height: int | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Row numbers of `left`, a few at a time, with their squared distances to all of `right`.

    Differences are taken one by one, in double precision, and rounded once. A matrix product
    would leave noise that parts equal rows and breaks ties.
    """
    columns = right.categories, right.numbers
    height = height or max(16, BLOCK_CELLS // len(right))
    for start in range(0, len(left), height):
        rows = np.arange(start, min(start + height, len(left)))
        part = left.take(rows)
        if _has_cuda():
            yield rows, squares_on_device(part, right, "cuda")
        else:
            block = np.empty((len(rows), len(right)), np.float32)
            _fill(block, (part.categories, part.numbers), columns, left.mismatch)
            yield rows, block


def squares_on_device(left: Points, right: Points, device: str) -> np.ndarray:
    import torch

    def apart(first: np.ndarray, second: np.ndarray, power: int) -> torch.Tensor:
        ours, theirs = (torch.tensor(side.T, device=device).double() for side in (first, second))
        return torch.cdist(ours, theirs, power, compute_mode="donot_use_mm_for_euclid_dist")

    mismatches = apart(left.categories.astype(np.int32), right.categories.astype(np.int32), 0)
    squares = apart(left.numbers, right.numbers, 2).square() + left.mismatch * mismatches
    return squares.float().cpu().numpy()


@cache
def _has_cuda() -> bool:
    # Importing torch takes seconds, and a build for the processor alone has nothing to offer.
    if version("torch").endswith("+cpu"):
        return False
    import torch

    return torch.cuda.is_available()


@numba.njit(cache=True, nogil=True)
def _fill(block: np.ndarray, left: Arrays, right: Arrays, mismatch: float) -> None:
    (categories, numbers), (other_categories, other_numbers) = left, right
    for start in range(0, block.shape[1], TILE):
        width = min(TILE, block.shape[1] - start)
        counts, sums = np.empty(width, np.uint16), np.empty(width)
        for row in range(len(block)):
            counts[:], sums[:] = 0, 0.0
            for variable in range(len(categories)):
                code, codes = categories[variable, row], other_categories[variable][start:]
                for other in range(width):
                    counts[other] += codes[other] != code
            for variable in range(len(numbers)):
                number, others = numbers[variable, row], other_numbers[variable][start:]
                for other in range(width):
                    sums[other] += (others[other] - number) ** 2
            squares = block[row][start:]
            for other in range(width):
                squares[other] = sums[other] + mismatch * counts[other]
