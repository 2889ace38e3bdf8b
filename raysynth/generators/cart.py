"""Sequential CART synthesis (Reiter, 2005): a variable is drawn from the leaf that its row reaches.

For each variable, `CartTrainer.fit` chooses the inputs among the earlier variables, grows the trees
with scikit-learn, and smooths the leaves' weighted counts. From the root down, a node's shares are

    (its counts + prior x its parent's shares) / (its total + prior)

and a number's are then spread over neighbouring bins. Prior and bandwidth are chosen on the
held-out households. Unlike Reiter's, a leaf keeps these shares and no donor rows.
"""

from typing import ClassVar, NamedTuple

import numba
import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import embedding_bag

from raysynth.encoding.encoder import Encoder
from raysynth.generators import sequential
from raysynth.generators.associations import discoveries
from raysynth.generators.base import Arrays, ConditionalSampler, Rng, SearchSpace
from raysynth.generators.features import Columns, coarse_classes, normal_scores, spikes
from raysynth.generators.sequential import TrainingRows

MAX_CLASSES = 16  # the target is coarsened to so many, to rank the inputs and order their states
RANKING_ROWS = 3_000
UNTESTED_INPUTS = 4  # the best are kept even if they fail the test: they may matter only together
FORECAST_ROWS, FORECAST_FEATURES = 8_000, 400  # the most that the linear forecast uses
FINE_BINS = 40  # a number with more gets `trees` randomised trees; other variables get one tree
MAX_CELLS = 2_000_000  # leaves times states, for one variable
PRIORS = (0.5, 3.0, 15.0, 80.0, 400.0)  # in rows
BANDWIDTHS = (0.5, 1.0, 2.5)  # in bins


class CartSettings(sequential.SequentialSettings):
    tree_inputs: int = Field(12, ge=1)
    leaf_rows: int = Field(12, ge=5)
    trees: int = Field(8, ge=1, le=256)
    takes_predictors: ClassVar[bool] = True


class Forest(NamedTuple):
    """One variable's trees. An input is a sum of terms, each `lookups[offset + a state]`."""

    terms: np.ndarray  # rows of: the input, the variable whose state is looked up, the offset
    lookups: np.ndarray
    roots: np.ndarray
    splits: np.ndarray  # by node, the input to compare, or -1 at a leaf
    thresholds: np.ndarray
    children: np.ndarray  # by node, left and right; a leaf leads to itself
    shares: np.ndarray  # leaves by states, as square roots so that 16 bits hold small ones

    @classmethod
    def stored_names(cls, variable: int) -> list[str]:
        return [f"forest{variable}.{field}" for field in cls._fields]

    def descend(self, inputs: np.ndarray) -> np.ndarray:
        """The leaf node that each row reaches in each tree: trees by rows."""
        return _descend(inputs, self.roots, self.splits, self.thresholds, self.children)


