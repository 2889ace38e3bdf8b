"""One variable's trees, as plain arrays. A leaf holds smoothed odds of states, and no rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from raysynth.encoding.encoder import Encoder
from raysynth.generators.sequential.examples import Examples
from raysynth.generators.sequential.features import Columns, spikes
from raysynth.generators.sequential.growing import TreeSettings, grow
from raysynth.generators.sequential.tree_inputs import (
    linear_forecast,
    rank_predecessors,
    split_order,
    target_classes,
)

BLURS = (0.5, 1.0, 2.5)  # in bins
PRIORS = (0.5, 3.0, 15.0, 80.0, 400.0)  # how many rows a node's parent counts for


class Forest(NamedTuple):
    # Each input is a sum of terms, and a term looks up one variable's state in `lookups`.
    terms: np.ndarray  # input, variable, offset
    lookups: np.ndarray
    roots: np.ndarray
    splits: np.ndarray  # by node, the input to compare, or -1 at a leaf
    thresholds: np.ndarray
    children: np.ndarray  # by node, left and right; a leaf leads to itself
    shares: np.ndarray  # leaves by states, as square roots so that 16 bits hold small ones

    @classmethod
    def stored(cls, arrays: Mapping[str, np.ndarray], variable: int) -> "Forest":
        return cls(*(arrays[f"forest{variable}.{name}"] for name in cls._fields))

    def arrays(self, variable: int) -> dict[str, np.ndarray]:
        return {f"forest{variable}.{name}": array for name, array in self._asdict().items()}

    def predict(self, states: Columns, rows: np.ndarray) -> Tensor:
        """Odds, states by these rows."""
        nodes = _descend(self, _inputs(self.terms, self.lookups, states, rows))
        leaves = (np.cumsum(self.splits < 0) - 1)[nodes]
        return _add_up(torch.from_numpy(self.shares).float().square_(), leaves).T.contiguous()


def fit_forest(examples: Examples, variable: int, settings: TreeSettings, seed: int) -> Forest:
    encoder, rows = examples.encoders[variable], examples.choices(variable, held=False)
    target, weights = examples.states[variable, rows], examples.weights[rows]
    ranked = np.empty(0, dtype=int)
    if variable and len(rows) >= 2 * settings.leaf_rows:
        ranked = rank_predecessors(examples, variable, rows)
    terms, lookups = _terms(examples, variable, rows, ranked, settings.tree_inputs)
    values = _inputs(terms, lookups, examples.states, rows)
    forest = Forest(
        terms, lookups, *grow(encoder, values, target, weights, settings, seed), np.empty(0)
    )

    nodes, size, trees = _descend(forest, values).ravel(), len(forest.splits), len(forest.roots)
    cells = nodes * encoder.size + np.tile(target, trees)
    counts = np.bincount(cells, np.tile(weights, trees), size * encoder.size).reshape(size, -1)
    frequent = settings.policy.frequent_cells(
        nodes, np.tile(examples.households[rows], trees), size
    )
    common = counts.astype(np.float32) * frequent[:, None]
    shares = _smoothed(forest, common, examples, variable)
    return forest._replace(shares=np.sqrt(shares).astype(np.float16))


def _smoothed(forest: Forest, counts: np.ndarray, examples: Examples, variable: int) -> np.ndarray:
    """The leaves' shares, smoothed as much as suits the held-out households."""
    encoder, held = examples.encoders[variable], examples.choices(variable, held=True)
    nodes = _descend(forest, _inputs(forest.terms, forest.lookups, examples.states, held))
    is_open, answers = examples.open_states(variable, held).T, examples.states[variable, held]
    levels = _levels(forest)
    for level in reversed(levels):
        counts[level] = counts[forest.children[level, 0]] + counts[forest.children[level, 1]]

    best, least, kernels = counts, np.inf, _kernels(encoder)
    for prior in PRIORS:
        shares = _shrunk(counts, forest, levels, prior, encoder)
        odds = _add_up(torch.from_numpy(shares), nodes).numpy()
        losses = []
        for blurred in (odds, *(odds @ kernel for kernel in kernels)):
            chances = blurred[np.arange(len(held)), answers] / (blurred * is_open).sum(axis=1)
            losses.append(-float(examples.weights[held] @ np.log(chances)))
        if min(losses) > least:
            break
        least, best, choice = min(losses), shares, int(np.argmin(losses))
    best = best[forest.splits < 0]
    return best @ kernels[choice - 1] if choice else best


