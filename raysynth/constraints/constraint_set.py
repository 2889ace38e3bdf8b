"""All that is known of a questionnaire's logic, and what it leaves open in each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysynth.constraints.formulas import FREE, Formula, Formulas, gate_name
from raysynth.constraints.structural_zeros import WORD, pack
from raysynth.constraints.written import WrittenRule, parse_rule
from raysynth.encoding.encoder import Encoder
from raysynth.encoding.table import offsets
from raysynth.groups.plan import POSITION, Plan, Stage

BINDING_SHARE = 0.9


@dataclass
class ConstraintSet:
    """A row's *bars* are the states that its answers so far rule out: packed words by rows."""

    encoders: list[Encoder]
    exclusions: np.ndarray  # for each state, the states that it bars, packed
    firm: np.ndarray  # those of the exclusions that never give way
    formulas: Formulas
    written: tuple[str, ...]
    plan: Plan | None = None  # None where rows are persons alone

    @cached_property
    def starts(self) -> np.ndarray:
        return offsets(self.encoders)

    @cached_property
    def index(self) -> dict[str, int]:
        return {encoder.name: index for index, encoder in enumerate(self.encoders)}

    @cached_property
    def rules(self) -> list[WrittenRule]:
        return [parse_rule(text, self.index) for text in self.written]

    def __getstate__(self) -> dict[str, object]:
        """Parsed rules hold functions, which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "rules"}

    def rules_ending_at(self, variable: int) -> list[WrittenRule]:
        return [r for r in self.rules if max(map(self.index.__getitem__, r.columns)) == variable]

    def formulas_by_state(self, variable: int) -> dict[int, Formula]:
        """A result's formulas, by the state of its gate, which is the variable before it."""
        name = self.encoders[variable].name
        if name not in self.formulas:
            return {}
        labels = self.encoders[self.index[gate_name(name)]].labels
        return {i: self.formulas[name][int(x)] for i, x in enumerate(labels) if x not in (FREE, "")}

    def binding(self, variable: int) -> bool:
        """Whether its numbers so often follow a formula that no row may break one."""
        gate, result = self.encoders[variable - 1], self.encoders[variable]
        following = sum(gate.shares[state] for state in self.formulas_by_state(variable))
        return following > BINDING_SHARE * sum(result.shares[len(result.labels) :])

    def no_bars(self, rows: int) -> np.ndarray:
        return np.zeros((self.exclusions.shape[1], rows), dtype=np.uint32)

    def add_bars(
        self,
        bars: np.ndarray,
        variable: int,
        states: np.ndarray,
        back: bool = False,
        firm: bool = False,
    ) -> None:
        """Bar what these answers rule out in later variables and, if `back`, in earlier ones.

        A state of -1 bars nothing.
        """
        start, end = self.starts[variable : variable + 2]
        first = 0 if back else end // WORD
        table = np.pad(
            (self.firm if firm else self.exclusions)[start:end, first:].T, [(0, 0), (0, 1)]
        )
        for word in np.flatnonzero(table.any(axis=1)):
            bars[first + word] |= table[word].take(states)

    def count_open(self, bars: np.ndarray, variable: int) -> np.ndarray:
        start, end = self.starts[variable : variable + 2]
        own = pack(np.arange(start // WORD * WORD, end) >= start)
        words = bars[start // WORD : start // WORD + len(own)]
        return end - start - np.bitwise_count(words & own[:, None]).sum(axis=0, dtype=np.int32)

    def open_states(self, bars: np.ndarray, variable: int, rows: np.ndarray) -> np.ndarray:
        """Flags, states by these rows."""
        start, end = self.starts[variable : variable + 2]
        words = bars[start // WORD : (end - 1) // WORD + 1].take(rows, axis=1)
        octets = words.view(np.uint8).reshape(len(words), -1, 4).transpose(0, 2, 1)
        bits = np.arange(start, end) - start // WORD * WORD
        flags = octets.reshape(4 * len(words), -1)[bits // 8]
        flags &= (1 << bits % 8).astype(np.uint8)[:, None]
        return flags == 0

    def firmly_open(self, earlier: np.ndarray) -> np.ndarray:
        """`open_states` by firm bars alone, for the variable after these (variables by rows)."""
        variable, bars = len(earlier), self.no_bars(earlier.shape[1])
        words = slice(self.starts[variable] // WORD, (self.starts[variable + 1] - 1) // WORD + 1)
        barred = self.firm[:, words][earlier + self.starts[:variable, None]]
        bars[words] = np.bitwise_or.reduce(barred, axis=0).T
        return self.open_states(bars, variable, np.arange(earlier.shape[1]))

    def conflicts(self, earlier: np.ndarray) -> np.ndarray:
        """How many of these answers bar each state of the variable after them: states by rows."""
        start, end = self.starts[len(earlier) : len(earlier) + 2]
        words = self.exclusions[:, start // WORD : (end - 1) // WORD + 1]
        barred = unpack(
            words[earlier + self.starts[: len(earlier), None]], end - start // WORD * WORD
        )
        return barred[..., start % WORD :].sum(axis=0).T

    def clashes(self, variable: int, states: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Flags the rows in which these states are firmly barred by `others`, variables by rows."""
        places = others + self.starts[: len(others), None]
        words = self.firm[self.starts[variable] + states, places // WORD]
        return np.any(words >> places % WORD & 1, axis=0)

    def choices(self, states: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each variable of real rows: those in which it was a real choice, and their bars."""
        bars, found = self.no_bars(states.shape[1]), []
        for variable, column in enumerate(states):
            chosen = self.count_open(bars, variable) > 1
            chosen &= ~np.isin(states[variable - 1], list(self.formulas_by_state(variable)))
            if self.plan:
                stage = self.plan.stages[self.encoders[variable].name]
                chosen &= stage not in (Stage.CONTEXT, Stage.TOTALS)
                chosen &= (stage == Stage.MEMBER) | (states[self.index[POSITION]] == 0)
            rows = np.flatnonzero(chosen)
            is_open = self.open_states(bars, variable, rows)
            # A few households may lie in a structural zero. Nothing is learned from their answer.
            kept = is_open[column[rows], np.arange(len(rows))]
            found.append((rows[kept], np.packbits(is_open.T[kept], axis=1)))
            self.add_bars(bars, variable, column)
        return found
