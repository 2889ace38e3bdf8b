"""Tree shapes from scikit-learn. Only their splits are kept."""

import numpy as np
from pydantic import Field

from raysynth.encoding.encoder import Encoder
from raysynth.generators.sequential.examples import SequentialSettings
from raysynth.generators.sequential.features import normal_scores, spikes

FINE_BINS = 40
MAX_CELLS = 2_000_000  # leaves times states


class TreeSettings(SequentialSettings):
    tree_inputs: int = Field(12, ge=1)
    leaf_rows: int = Field(12, ge=5)
    trees: int = Field(8, ge=1, le=256)  # for a finely measured number; others get one


def grow(
    encoder: Encoder,
    values: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    settings: TreeSettings,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The roots, and each node's input, threshold and children."""
    if not len(values):
        root = np.zeros(1, np.int32)
        return root, root - 1, np.zeros(1, np.float32), np.zeros((1, 2), np.int32)
    # Imported here, as drawing rows does without it.
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    count = settings.trees if len(encoder.bins) > FINE_BINS else 1
    kind, outcome = DecisionTreeClassifier, target
    if len(encoder.bins) > 2:
        # Squared error on the score sees the order of the bins, which impurity would not.
        common = np.argsort(-np.bincount(target, minlength=encoder.size) * spikes(encoder))[:4]
        flags = target[:, None] == common[spikes(encoder)[common]]
        kind = DecisionTreeRegressor
        outcome = np.column_stack([normal_scores(encoder)[target], 2.0 * flags])
    model = kind(
        splitter="random" if count > 1 else "best",
        min_samples_leaf=max(settings.leaf_rows, count * len(target) * encoder.size // MAX_CELLS),
        max_depth=24,
        random_state=np.random.RandomState(seed),
    )
    trees = [model.fit(values.T, outcome, weights, check_input=False).tree_ for _ in range(count)]

    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = np.concatenate([np.column_stack([t.children_left, t.children_right]) for t in trees])
    leaf = children[:, 0] < 0
    children += np.repeat(roots, [tree.node_count for tree in trees])[:, None]
    children[leaf] = np.flatnonzero(leaf)[:, None]
    splits = np.where(leaf, -1, np.concatenate([tree.feature for tree in trees]))
    thresholds = np.concatenate([tree.threshold for tree in trees]).astype(np.float32)
    return roots.astype(np.int32), splits.astype(np.int32), thresholds, children.astype(np.int32)
