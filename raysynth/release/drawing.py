"""New rows, one variable after another: the generator's odds, less what is barred, calibrated."""

from collections import Counter

import numpy as np

from raysynth.release.calibration import draw, draw_evenly, rake
from raysynth.release.rows import Rows

RETRIES = 12
TINY = np.float32(1e-20)  # keeps a state that the rules leave open from having no odds at all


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
    amiss = rows.moved_amiss() & alive
    losses["a total that its terms could not meet"] += int(amiss.sum())
    return np.flatnonzero(alive & ~amiss), weights


def _draw_variable(
    rows: Rows, variable: int, weights: np.ndarray, calibrate: bool, rng: np.random.Generator
) -> list[tuple[str, np.ndarray]]:
    """Write the variable in every row. Returns each cause of lost rows, with flags of them."""
    logic, encoder = rows.logic, rows.logic.encoders[variable]
    choices = logic.count_open(rows.bars, variable)
    states = np.zeros(len(rows), dtype=np.int32)
    forced = np.flatnonzero(choices == 1)
    states[forced] = logic.open_states(rows.bars, variable, forced).argmax(axis=0)
    results, lost = _follow_formulas(rows, variable, states, forced)

    is_free = (choices != 1) & np.isnan(results)
    free = np.flatnonzero(is_free)
    odds = np.empty((encoder.size, 0), dtype=np.float32)
    if len(free):
        odds, dead = _open_odds(rows, variable, free, choices[free])
        lost[dead] = True
        if calibrate and not logic.binding(variable) and weights.any():
            settled = np.bincount(states, weights * ~is_free, encoder.size)
            rake(odds, weights[free], settled, np.array(encoder.shares))
        states[free] = draw_evenly(odds, rng)
    numbers = np.where(np.isnan(results), encoder.draw(states, rng), results)
    rows.write(variable, states, numbers)

    rules = logic.rules_ending_at(variable)
    for _ in range(RETRIES if rules else 0):
        again = np.flatnonzero(rows.breaking(rules)[:, free].any(axis=0))
        if not len(again):
            break
        # Another number of the same bin may do, so the state is made unlikely, not barred.
        odds[states[free[again]], again] *= 0.05
        states[free[again]] = draw(odds[:, again], rng)
        numbers[free[again]] = encoder.draw(states[free[again]], rng)
    broken = [(f"the rule {r.text!r}", f) for r, f in zip(rules, rows.breaking(rules), strict=True)]
    return [(f"the learned rules on {encoder.name!r}", lost), *broken]


def _open_odds(
    rows: Rows, variable: int, free: np.ndarray, choices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The odds in these rows without the barred states, and the rows that firm rules leave none."""
    odds, dead = rows.odds(variable, free), np.empty(0, dtype=int)
    odds += TINY
    if (choices < len(odds)).any():
        is_open = rows.logic.open_states(rows.bars, variable, free)
        if len(stuck := np.flatnonzero(choices == 0)):
            firmly_open = rows.firmly_open(free[stuck])
            closed = ~firmly_open.any(axis=0)
            is_open[:, stuck], dead = firmly_open | closed, free[stuck[closed]]
        odds *= is_open
    return odds, dead


def _follow_formulas(
    rows: Rows, variable: int, states: np.ndarray, forced: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Write the states of computed rows. Returns their results, and flags of the rows lost.

    Where a result is barred, the row is lost if the formula binds, and is drawn freely if not.
    """
    logic, encoder = rows.logic, rows.logic.encoders[variable]
    results = rows.computed(variable)
    following = ~np.isnan(results)
    if not (following.any() and encoder.bins):
        return np.full(len(rows), np.nan), np.zeros(len(rows), dtype=bool)
    results, unsettled = encoder.nearest_allowed(results), np.zeros(len(rows), dtype=bool)
    if logic.binding(variable):
        # The terms give way to a cap, and to a result that the rules fix at 0.
        zeros = len(encoder.labels) + np.flatnonzero(~encoder.ranges.any(axis=0))
        results[forced[following[forced] & np.isin(states[forced], zeros)]] = 0
        unsettled = rows.settle(variable, results, {})
    held = np.flatnonzero(~np.isnan(results))
    found = encoder.state_of(results[held])
    allowed = logic.open_states(rows.bars, variable, held)[found, np.arange(len(held))]
    doubt = np.flatnonzero(~allowed)
    allowed[doubt] = rows.firmly_open(held[doubt])[found[doubt], np.arange(len(doubt))]
    states[held[allowed]], results[held[~allowed]] = found[allowed], np.nan
    return results, unsettled | (following & np.isnan(results) & logic.binding(variable))
