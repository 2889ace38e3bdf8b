"""The one drawing loop: rows are filled in one variable after another, under the constraints.

For each variable, a draw takes the generator's probabilities, chooses a state and a number for
each row, and enforces the rules that can now be checked. Its two kinds differ in how they choose
and enforce: `CalibratedDraw` meets the survey's margins, and `given.ParticleDraw` given answers.

Probabilities are arrays of states by rows, and need not sum to 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial

import numpy as np

from raysynth.calibration.raking import Margins
from raysynth.constraints.base import PartialRows, Rule
from raysynth.encoding.encoder import UNKNOWN
from raysynth.encoding.graph import Level, Node, Role
from raysynth.groups.plan import GAP, RATIO
from raysynth.model.model import Model
from raysynth.sampling.batch import Batch, Tally
from raysynth.sampling.categorical import draw_evenly, draw_states
from raysynth.sampling.truncation import Bounds
from raysynth.survey.variable import Variable

RETRIES = 12  # of a variable that breaks a rule, before its row is given up
RETRY_FACTOR = 0.05  # on the state that broke it; not 0, as another number of its bin may do
CONFLICT_FACTOR = 1e-3  # on a closed state, for each earlier answer that closes it
TINY = np.float32(1e-20)  # added, so that a state which the constraints leave open can be drawn


class Draw(ABC):
    def __init__(self, model: Model, count: int, rng: np.random.Generator) -> None:
        self.model, self.constraints, self.rng = model, model.constraints, rng
        self.rows = PartialRows(model.graph, count)
        self.ahead_numbers: dict[str, np.ndarray] = {}  # known before their turn; NaN where not
        self.conditionals = model.generator.sampler(model.arrays, count, rng)

    def run(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.choose(node)
            self.enforce(node, self.constraints.rules_ending_at(node))
            self.commit(node)

    @abstractmethod
    def choose(self, node: Node) -> None:
        """Write a state and a number in every row."""

    @abstractmethod
    def enforce(self, node: Node, rules: list[Rule]) -> None:
        """Deal with the rows that break one of these rules."""

    def commit(self, node: Node) -> None:
        """Let later variables depend on what was written."""
        states = self.rows.states[node.name]
        self.constraints.restrict(self.rows.mask, node, states, node.span.stop)
        self.conditionals.observe(node.place, states)

    def fix(self, node: Node, answers: Variable) -> None:
        """Write and commit answers that are not drawn. A rare one counts as the commonest."""
        states = node.encoder.encode(answers)
        states[states == UNKNOWN] = np.argmax(node.encoder.shares)
        self.rows.write(node, states, np.asarray(answers.numbers))
        self.commit(node)

    def probabilities(self, node: Node, rows: np.ndarray) -> np.ndarray:
        """The generator's in these rows, after tilting. Weight classes follow the population."""
        if node.role == Role.WEIGHT_CLASS:
            return np.tile(np.array(node.encoder.shares, dtype=np.float32)[:, None], len(rows))
        probabilities = self.conditionals.probabilities(node.place, rows)
        if offsets := self.model.tilting.get(node.place):
            offsets.apply(probabilities, list(self.rows.states.values()), rows)
        if self.model.plan:
            self.model.plan.separate_generations(probabilities, node, self.rows.numbers, rows)
        if bounds := self.bounds(node):
            bounds.truncate(probabilities, rows)
        return probabilities

    def numbers_in(self, node: Node, states: np.ndarray, computed: np.ndarray) -> np.ndarray:
        """The `computed` numbers, and where those are NaN, one drawn in the state and bounds."""
        numbers = np.where(np.isnan(computed), node.encoder.draw(states, self.rng), computed)
        bounds = self.bounds(node)
        return bounds.mended(numbers, states, computed, self.rng) if bounds else numbers

    def bounds(self, node: Node) -> Bounds | None:
        limits = self.constraints.bounds(self.ahead_numbers | self.rows.numbers, node)
        return Bounds.of(node, limits) if limits else None