@numba.njit(cache=True, nogil=True, boundscheck=True)  # an old model may be damaged
def _descend(
    inputs: np.ndarray,
    roots: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    reached = np.empty((len(roots), inputs.shape[1]), np.int64)
    for row in range(inputs.shape[1]):
        for tree in range(len(roots)):
            node = roots[tree]
            while splits[node] >= 0:
                node = children[node, int(inputs[splits[node], row] > thresholds[node])]
            reached[tree, row] = node
    return reached


def _inputs(
    terms: np.ndarray, lookups: np.ndarray, states: Columns, rows: np.ndarray
) -> np.ndarray:
    """What the trees split on: inputs by rows."""
    values = np.zeros((terms[:, 0].max(initial=-1) + 1, len(rows)), dtype=np.float32)
    for index, other, offset in terms:
        column = states[other]
        values[index] += lookups[offset:].take(column if len(column) == len(rows) else column[rows])
    return values


def _sum_over_trees(table: Tensor, nodes: np.ndarray) -> Tensor:
    """`table[nodes].sum(0)`, without the array in between."""
    return embedding_bag(torch.from_numpy(np.ascontiguousarray(nodes.T)), table, mode="sum")


class CartTrainer(sequential.PerVariableTrainer):
    settings: CartSettings
    data: TrainingRows

    def fit(self, variable: int) -> Arrays:
        data, settings = self.data, self.settings
        encoder, rows = data.encoders[variable], data.free_rows(variable, held=False)
        target, weights = data.states[variable, rows], data.weights[rows]
        terms, lookups = _choose_inputs(data, variable, rows, settings)
        inputs = _inputs(terms, lookups, data.states, rows)
        forest = Forest(terms, lookups, *self._grow(encoder, inputs, target, weights), np.empty(0))

        nodes, size, trees = forest.descend(inputs).ravel(), len(forest.splits), len(forest.roots)
        cells = nodes * encoder.size + np.tile(target, trees)
        counts = np.bincount(cells, np.tile(weights, trees), size * encoder.size).reshape(size, -1)
        # A leaf of too few households counts as empty, and so takes its parent's shares.
        frequent = settings.policy.frequent_cells(
            nodes, np.tile(data.households[rows], trees), size
        )
        common = counts.astype(np.float32) * frequent[:, None]
        shares = _smooth(forest, common, data, variable)
        forest = forest._replace(shares=np.sqrt(shares).astype(np.float16))
        return dict(zip(Forest.stored_names(variable), forest, strict=True))

    def _grow(
        self, encoder: Encoder, inputs: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """A `Forest`'s roots, splits, thresholds and children."""
        if not len(inputs):
            root = np.zeros(1, np.int32)
            return root, root - 1, np.zeros(1, np.float32), np.zeros((1, 2), np.int32)
        # Imported here, so that sampling does not wait for it.
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        count = self.settings.trees if len(encoder.bins) > FINE_BINS else 1
        kind, outcome = DecisionTreeClassifier, target
        if len(encoder.bins) > 2:
            # Gini impurity ignores the order of bins. So regress the normal score instead,
            # together with indicators of the four commonest spikes.
            common = np.argsort(-np.bincount(target, minlength=encoder.size) * spikes(encoder))[:4]
            flags = target[:, None] == common[spikes(encoder)[common]]
            kind = DecisionTreeRegressor
            outcome = np.column_stack([normal_scores(encoder)[target], 2.0 * flags])
        leaf_rows = max(self.settings.leaf_rows, count * len(target) * encoder.size // MAX_CELLS)
        model = kind(
            splitter="random" if count > 1 else "best",
            min_samples_leaf=leaf_rows,
            max_depth=24,
            random_state=np.random.RandomState(self.seed),
        )
        trees = [
            model.fit(inputs.T, outcome, weights, check_input=False).tree_ for _ in range(count)
        ]

        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])]).astype(np.int32)
        children = np.vstack([np.column_stack([t.children_left, t.children_right]) for t in trees])
        leaf = children[:, 0] < 0
        children += np.repeat(roots, [tree.node_count for tree in trees])[:, None]
        children[leaf] = np.flatnonzero(leaf)[:, None]
        splits = np.where(leaf, -1, np.concatenate([tree.feature for tree in trees]))
        thresholds = np.concatenate([tree.threshold for tree in trees]).astype(np.float32)
        return roots, splits.astype(np.int32), thresholds, children.astype(np.int32)

    def epoch(self, index: int, rng: Rng) -> dict[str, float]:
        return {"leaves": float(sum(len(Forest(*one.values()).shares) for one in self.fitted))}


