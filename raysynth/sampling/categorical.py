"""One state for each row, from probabilities that are states by rows and need not sum to 1."""

import numpy as np

GOLDEN = (5**0.5 - 1) / 2


def draw_evenly(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Randomised quasi-Monte Carlo: each row is drawn fairly, but the totals have less noise.

    Rows are sorted by their mean state, and row i gets the point (shift + i * GOLDEN) mod 1.
    Similar rows thus get evenly spread points, and the random shift leaves each point uniform.
    """
    count = probabilities.shape[1]
    totals, moments = (
        np.array([np.ones(len(probabilities)), np.arange(len(probabilities))], np.float32)
        @ probabilities
    )
    shuffled = rng.permutation(count)
    points = np.empty(count, dtype=np.float32)
    sequence = rng.random() + GOLDEN * np.arange(count)
    points[shuffled[np.argsort((moments / totals)[shuffled])]] = sequence - np.floor(sequence)
    return _invert(probabilities, points * totals)


def draw_states(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _invert(
        probabilities,
        rng.random(probabilities.shape[1], dtype=np.float32) * probabilities.sum(axis=0),
    )


def _invert(probabilities: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Inverse transform: the state at which each row's running sum passes its point."""
    states: np.ndarray = np.zeros(
        len(points), dtype=np.int16 if len(probabilities) < 2**15 else np.int32
    )
    for row in probabilities[:-1]:
        points -= row
        states += points >= 0
    # Rounding can carry a point past the last state that can be drawn.
    missed = np.flatnonzero(probabilities[states, np.arange(len(states))] == 0)
    states[missed] = probabilities[:, missed].argmax(axis=0)
    return states