class CalibratedDraw(Draw):
    """Rakes each variable to the margins of one `position` in the household, and gives up the
    rows that cannot meet a constraint. `design` holds the weight classes' shares of the sample, if
    its oversampling is to be kept."""

    def __init__(
        self,
        model: Model,
        count: int,
        rng: np.random.Generator,
        margins: Margins,
        position: int,
        tally: Tally,
        design: np.ndarray | None = None,
    ) -> None:
        super().__init__(model, count, rng)
        self.margins, self.position, self.tally, self.design = margins, position, tally, design
        self.alive, self.weights = np.ones(count, dtype=bool), np.ones(count)
        # The rows in which the latest variable was a free choice, and its probabilities there.
        self._free, self._probabilities = np.empty(0, dtype=int), np.empty((0, 0))

    def choose(self, node: Node) -> None:
        if node.role == Role.WEIGHT_CLASS:
            return self._choose_weight_class(node)
        rows, encoder = self.rows, node.encoder
        choices = rows.mask.count_open(node)
        states, forced = np.zeros(len(rows), dtype=np.int32), np.flatnonzero(choices == 1)
        states[forced] = rows.mask.open_states(node, forced).argmax(axis=0)
        computed, lost = self._compute(node, states, forced)

        is_free = (choices != 1) & np.isnan(computed)
        self._free = free = np.flatnonzero(is_free)
        if len(free):
            self._probabilities, stuck = self._open_probabilities(node, free, choices[free])
            lost[stuck] = True
            if not node.binding:
                weights = self.weights * self.alive
                if node.level == Level.MEMBER:
                    weights *= rows.numbers.get(RATIO, 1)
                settled = np.bincount(states, weights * ~is_free, encoder.size)
                self.margins.rake(self.position, node, self._probabilities, weights[free], settled)
            states[free] = draw_evenly(self._probabilities, self.rng)
        rows.write(node, states, self.numbers_in(node, states, computed))
        return self.lose(f"the learned rules on {node.name!r}", lost)

    def enforce(self, node: Node, rules: list[Rule]) -> None:
        rows, free = self.rows, self._free
        tests = [partial(rows.breaking, rule) for rule in rules]
        if node.role == Role.RESIDUAL:
            tests.append(partial(self._out_of_reach, node))
        for _ in range(RETRIES if tests else 0):
            again = np.flatnonzero(np.any([test()[free] for test in tests], axis=0))
            if not len(again):
                break
            states, redrawn = rows.states[node.name], free[again]
            self._probabilities[states[redrawn], again] *= RETRY_FACTOR
            states[redrawn] = draw_states(self._probabilities[:, again], self.rng)
            if node.encoder.numeric:
                numbers = rows.numbers[node.name]
                numbers[redrawn] = np.nan
                rows.numbers[node.name] = self.numbers_in(node, states, numbers)
        for rule in rules:
            self.lose(f"the rule {rule.text!r}", rows.breaking(rule))

    def insist(self, node: Node, state: int) -> None:
        """Rejection sampling: set this state, and keep rows in proportion to its probability."""
        rows, every = self.rows, np.arange(len(self.rows))
        probabilities, stuck = self._open_probabilities(node, every, rows.mask.count_open(node))
        nothing_settled = np.zeros(len(probabilities))
        self.margins.rake(self.position, node, probabilities, self.weights, nothing_settled)
        chances = probabilities[state] / probabilities.sum(axis=0) * self.alive
        chances[stuck] = 0
        self.alive &= self.rng.random(len(rows)) * chances.max() < chances
        rows.write(node, np.full(len(rows), state), np.empty(0))
        self.commit(node)

    def copy(self, source: PartialRows | Batch, rows: np.ndarray, nodes: Iterable[Node]) -> None:
        """Take these variables over from other rows."""
        for node in nodes:
            states = source.states[node.name]
            self.rows.write(node, states[rows], source.numbers.get(node.name, states)[rows])
            self.commit(node)

    def lose(self, cause: str, rows: np.ndarray) -> None:
        self.tally.losses[cause] += int((rows & self.alive).sum())
        self.alive &= ~rows

    def check_settled(self) -> None:
        broken = self.constraints.broken_by_settling(self.rows)
        self.lose("a total that its terms could not meet", broken)

    def batch(self) -> Batch:
        """The rows that are alive, each as a household of one."""
        sizes = np.ones(len(self.rows), dtype=int)
        every = Batch(self.rows.states, self.rows.numbers, sizes, self.weights)
        return every.take(np.flatnonzero(self.alive))

    def _choose_weight_class(self, node: Node) -> None:
        shares = self.margins.of(self.position, node)
        drawn = shares if self.design is None else self.design
        states = draw_evenly(np.tile(drawn.astype(np.float32)[:, None], len(self.rows)), self.rng)
        self.rows.write(node, states, node.encoder.draw(states, self.rng))
        self.weights = (shares / drawn)[states]

    def _out_of_reach(self, residual: Node) -> np.ndarray:
        """Flags the rows in which this residual gives a number that the constraints rule out."""
        rows, node = self.rows, list(self.model.graph)[residual.place + 1]
        flags = ~np.isnan(rows.numbers[residual.name])
        numbers = node.encoder.nearest_allowed(self.constraints.compute(rows, node))
        if node.is_product:  # it has no other value to try
            return flags & np.isnan(numbers)
        held = np.flatnonzero(flags & ~np.isnan(numbers))
        states = node.encoder.state_of(numbers[held])
        flags[held] = ~rows.mask.open_states(node, held)[states, np.arange(len(held))]
        bounds = self.bounds(node)
        return flags | bounds.broken(numbers) if bounds else flags

    def _open_probabilities(
        self, node: Node, rows: np.ndarray, choices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities under the mask, and the rows in which hard constraints leave no state.

        Where the mask leaves no choice at all, it gives way, first for states of few conflicts.
        """
        probabilities, stuck = self.probabilities(node, rows), np.empty(0, dtype=int)
        probabilities += TINY
        if (choices < len(probabilities)).any():
            is_open = self.rows.mask.open_states(node, rows)
            if len(closed := np.flatnonzero(choices == 0)):
                asked = self.rows.states, node, rows[closed]
                hard_open = self.constraints.hard_open(*asked)
                hopeless = ~hard_open.any(axis=0)
                is_open[:, closed], stuck = hard_open | hopeless, rows[closed[hopeless]]
                counts = np.where(
                    is_open[:, closed], self.constraints.conflicts(*asked, False), np.inf
                )
                probabilities[:, closed] *= CONFLICT_FACTOR ** (counts - counts.min(axis=0))
            probabilities *= is_open
        return probabilities, stuck

    def _compute(
        self, node: Node, states: np.ndarray, forced: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The numbers that constraints compute, and flags of the rows lost. Sets their `states`.

        Where a hard constraint forbids a result, the row is lost if the formula is binding or
        ties an age to the head's. Otherwise the variable is drawn freely.
        """
        rows, encoder = self.rows, node.encoder
        numbers, lost = self.constraints.compute(rows, node), np.zeros(len(rows), dtype=bool)
        following = ~np.isnan(numbers)
        if not (following.any() and encoder.bins):
            return np.full(len(rows), np.nan), lost
        exact, numbers = numbers, encoder.nearest_allowed(numbers)
        if node.is_product:
            lost = np.abs(exact - numbers) > 10.0**-encoder.decimals  # beyond a top code
        if node.binding:
            # A total keeps to its top code, and to a 0 that the mask forces. Its terms give way.
            zeros = len(encoder.labels) + np.flatnonzero(~encoder.ranges.any(axis=0))
            numbers[forced[following[forced] & np.isin(states[forced], zeros)]] = 0
            lost = self.constraints.settle(rows, node, numbers, {})
        held = np.flatnonzero(~np.isnan(numbers))
        found = encoder.state_of(numbers[held])
        allowed = rows.mask.open_states(node, held)[found, np.arange(len(held))]
        closed = np.flatnonzero(~allowed)
        hard_open = self.constraints.hard_open(rows.states, node, held[closed])
        allowed[closed] = hard_open[found[closed], np.arange(len(closed))]
        states[held[allowed]], numbers[held[~allowed]] = found[allowed], np.nan
        strict = node.binding or node.is_product or GAP in node.parents
        return numbers, lost | (following & np.isnan(numbers) & strict)
