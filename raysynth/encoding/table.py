"""A whole survey as states, with every rare value replaced: what a generator is fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from raysynth.disclosure.hot_deck import branches_of, hot_deck
from raysynth.disclosure.policy import Policy
from raysynth.encoding.encoder import UNKNOWN, Encoder, fit_encoder
from raysynth.encoding.graph import VariableGraph
from raysynth.survey.variable import MISSING, Variable


@dataclass(frozen=True)
class Protection:
    """What hiding one variable's rare values changed."""

    moved: float  # the share of the weight whose answer was replaced, as the policy shows it
    capped: bool  # whether it was top-coded or bottom-coded
    mean_kept: bool  # to within 1%


@dataclass(frozen=True)
class TrainingTable:
    graph: VariableGraph
    states: np.ndarray  # variables by rows
    weights: np.ndarray
    households: np.ndarray
    heads: np.ndarray  # flags the one row of each household that speaks for it
    random_numbers: np.ndarray | None = None  # permanent ones, as in the survey's design

    def by_household(self, stride: int = 1) -> "TrainingTable":
        """The rows of every `stride`-th household, with those of one household together."""
        rows = np.argsort(self.households, kind="stable")
        rows = rows[self.households[rows] % stride == 0]
        columns = (one[rows] for one in (self.weights, self.households, self.heads))
        return TrainingTable(self.graph, self.states.take(rows, axis=1), *columns)


def encode_variables(
    variables: Mapping[str, Variable],
    weights: np.ndarray,
    households: np.ndarray,
    breaks: Mapping[str, np.ndarray],
    bins: int,
    policy: Policy,
    rng: np.random.Generator,
) -> tuple[list[Encoder], np.ndarray, dict[str, Protection]]:
    """The encoders, the states as variables by rows, and what was changed to hide rare values."""
    fitted = [
        fit_encoder(name, one, weights, households, breaks.get(name, np.empty(0)), bins, policy)
        for name, one in variables.items()
    ]
    states = np.array([column for _, column, _ in fitted], dtype=np.int32)
    protections = {}
    for place, (encoder, _, capped) in enumerate(fitted):
        rare = states[place] == UNKNOWN
        if rare.any():
            answers = variables[encoder.name]
            states[place, rare] = _replacements(encoder, answers, states, place, weights, rng)
        shares = policy.cell_shares(states[place], households, weights, encoder.size)
        encoder.shares = shares.tolist()
        moved = policy.shown_share(rare, households, weights)
        protection = _protection(variables[encoder.name].numbers, capped, moved, weights)
        if protection.moved or protection.capped:
            protections[encoder.name] = protection
    return [encoder for encoder, _, _ in fitted], states, protections


def _replacements(
    encoder: Encoder,
    answers: Variable,
    states: np.ndarray,
    place: int,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray | int:
    """Rare answers get a donor's. They become blank only if the variable has no frequent answer."""
    rare = states[place] == UNKNOWN
    eligible = ~rare
    if MISSING in encoder.labels:
        eligible &= states[place] != encoder.labels.index(MISSING)
    if not eligible.any():
        encoder.labels = (MISSING,)
        return 0
    branches = [] if encoder.numeric else branches_of(answers.labels, answers.codes)
    return hot_deck(states, place, rare, eligible, branches, weights, rng)


def _protection(
    numbers: np.ndarray | None, capped: np.ndarray | None, moved: float, weights: np.ndarray
) -> Protection:
    if numbers is None or capped is None:
        return Protection(moved, False, True)
    change = np.nan_to_num(capped - numbers)
    kept = abs(weights @ change) <= 0.01 * (weights @ np.abs(np.nan_to_num(numbers)))
    return Protection(moved, bool(change.any()), bool(kept))
