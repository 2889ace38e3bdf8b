"""Draws that meet the survey's weighted margins, with no repeated rows."""

import numpy as np

from raysynth.survey.members import owners

ROUNDS = 12
TOLERANCE = 2e-4  # total variation distance from the margin
SWEEPS, HOUSEHOLD_SWEEPS = 3, 7
DAMPING = 3.0  # rows; spares the few rows of a rare state from being forced in or out
GOLDEN = (5**0.5 - 1) / 2


def rake(
    odds: np.ndarray, weights: np.ndarray, settled: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Scale each state's odds, the same in all rows, until the expected margin is `shares`.

    `settled` is the weight already in each state, from rows that had no choice. Rounds are few
    on purpose: a margin that earlier answers have put out of reach must not be forced on the few
    rows that are still free. Odds ratios, and so relations, are left as they were. States whose
    share is NaN are raked as one. Returns the factors.
    """
    total = weights.sum() + settled.sum()
    factors = np.ones(len(odds), dtype=np.float32)
    weights, rare, shares = weights.astype(np.float32), np.isnan(shares), shares.copy()
    rest = max(0.0, 1 - shares[~rare].sum()) + 1e-9
    for _ in range(ROUNDS):
        expected = (settled + factors * (odds @ (weights / (factors @ odds)))) / total
        shares[rare] = rest * (expected[rare] + 1e-12) / (expected[rare] + 1e-12).sum()
        if np.abs(expected - shares).sum() < 2 * TOLERANCE:
            break
        factors = (
            (factors * shares / np.maximum(expected, 1e-12)).clip(1e-6, 1e6).astype(np.float32)
        )
    odds *= factors[:, None]
    return factors


def draw_evenly(odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One state a row, each by its own odds, with less noise in the totals than chance has.

    Rows with like odds get points of one low-discrepancy sequence. Its random shift leaves
    each single row's point uniform.
    """
    count = odds.shape[1]
    totals, moments = np.array([np.ones(len(odds)), np.arange(len(odds))], np.float32) @ odds
    shuffled = rng.permutation(count)
    points = np.empty(count, dtype=np.float32)
    sequence = rng.random() + GOLDEN * np.arange(count)
    points[shuffled[np.argsort((moments / totals)[shuffled])]] = sequence - np.floor(sequence)
    return draw_at(odds, points * totals)


def draw(odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return draw_at(odds, rng.random(odds.shape[1], dtype=np.float32) * odds.sum(axis=0))


def draw_at(odds: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The state at which each row's running sum of odds passes its point."""
    states: np.ndarray = np.zeros(len(points), dtype=np.int16 if len(odds) < 2**15 else np.int32)
    for row in odds[:-1]:
        points -= row
        states += points >= 0
    # Rounding can carry a point past the last state that has any odds.
    missed = np.flatnonzero(odds[states, np.arange(len(states))] == 0)
    states[missed] = odds[:, missed].argmax(axis=0)
    return states


def rank(
    columns: list[np.ndarray],
    shares: list[np.ndarray],
    weights: np.ndarray,
    sizes: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Households in an order such that the first `count` rows meet the margins.

    This mends what `rake` cannot reach: computed variables, and rows lost to the rules. A
    household's chance to stay is logistic in its members' states, which is the least informative
    way to meet them.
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
