"""Rows in the making: their answers so far, and what those bar and imply."""

import numpy as np

from raysynth.generators.base import Draft
from raysynth.rules.formulas import apply
from raysynth.rules.logic import Logic
from raysynth.rules.written import WrittenRule
from raysynth.survey.variable import Variable


class Rows:
    def __init__(self, logic: Logic, draft: Draft, count: int) -> None:
        self.logic, self.draft = logic, draft
        self.bars = logic.no_bars(count)
        self.states: dict[str, np.ndarray] = {}
        self.numbers: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return self.bars.shape[1]

    def write(self, variable: int, states: np.ndarray, numbers: np.ndarray) -> None:
        encoder = self.logic.encoders[variable]
        self.states[encoder.name] = states
        if encoder.numeric:
            self.numbers[encoder.name] = numbers

    def commit(self, variable: int) -> None:
        """Let later variables see what was written."""
        states = self.states[self.logic.encoders[variable].name]
        self.logic.add_bars(self.bars, variable, states)
        self.draft.observe(variable, states)

    def select(self, rows: np.ndarray) -> None:
        self.bars = self.bars.take(rows, axis=1)
        self.states = {name: column[rows] for name, column in self.states.items()}
        self.numbers = {name: column[rows] for name, column in self.numbers.items()}
        self.draft.select(rows)

    def variable(self, name: str) -> Variable:
        encoder = self.logic.encoders[self.logic.index[name]]
        return encoder.decode(self.states[name], self.numbers.get(name))

    def firmly_open(self, rows: np.ndarray) -> np.ndarray:
        """Which states of the next variable no firm rule bars, in these rows."""
        earlier = [column[rows] for column in self.states.values()]
        return self.logic.firmly_open(np.array(earlier, dtype=int).reshape(len(earlier), len(rows)))

    def breaking(self, rules: list[WrittenRule]) -> np.ndarray:
        """Flags, rules by rows."""
        flags = [
            rule.broken({name: self.variable(name) for name in rule.columns}) for rule in rules
        ]
        return np.array(flags, dtype=bool).reshape(len(rules), len(self))

    def computed(self, variable: int) -> np.ndarray:
        """The result of each row's formula, or NaN where it follows none."""
        results = np.full(len(self), np.nan)
        for state, formula in self.logic.formulas_by_state(variable).items():
            rows = self._following(variable, state)
            results[rows] = apply(formula, {term: self.numbers[term][rows] for term in formula})
        return results

    def settle(self, variable: int, wanted: np.ndarray, fixed: dict[str, np.ndarray]) -> None:
        """Make formulas give the `wanted` results (NaN: any), by moving their largest terms.

        Terms stay as they are in the rows that `fixed` flags.
        """
        gaps = wanted - self.computed(variable)
        off = np.abs(gaps) > 0.51 * 10.0 ** -self.logic.encoders[variable].decimals
        for state, formula in self.logic.formulas_by_state(variable).items():
            rows = self._following(variable, state)
            rows = rows[off[rows]]
            sizes = np.nan_to_num([np.abs(self.numbers[term][rows]) for term in formula])
            for size, term in zip(sizes, formula, strict=True):
                size[fixed[term][rows] if term in fixed else False] = 0
            for place, (term, coefficient) in enumerate(formula.items()):
                moved = rows[(sizes.argmax(axis=0) == place) & (sizes[place] > 0)]
                if len(moved):
                    self._move(term, moved, gaps[moved] / coefficient, fixed)

    def _move(
        self, name: str, rows: np.ndarray, by: np.ndarray, fixed: dict[str, np.ndarray]
    ) -> None:
        variable, old = self.logic.index[name], self.numbers[name][rows]
        new = self.logic.encoders[variable].nearest_allowed(old + by)
        wanted = np.full(len(self), np.nan)
        wanted[rows] = self.numbers[name][rows] = np.where(new * old > 0, new, old)
        self.settle(variable, wanted, fixed)

    def _following(self, variable: int, state: int) -> np.ndarray:
        return np.flatnonzero(self.states[self.logic.encoders[variable - 1].name] == state)
