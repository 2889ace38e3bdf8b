"""New rows, one variable after another: the generator's odds, less what is barred, calibrated."""

from collections.abc import Iterable, Mapping

import numpy as np

from raysynth.calibration.margins import Margins
from raysynth.calibration.raking import draw, draw_evenly
from raysynth.groups.plan import RATIO, Stage
from raysynth.sampling.batch import Batch, Tally
from raysynth.sampling.rows import Rows

RETRIES = 12
TINY = np.float32(1e-20)  # keeps a state that the rules leave open from having no odds at all


class Drawing:
    """Rows being filled in, and which of them still meet every rule."""

    def __init__(
        self, rows: Rows, margins: Margins, rng: np.random.Generator, tally: Tally
    ) -> None:
        self.rows, self.margins, self.rng, self.tally = rows, margins, rng, tally
        self.alive, self.weights = np.ones(len(rows), dtype=bool), np.ones(len(rows))

    def draw_class(self, position: int, design: np.ndarray | None) -> None:
        """The weight's class, by its share of the population; or by `design`, with weights to
        make up for it."""
        shares = self.margins.of(position, 0)
        drawn = shares if design is None else design
        states = draw_evenly(np.tile(drawn.astype(np.float32)[:, None], len(self.rows)), self.rng)
        self.rows.write(0, states, self.rows.logic.encoders[0].draw(states, self.rng))
        self.rows.commit(0)
        self.weights = (shares / drawn)[states]

    def draw(self, variables: Iterable[int], position: int) -> None:
        for variable in variables:
            for cause, lost in self._draw_variable(variable, position):
                self.tally.lose(cause, lost, self.alive)
            self.rows.commit(variable)

    def insist(self, variable: int, state: int, position: int) -> None:
        """Give every row this code, and keep each in proportion to its chance of it."""
        rows = self.rows
        choices = rows.logic.count_open(rows.bars, variable)
        odds, dead = _open_odds(rows, variable, np.arange(len(rows)), choices)
        self.margins.apply_(position, variable, odds, self.weights, np.zeros(len(odds)))
        chances = odds[state] / odds.sum(axis=0) * self.alive
        chances[dead] = 0
        self.alive &= self.rng.random(len(rows)) * chances.max() < chances
        rows.write(variable, np.full(len(rows), state), np.empty(0))
        rows.commit(variable)

    def copy(
        self,
        states: Mapping[str, np.ndarray],
        numbers: Mapping[str, np.ndarray],
        chosen: np.ndarray,
        variables: range,
    ) -> None:
        """Take these variables over from the chosen rows of others."""
        for variable in variables:
            name = self.rows.logic.encoders[variable].name
            self.rows.write(variable, states[name][chosen], numbers.get(name, states[name])[chosen])
            self.rows.commit(variable)

    def check(self) -> None:
        self.tally.lose(
            "a total that its terms could not meet", self.rows.moved_amiss(), self.alive
        )

    def batch(self) -> Batch:
        """The rows that are alive, each as a household of one."""
        sizes = np.ones(len(self.rows), dtype=int)
        every = Batch(self.rows.states, self.rows.numbers, sizes, self.weights)
        return every.take(np.flatnonzero(self.alive))

    def _draw_variable(self, variable: int, position: int) -> list[tuple[str, np.ndarray]]:
        """Write the variable in every row. Returns each cause of lost rows, with flags of them."""
        rows, rng = self.rows, self.rng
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
            if not logic.binding(variable):
                weights = self.weights * self.alive
                if logic.plan and logic.plan.stages[encoder.name] == Stage.MEMBER:
                    weights *= rows.numbers.get(RATIO, 1)
                settled = np.bincount(states, weights * ~is_free, encoder.size)
                self.margins.apply_(position, variable, odds, weights[free], settled)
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
        broken = [
            (f"the rule {r.text!r}", f) for r, f in zip(rules, rows.breaking(rules), strict=True)
        ]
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
            earlier = np.array([column[free[stuck]] for column in rows.states.values()], dtype=int)
            conflicts = np.where(firmly_open, rows.logic.conflicts(earlier), np.inf)
            is_open[:, stuck] = conflicts == conflicts.min(axis=0)
            dead = free[stuck[~firmly_open.any(axis=0)]]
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
    strict = logic.binding(variable) or any(GAP in f for f in logic.formulas[encoder.name])
    return results, unsettled | (following & np.isnan(results) & strict)
