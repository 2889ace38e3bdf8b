"""Products with a masked matrix, which leave out most of its zeros."""

import numpy as np
import torch
from torch import Tensor

from raysynth.generators.nn.hardware import add_product_, product

BLOCKS = 4  # save 3/8 of a triangle's work; smaller blocks are multiplied less efficiently


class BlockTriangular:
    """For a matrix whose mask allows each row its first so many columns."""

    def __init__(self, mask: np.ndarray) -> None:
        rows = [one for one in np.array_split(np.arange(len(mask)), BLOCKS) if len(one)]
        self.shape = mask.shape
        self.blocks = [
            (slice(one[0], one[-1] + 1), slice(mask[one].sum(axis=1).max())) for one in rows
        ]

    def times(self, matrix: Tensor, right: Tensor) -> Tensor:
        """matrix @ right"""
        return torch.cat([product(matrix[block], right[block[1]]) for block in self.blocks])

    def add_transposed_(self, total: Tensor, matrix: Tensor, right: Tensor) -> Tensor:
        """total += matrix.T @ right"""
        for rows, columns in self.blocks:
            add_product_(total[columns], matrix[rows, columns].T, right[rows])
        return total

    def outer(self, left: Tensor, right: Tensor) -> Tensor:
        """left @ right.T, wherever the mask allows an entry."""
        found = left.new_zeros(self.shape)
        for rows, columns in self.blocks:
            add_product_(found[rows, columns], left[rows], right[columns].T)
        return found