def _choose_inputs(
    data: TrainingRows, variable: int, rows: np.ndarray, settings: CartSettings
) -> tuple[np.ndarray, np.ndarray]:
    """A `Forest`'s terms and lookups: the best predictors, and a linear forecast of a number."""
    ranked, most = np.empty(0, dtype=int), settings.tree_inputs
    if variable and len(rows) >= 2 * settings.leaf_rows:
        named = data.inputs.get(variable)
        ranked = np.array(named) if named else _rank_predictors(data, variable, rows)
        most = len(named) if named else most
    classes = _target_classes(data, variable, rows)
    sums = [
        {other: _split_order(data.encoders[other], data.states[other, rows], classes)}
        for other in ranked[:most]
    ]
    if forecast := _linear_forecast(data, variable, rows, ranked):
        sums.append(forecast)
    tables = [table for one in sums for table in one.values()]
    offsets = iter(np.cumsum([0, *map(len, tables)]))
    terms = [(index, other, next(offsets)) for index, one in enumerate(sums) for other in one]
    lookups = np.concatenate([np.empty(0, np.float32), *tables])
    return np.array(terms, dtype=np.int32).reshape(-1, 3), lookups


def _target_classes(data: TrainingRows, variable: int, rows: np.ndarray) -> np.ndarray:
    encoder, states = data.encoders[variable], data.states[variable, rows]
    return coarse_classes(encoder, np.bincount(states, minlength=encoder.size), MAX_CLASSES)[states]


