"""A softmax for each of many variables, in a few calls."""

import numpy as np
import torch
from torch import Tensor


class Softmaxes:
    """Tensors are units by batch, with variables sorted by size. Those of a size share a call."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = np.array(sizes, dtype=np.int64)
        order = np.argsort(self.sizes, kind="stable")
        self.starts = np.empty_like(self.sizes)
        self.starts[order] = np.cumsum(self.sizes[order]) - self.sizes[order]
        self.width = int(self.sizes.sum())
        distinct, counts = np.unique(self.sizes, return_counts=True)
        self._shapes = list(zip(counts.tolist(), distinct.tolist(), strict=True))

    def span(self, variable: int) -> slice:
        return slice(self.starts[variable], self.starts[variable] + self.sizes[variable])

    def apply_(self, logits: Tensor) -> None:
        for block in self._blocks(logits):
            torch.softmax(block, 1, out=block)

    def one_hot(self, units: Tensor) -> Tensor:
        """A copy in which each softmax is 1 at its largest unit, and 0 elsewhere."""
        hard = units.clone()
        for block in self._blocks(hard):
            block.eq_(block.amax(1, keepdim=True))
        return hard

    def backward_(self, gradient: Tensor, probabilities: Tensor) -> None:
        """Turn a gradient in the probabilities into the gradient in the logits."""
        for block, shares in zip(self._blocks(gradient), self._blocks(probabilities), strict=True):
            block.mul_(shares)
            block.addcmul_(shares, block.sum(1, keepdim=True), value=-1)

    def _blocks(self, units: Tensor) -> list[Tensor]:
        blocks = units[: self.width].split([count * size for count, size in self._shapes])
        return [block.view(*shape, -1) for block, shape in zip(blocks, self._shapes, strict=True)]
