"""Rows in the making: their answers so far, and what those bar and imply."""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from raysynth.calibration.tilts import Tilts
from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.constraints.formulas import CONSTANT, apply, terms_of
from raysynth.constraints.written import WrittenRule
from raysynth.encoding.encoder import UNKNOWN
from raysynth.generators.base import ConditionalSampler
from raysynth.groups.plan import GAP, GENERATION, HEAD, carried_name
from raysynth.preprocess.weight_class import WEIGHT_CLASS
from raysynth.survey.variable import Variable

SELDOM = 1e-4  # a factor on odds, which leaves the rules a way out


class Rows:
    def __init__(
        self, logic: ConstraintSet, draft: ConditionalSampler, count: int, tilts: Tilts
    ) -> None:
        self.logic, self.draft, self.tilts = logic, draft, tilts
        self.bars = logic.no_bars(count)
        self.states: dict[str, np.ndarray] = {}
        self.numbers: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return self.bars.shape[1]

    def odds(self, variable: int, rows: np.ndarray) -> np.ndarray:
        """The generator's, as states by these rows. Weight classes follow the population."""
        encoder = self.logic.encoders[variable]
        if encoder.name == WEIGHT_CLASS:
            return np.tile(np.array(encoder.shares, dtype=np.float32)[:, None], len(rows))
        odds = self.draft.probabilities(variable, rows)
        self.tilts.apply_(odds, variable, list(self.states.values()), rows)
        if self.logic.plan and encoder.name == self.logic.plan.age:
            # A member without a gap is of another generation than the head.
            heads = self.numbers[carried_name(HEAD, encoder.name)][rows]
            low, high = encoder.ranges[:, :, None]
            near = (low >= heads - GENERATION) & (high <= heads + GENERATION)
            odds[len(encoder.labels) :][near & np.isnan(self.numbers[GAP][rows])] *= SELDOM
        return odds

    def write(self, variable: int, states: np.ndarray, numbers: np.ndarray) -> None:
        encoder = self.logic.encoders[variable]
        self.states[encoder.name] = states
        if encoder.numeric:
            self.numbers[encoder.name] = numbers

    def fix(self, variable: int, answers: Variable) -> None:
        """Write and commit answers that are not drawn. A rare one passes for the commonest."""
        encoder = self.logic.encoders[variable]
        states = encoder.encode(answers)
        states[states == UNKNOWN] = np.argmax(encoder.shares)
        self.write(variable, states, np.asarray(answers.numbers))
        self.commit(variable)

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
            results[rows] = apply(formula, {t: self.numbers[t][rows] for t in terms_of(formula)})
        return results

    def settle(
        self, variable: int, wanted: np.ndarray, fixed: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """Make formulas give the `wanted` results (NaN: any), and flag the rows where they can't.

        The largest term that can take up the gap within its own range does so. Terms stay as they
        are in the rows that `fixed` flags.
        """
        gaps = wanted - self.computed(variable)
        off = np.abs(gaps) > 0.51 * 10.0 ** -self.logic.encoders[variable].decimals
        for state, whole in self.logic.formulas_by_state(variable).items():
            rows = self._following(variable, state)
            if not len(rows := rows[off[rows]]):
                continue
            formula = {term: factor for term, factor in whole.items() if term != CONSTANT}
            old = np.array([self.numbers[term][rows] for term in formula])
            exact = old + gaps[rows] / np.array([*formula.values()])[:, None]
            terms = [self.logic.index[term] for term in formula]
            new = np.array(
                [
                    self.logic.encoders[t].nearest_allowed(x)
                    for t, x in zip(terms, exact, strict=True)
                ]
            )
            able = (new * old > 0) & np.isclose(new, exact, rtol=1e-3)
            for flags, term in zip(able, formula, strict=True):
                flags &= ~fixed[term][rows] if term in fixed else True
            chosen = np.where(able, np.abs(old), -1).argmax(axis=0)
            for place, term in enumerate(formula):
                if (moved := able[place] & (chosen == place)).any():
                    target = np.full(len(self), np.nan)
                    target[rows[moved]] = self.numbers[term][rows[moved]] = new[place, moved]
                    off[rows[moved]] = False
                    if self.logic.binding(terms[place]):
                        off |= self.settle(terms[place], target, fixed)
        return off

    def moved_amiss(self) -> np.ndarray:
        """Flags the rows in which a term that `settle` moved now breaks a rule."""
        logic = self.logic
        rules = [rule for rule in logic.rules if self.states.keys() >= set(rule.columns)]
        amiss = np.asarray(self.breaking(rules).any(axis=0))
        for term in terms_of(*chain(*logic.formulas.values())) & self.states.keys():
            encoder, numbers = logic.encoders[logic.index[term]], self.numbers[term]
            if encoder.bins:
                states = encoder.state_of(numbers)
                rows = np.flatnonzero((states != self.states[term]) & ~np.isnan(numbers))
                others = np.array([column[rows] for column in self.states.values()])
                amiss[rows] |= logic.clashes(logic.index[term], states[rows], others)
        return amiss

    def _following(self, variable: int, state: int) -> np.ndarray:
        return np.flatnonzero(self.states[self.logic.encoders[variable - 1].name] == state)
