"""New rows, one variable after another: the generator's odds, less what is barred, calibrated."""

from collections import Counter

import numpy as np

from raysynth.release.calibration import draw, draw_evenly, rake
from raysynth.release.rows import Rows

RETRIES = 12
TINY = np.float32(1e-20)  # keeps a state that the rules leave open from having no odds at all
BINDING_SHARE = 0.9  # formulas that hold this often are kept at the cost of the row


def draw_rows(
    rows: Rows,
    calibrate: bool,
    first_shares: np.ndarray | None,
    rng: np.random.Generator,
    losses: Counter[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in every variable. Returns the rows that met every rule, and all rows' weights.

    With `first_shares` the first variable is drawn by them, and the weights make up for it.
    `losses` counts the other rows, by what stopped them.
    """
    alive, weights = np.ones(len(rows), dtype=bool), np.ones(len(rows))
    for variable, encoder in enumerate(rows.logic.encoders):
        if variable == 0 and first_shares is not None:
            states = draw_evenly(np.tile(first_shares.astype(np.float32)[:, None], len(rows)), rng)
            rows.write(variable, states, encoder.draw(states, rng))
            weights = (encoder.shares / first_shares)[states]
        else:
            for cause, lost in _draw_variable(rows, variable, weights * alive, calibrate, rng):
                losses[cause] += int((lost & alive).sum())
                alive &= ~lost
        rows.commit(variable)
    return np.flatnonzero(alive), weights


def _draw_variable(
    rows: Rows, variable: int, weights: np.ndarray, calibrate: bool, rng: np.random.Generator
) -> list[tuple[str, np.ndarray]]:
    logic, encoder = rows.logic, rows.logic.encoders[variable]
    states = np.zeros(len(rows), dtype=np.int32)
    computed, results, barred = _follow_formulas(rows, variable, states)
    binding = _formula_share(rows, variable) >= BINDING_SHARE
    if binding:  # a total beyond its cap takes the excess off its parts
        rows.settle(variable, np.where(computed, results, np.nan), {})
    lost = barred & binding
    choices = np.where(computed, -1, logic.count_open(rows.bars, variable))
    forced = np.flatnonzero(choices == 1)
    states[forced] = logic.open_states(rows.bars, variable, forced).argmax(axis=0)

    is_free = (choices > 1) | (choices == 0)
    free = np.flatnonzero(is_free)
    odds = np.empty((encoder.size, 0), dtype=np.float32)
    if len(free):
        odds = rows.draft.probabilities(variable, free)
        odds += TINY
        if (choices[free] < encoder.size).any():
            is_open = logic.open_states(rows.bars, variable, free)
            if len(stuck := np.flatnonzero(choices[free] == 0)):
                firmly_open = rows.firmly_open(free[stuck])
                lost[free[stuck]] |= (dead := ~firmly_open.any(axis=0))
                is_open[:, stuck] = firmly_open | dead
            odds *= is_open
        if calibrate and not binding and weights.any():
            settled = np.bincount(states, weights * ~is_free, encoder.size)
            rake(odds, weights[free], settled, np.array(encoder.shares))
        states[free] = draw_evenly(odds, rng)
    numbers = np.where(computed, results, encoder.draw(states, rng))
    rows.write(variable, states, numbers)

    rules = logic.rules_ending_at(variable)
    for _ in range(RETRIES if rules else 0):
        again = np.flatnonzero(rows.breaking(rules).any(axis=0)[free])
        if not len(again):
            break
        # Another number of the same bin may do, so the state is made unlikely, not barred.
        odds[states[free[again]], again] *= 0.05
        states[free[again]] = draw(odds[:, again], rng)
        numbers[free[again]] = encoder.draw(states[free[again]], rng)
    broken = [(f"the rule {r.text!r}", f) for r, f in zip(rules, rows.breaking(rules), strict=True)]
    return [(f"the learned rules on {encoder.name!r}", lost), *broken]


def _follow_formulas(
    rows: Rows, variable: int, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write the states of computed rows. Returns those rows, their results, and barred results."""
    encoder, results = rows.logic.encoders[variable], rows.computed(variable)
    following = ~np.isnan(results)
    computed = np.zeros(len(rows), dtype=bool)
    if following.any() and encoder.bins:
        results = encoder.nearest_allowed(results)
        held = np.flatnonzero(~np.isnan(results))
        found = encoder.state_of(results[held])
        allowed = rows.logic.open_states(rows.bars, variable, held)[found, np.arange(len(held))]
        doubt = np.flatnonzero(~allowed)
        allowed[doubt] = rows.firmly_open(held[doubt])[found[doubt], np.arange(len(doubt))]
        computed[held[allowed]] = True
        states[held[allowed]] = found[allowed]
    return computed, results, following & ~computed


def _formula_share(rows: Rows, variable: int) -> float:
    gate = rows.logic.encoders[variable - 1]
    return sum(gate.shares[state] for state in rows.logic.formulas_by_state(variable))
