"""What a variable's tree may split on: its most telling predecessors, and a linear forecast."""

import numpy as np

from raysynth.encoding.encoder import Encoder
from raysynth.generators.sequential.examples import Examples
from raysynth.generators.sequential.features import coarse_classes, normal_scores

MAX_CLASSES = 16
RANKED_ROWS = 3_000
FORECAST_FEATURES = 400
FORECAST_ROWS = 8_000


def target_classes(encoder: Encoder, states: np.ndarray) -> np.ndarray:
    return coarse_classes(encoder, np.bincount(states, minlength=encoder.size), MAX_CLASSES)[states]


def rank_predecessors(examples: Examples, variable: int, rows: np.ndarray) -> np.ndarray:
    """Those that vary in these rows, by how far their chi-squared with it exceeds chance."""
    rows = rows[:: 1 + len(rows) // RANKED_ROWS]
    starts = examples.starts[: variable + 1]
    classes = target_classes(examples.encoders[variable], examples.states[variable, rows])
    cells = (
        examples.states[:variable].take(rows, axis=1) + starts[:-1, None]
    ) * MAX_CLASSES + classes
    counts = np.bincount(cells.ravel(), minlength=starts[-1] * MAX_CLASSES).reshape(-1, MAX_CLASSES)
    by_state, by_class = counts.sum(axis=1), np.bincount(classes, minlength=MAX_CLASSES)
    terms = counts**2 @ (len(rows) / np.maximum(by_class, 1)) / np.maximum(by_state, 1)
    freedom = (np.add.reduceat(by_state > 0, starts[:-1], dtype=int) - 1) * (
        (by_class > 0).sum() - 1
    )
    excess = np.add.reduceat(terms, starts[:-1]) - len(rows) - freedom
    ranked = np.argsort(-excess / np.maximum(freedom, 1) ** 0.25, kind="stable")
    return ranked[freedom[ranked] > 0]


def split_order(encoder: Encoder, states: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A number for each state. Categories are lined up by how they bear on the target."""
    if encoder.bins or encoder.size <= 2:
        return np.arange(encoder.size, dtype=np.float32)
    cells = np.bincount(states * MAX_CLASSES + classes, minlength=encoder.size * MAX_CLASSES)
    counts = cells.reshape(encoder.size, MAX_CLASSES)
    overall, sizes = counts.sum(axis=0) / len(states), counts.sum(axis=1, keepdims=True)
    profiles = (counts - sizes * overall) / (sizes + 10) / np.sqrt(overall + 0.01)
    axis = np.linalg.eigh((profiles * sizes).T @ profiles)[1][:, -1]
    return np.argsort(np.argsort(profiles @ axis, kind="stable")).astype(np.float32)


def linear_forecast(
    examples: Examples, variable: int, rows: np.ndarray, ranked: np.ndarray
) -> dict[int, np.ndarray]:
    """An additive ridge regression for a number: for each predictor, a term for each state.

    Trees need many splits to follow a close linear relation; with this they need few.
    """
    encoders = examples.encoders
    if len(encoders[variable].bins) < 8:
        return {}
    scores = normal_scores(encoders[variable])[examples.states[variable, rows]]
    rows, scores = rows[scores != 0][:FORECAST_ROWS], scores[scores != 0][:FORECAST_ROWS]
    widths = np.array([examples.features[other].shape[1] for other in ranked], dtype=int)
    budget = min(FORECAST_FEATURES, len(rows) // 4)
    ranked, widths = ranked[widths <= budget / 2], widths[widths <= budget / 2]
    chosen = ranked[np.cumsum(widths) <= budget].tolist()
    if not chosen:
        return {}
    tables = [examples.features[other].toarray() for other in chosen]
    design = np.hstack([t[examples.states[o, rows]] for t, o in zip(tables, chosen, strict=True)])
    design -= design.mean(axis=0)
    gram = (design.T @ design).astype(np.float64) + 10 * np.eye(design.shape[1])
    slopes = np.linalg.solve(gram, design.T @ scores.astype(np.float32))
    parts = np.split(slopes, np.cumsum([table.shape[1] for table in tables])[:-1])
    return {
        o: (t @ part).astype(np.float32) for o, t, part in zip(chosen, tables, parts, strict=True)
    }