def _rank_predictors(data: TrainingRows, variable: int, rows: np.ndarray) -> np.ndarray:
    """The related earlier variables, by falling (chi-squared with the target - df) / df^0.25."""
    rows = rows[:: 1 + len(rows) // RANKING_ROWS]
    starts, end = data.starts[:variable], data.starts[variable]
    classes = _target_classes(data, variable, rows)
    cells = (data.states[:variable].take(rows, axis=1) + starts[:, None]) * MAX_CLASSES + classes
    counts = np.bincount(cells.ravel(), minlength=end * MAX_CLASSES).reshape(-1, MAX_CLASSES)
    by_state, by_class = counts.sum(axis=1), np.bincount(classes, minlength=MAX_CLASSES)
    terms = counts**2 @ (len(rows) / np.maximum(by_class, 1)) / np.maximum(by_state, 1)
    freedom = (np.add.reduceat(by_state > 0, starts, dtype=int) - 1) * ((by_class > 0).sum() - 1)
    excess = np.add.reduceat(terms, starts) - len(rows) - freedom
    ranked = np.argsort(-excess / np.maximum(freedom, 1) ** 0.25, kind="stable")
    kept = discoveries(excess + freedom, freedom)[ranked] | (np.arange(variable) < UNTESTED_INPUTS)
    return ranked[kept & (freedom[ranked] > 0)]


def _split_order(encoder: Encoder, states: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each state's rank, so that a threshold can split categories.

    They are ranked on the first axis of a smoothed correspondence analysis with the target.
    """
    if encoder.bins or encoder.size <= 2:
        return np.arange(encoder.size, dtype=np.float32)
    cells = np.bincount(states * MAX_CLASSES + classes, minlength=encoder.size * MAX_CLASSES)
    counts = cells.reshape(encoder.size, MAX_CLASSES)
    overall, sizes = counts.sum(axis=0) / len(states), counts.sum(axis=1, keepdims=True)
    profiles = (counts - sizes * overall) / (sizes + 10) / np.sqrt(overall + 0.01)
    axis = np.linalg.eigh((profiles * sizes).T @ profiles)[1][:, -1]
    return np.argsort(np.argsort(profiles @ axis, kind="stable")).astype(np.float32)


def _linear_forecast(
    data: TrainingRows, variable: int, rows: np.ndarray, ranked: np.ndarray
) -> dict[int, np.ndarray]:
    """A ridge regression of a number's normal score: for each predictor, a term for each state.

    Trees need many splits to follow a close linear relation; with this input they need few.
    """
    if len(data.encoders[variable].bins) < 8:
        return {}
    scores = normal_scores(data.encoders[variable])[data.states[variable, rows]]
    kept = np.flatnonzero(scores)[:: 1 + np.count_nonzero(scores) // FORECAST_ROWS]
    rows, scores = rows[kept], scores[kept]
    widths = np.array([data.features[other].shape[1] for other in ranked], dtype=int)
    budget = min(FORECAST_FEATURES, len(rows) // 4)
    ranked, widths = ranked[widths <= budget / 2], widths[widths <= budget / 2]
    tables = {v: data.features[v].toarray() for v in ranked[np.cumsum(widths) <= budget].tolist()}
    if not tables:
        return {}
    design = np.hstack([table[data.states[v, rows]] for v, table in tables.items()])
    design -= design.mean(axis=0)
    gram = (design.T @ design).astype(np.float64) + 10 * np.eye(design.shape[1])
    slopes = np.linalg.solve(gram, design.T @ scores.astype(np.float32))
    parts = np.split(slopes, np.cumsum(widths)[: len(tables) - 1])
    return {v: (tables[v] @ part).astype(np.float32) for v, part in zip(tables, parts, strict=True)}


def _smooth(forest: Forest, counts: np.ndarray, data: TrainingRows, variable: int) -> np.ndarray:
    """The leaves' shares, with the prior and kernel that give the lowest held-out log loss."""
    levels, nodes = [], forest.roots  # the inner nodes, by depth
    while len(nodes := nodes[forest.splits[nodes] >= 0]):
        levels.append(nodes)
        nodes = forest.children[nodes].ravel()
    for level in reversed(levels):
        counts[level] = counts[forest.children[level, 0]] + counts[forest.children[level, 1]]
    encoder, held = data.encoders[variable], data.free_rows(variable, held=True)
    reached = forest.descend(_inputs(forest.terms, forest.lookups, data.states, held))
    allowed, answers = data.allowed(variable, held).T, data.states[variable, held]

    best, least, kernels = counts, np.inf, _gaussian_kernels(encoder)
    totals, roots = counts.sum(axis=1, keepdims=True), forest.roots
    for prior in PRIORS:
        shares = np.empty_like(counts)
        shares[roots] = (counts[roots] + encoder.shares) / (totals[roots] + 1)
        for level in levels:
            below = forest.children[level]
            shrunk = (counts[below] + prior * shares[level, None]) / (totals[below] + prior)
            shares[below] = np.maximum(shrunk, 1e-8)
        predicted, losses = _sum_over_trees(torch.from_numpy(shares), reached).numpy(), []
        for spread in (predicted, *(predicted @ kernel for kernel in kernels)):
            likelihoods = spread[np.arange(len(held)), answers] / (spread * allowed).sum(axis=1)
            losses.append(-float(data.weights[held] @ np.log(likelihoods)))
        if min(losses) > least:
            break
        least, best, choice = min(losses), shares, int(np.argmin(losses))
    best = best[forest.splits < 0]
    return best @ kernels[choice - 1] if choice else best


def _gaussian_kernels(encoder: Encoder) -> list[np.ndarray]:
    """For each bandwidth, a matrix that spreads a bin's share over its neighbours. Spikes stay."""
    plain, kernels = np.flatnonzero(~spikes(encoder)), []
    for width in BANDWIDTHS if len(plain) > 2 else ():
        kernel, shares = np.eye(encoder.size), np.array(encoder.shares)[plain]
        near = np.exp(-0.5 * ((plain[:, None] - plain) / width) ** 2) * shares
        kernel[np.ix_(plain, plain)] = near / near.sum(axis=1, keepdims=True)
        kernels.append(np.where(kernel < 1e-6, 0, kernel).astype(np.float32))
    return kernels


class CartSampler(ConditionalSampler):
    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        forest = Forest(*(self.arrays[name] for name in Forest.stored_names(variable)))
        nodes = forest.descend(_inputs(forest.terms, forest.lookups, self.states, rows))
        leaves = (np.cumsum(forest.splits < 0) - 1)[nodes]
        shares = torch.from_numpy(forest.shares).float().square_()
        return _sum_over_trees(shares, leaves).T.contiguous().numpy()


class Cart(sequential.SequentialGenerator):
    Settings, trainer_class, sampler_class = CartSettings, CartTrainer, CartSampler
    search_space: ClassVar[SearchSpace] = {"tree_inputs": [8, 12, 20], "leaf_rows": [8, 12, 24]}
