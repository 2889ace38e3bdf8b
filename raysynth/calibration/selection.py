"""Selection: more households are drawn than are wanted, and those are kept that meet the margins.

This mends what raking cannot reach: computed variables, and rows lost to the constraints. A
household stays with the chance logistic(sum of one coefficient for each state of each member). Of
all ways to meet the margins, that one has the greatest entropy. No row is repeated or reweighted.
"""

import numpy as np

from raysynth.survey.members import owners

SWEEPS, HOUSEHOLD_SWEEPS = 3, 7  # over the variables; households converge more slowly
DAMPING = 3.0  # rows; spares the few rows of a rare state from being forced in or out


def rank(
    columns: list[np.ndarray],
    shares: list[np.ndarray],
    weights: np.ndarray,
    sizes: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Households in an order such that the first `count` rows meet the margins `shares`.

    The coefficients are fitted by damped Newton steps, for one variable at a time.
    """
    kept, own, alone = count / len(weights), owners(sizes), len(sizes) == len(weights)
    logits = np.full(len(sizes), np.log(kept / (1 - kept)), dtype=np.float32)
    weights, company = (weights / weights.mean()).astype(np.float32), sizes[own].astype(np.float32)
    for _ in range(SWEEPS if alone else HOUSEHOLD_SWEEPS):
        for states, margin in zip(columns, shares, strict=True):
            chances = (1 / (1 + np.exp(-logits))).take(own)
            mass = weights * chances
            gaps = margin * count - np.bincount(states, mass, len(margin))
            slopes = np.bincount(states, mass * (1 - chances) * company, len(margin))
            steps = np.clip(gaps / (slopes + DAMPING), -0.5, 0.5).astype(np.float32).take(states)
            logits += steps if alone else np.bincount(own, steps)
            logits.clip(-20, 20, out=logits)
    return np.argsort(rng.logistic(size=len(logits)) - logits)


def fill(order: np.ndarray, sizes: np.ndarray, rows: int) -> np.ndarray:
    """The first households in this order that hold this many rows, or as nearly as they can."""
    count = int(np.searchsorted(np.cumsum(sizes[order]), rows, "right"))
    chosen, rest = order[:count], order[count:]
    while len(rest := rest[sizes[rest] <= rows - sizes[chosen].sum()]):
        chosen, rest = np.append(chosen, rest[0]), rest[1:]
    return np.sort(chosen)