def _add_up(table: Tensor, rows: np.ndarray) -> Tensor:
    """For each column of `rows`, the sum of those rows of the table."""
    return embedding_bag(torch.from_numpy(np.ascontiguousarray(rows.T)), table, mode="sum")


def _terms(
    examples: Examples, variable: int, rows: np.ndarray, ranked: np.ndarray, inputs: int
) -> tuple[np.ndarray, np.ndarray]:
    classes = target_classes(examples.encoders[variable], examples.states[variable, rows])
    sums = [
        {other: split_order(examples.encoders[other], examples.states[other, rows], classes)}
        for other in ranked[:inputs]
    ]
    if forecast := linear_forecast(examples, variable, rows, ranked):
        sums.append(forecast)
    tables = [table for one in sums for table in one.values()]
    offsets = iter(np.cumsum([0, *map(len, tables)]))
    terms = [(index, other, next(offsets)) for index, one in enumerate(sums) for other in one]
    lookups = np.concatenate([np.empty(0, np.float32), *tables])
    return np.array(terms, dtype=np.int32).reshape(-1, 3), lookups


def _inputs(
    terms: np.ndarray, lookups: np.ndarray, states: Columns, rows: np.ndarray
) -> np.ndarray:
    values = np.zeros((terms[:, 0].max(initial=-1) + 1, len(rows)), dtype=np.float32)
    for index, other, offset in terms:
        column = states[other]
        values[index] += lookups[offset:].take(column if len(column) == len(rows) else column[rows])
    return values


def _descend(forest: Forest, values: np.ndarray) -> np.ndarray:
    """The leaf that each row reaches in each tree: trees by rows."""
    count, flat, inner = values.shape[1], values.ravel(), forest.splits >= 0
    steps = forest.children.astype(np.intp).ravel()
    offsets = np.maximum(forest.splits, 0).astype(np.intp) * count
    reached = np.repeat(forest.roots.astype(np.intp)[:, None], count, axis=1)
    for nodes in reached:
        rows = np.arange(count)
        while len(rows := rows[inner[nodes[rows]]]):
            at = nodes[rows]
            for _ in range(4):
                right = flat.take(offsets.take(at) + rows) > forest.thresholds.take(at)
                at = steps.take(2 * at + right)
            nodes[rows] = at
    return reached


def _levels(forest: Forest) -> list[np.ndarray]:
    """The inner nodes, by depth."""
    levels, nodes = [], forest.roots
    while len(nodes := nodes[forest.splits[nodes] >= 0]):
        levels.append(nodes)
        nodes = forest.children[nodes].ravel()
    return levels


def _kernels(encoder: Encoder) -> list[np.ndarray]:
    """Ways to spread a number's shares over neighbouring bins."""
    plain = np.flatnonzero(~spikes(encoder))
    kernels = []
    for width in BLURS if len(plain) > 2 else ():
        kernel = np.eye(encoder.size)
        near = (
            np.exp(-0.5 * ((plain[:, None] - plain) / width) ** 2) * np.array(encoder.shares)[plain]
        )
        kernel[np.ix_(plain, plain)] = near / near.sum(axis=1, keepdims=True)
        kernels.append(np.where(kernel < 1e-6, 0, kernel).astype(np.float32))
    return kernels


def _shrunk(
    counts: np.ndarray, forest: Forest, levels: list[np.ndarray], prior: float, encoder: Encoder
) -> np.ndarray:
    """Each node's shares, pulled towards its parent's."""
    shares, totals = np.empty_like(counts), counts.sum(axis=1, keepdims=True)
    shares[forest.roots] = (counts[forest.roots] + encoder.shares) / (totals[forest.roots] + 1)
    for level in levels:
        below = forest.children[level]
        pulled = (counts[below] + prior * shares[level, None]) / (totals[below] + prior)
        shares[below] = np.maximum(pulled, 1e-8)
    return shares
