"""A whole survey as states, with every rare value replaced."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from raysynth.disclosure.hot_deck import hot_deck
from raysynth.disclosure.policy import Policy
from raysynth.encoding.encoder import UNKNOWN, Encoder, fit_encoder
from raysynth.survey.variable import MISSING, Variable


@dataclass(frozen=True)
class Protection:
    """What hiding one variable's rare values changed."""

    # The share of the weight whose answer was replaced, as the disclosure policy shows it.
    moved: float
    capped: bool
    mean_kept: bool


@dataclass(frozen=True)
class Table:
    encoders: list[Encoder]  # in drawing order
    states: np.ndarray  # variables by rows
    weights: np.ndarray
    households: np.ndarray
    protections: dict[str, Protection]
    lots: np.ndarray | None = None  # as in the survey's design


def offsets(encoders: list[Encoder]) -> np.ndarray:
    """Where each variable's states begin in the list of all states, and where that ends."""
    return np.cumsum([0, *(encoder.size for encoder in encoders)])


def encode_table(
    variables: Mapping[str, Variable],
    weights: np.ndarray,
    households: np.ndarray,
    breaks: Mapping[str, np.ndarray],
    bins: int,
    policy: Policy,
    rng: np.random.Generator,
) -> Table:
    fitted = [
        fit_encoder(name, one, weights, households, breaks.get(name, np.empty(0)), bins, policy)
        for name, one in variables.items()
    ]
    states = np.array([column for _, column, _ in fitted], dtype=np.int32)
    shares = weights / weights.sum()
    protections = {}
    for index, (encoder, _, capped) in enumerate(fitted):
        rare = states[index] == UNKNOWN
        if rare.any():
            states[index, rare] = _replacements(encoder, states, index, weights, rng)
        encoder.shares = policy.cell_shares(
            states[index], households, weights, encoder.size
        ).tolist()
        moved = policy.shown_share(rare, households, weights)
        protection = _protection(variables[encoder.name].numbers, capped, moved, shares)
        if protection.moved or protection.capped:
            protections[encoder.name] = protection
    return Table([encoder for encoder, _, _ in fitted], states, weights, households, protections)


def _replacements(
    encoder: Encoder, states: np.ndarray, index: int, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray | int:
    """A blank serves only where the variable has no common answer at all."""
    eligible = states[index] != UNKNOWN
    if MISSING in encoder.labels:
        eligible &= states[index] != encoder.labels.index(MISSING)
    if not eligible.any():
        encoder.labels = (MISSING,)
        return 0
    return hot_deck(states, index, states[index] == UNKNOWN, eligible, weights, rng)


def _protection(
    numbers: np.ndarray | None, capped: np.ndarray | None, moved: float, shares: np.ndarray
) -> Protection:
    if numbers is None or capped is None:
        return Protection(moved, False, True)
    change = np.nan_to_num(capped - numbers)
    kept = abs(shares @ change) <= 0.01 * (shares @ np.abs(np.nan_to_num(numbers)))
    return Protection(moved, bool(change.any()), bool(kept))
