"""Rows drawn around answers that the user fixed, by sequential Monte Carlo (a particle filter).

A fixed answer may come late in the drawing order, and must still bear on the earlier ones. Each
row is therefore drawn many times over, as *particles*. A particle's weight is multiplied by the
probability that it gives to each fixed answer, and particles are resampled by their weights. Rows
with the same fixed answers pool their particles. Learned rules give way to what the user fixed.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from raysynth.constraints.base import Rule
from raysynth.constraints.mask import Mask
from raysynth.encoding.encoder import UNKNOWN
from raysynth.encoding.graph import Node, Role
from raysynth.errors import InputError
from raysynth.model.model import Model
from raysynth.sampling.batch import Batch
from raysynth.sampling.categorical import draw_states
from raysynth.sampling.draw import TINY, Draw
from raysynth.sampling.grouping import Grouping
from raysynth.survey.members import first_rows, owners, positions
from raysynth.survey.variable import MISSING, NUMBER, Variable

PARTICLES = 48  # for each row; more are slower, and follow late answers more closely
CLOSED = np.float32(1e-7)  # the factor on the probability of a closed state
BROKEN = 1_000  # is taken off the log weight of a particle that breaks a rule


class Given:
    """Fixed answers, and for each column the rows in which they count."""

    def __init__(self, variables: Mapping[str, Variable], fixed: Mapping[str, np.ndarray]) -> None:
        self.variables, self.fixed = dict(variables), dict(fixed)

    @classmethod
    def of(cls, answers: Mapping[str, Variable], fill: Sequence[str]) -> "Given":
        """In the columns of `fill`, a blank is a gap to draw."""
        if not answers or not len(next(iter(answers.values()))):
            raise InputError("the given answers have no rows, or no column that is modelled")
        fixed = {name: np.ones(len(one), dtype=bool) for name, one in answers.items()}
        for name in fill:
            if name not in answers:
                raise InputError(f"fill: the given answers have no modelled column {name!r}")
            fixed[name] = answers[name].codes_in((MISSING,), 1) != 0
        return cls(answers, fixed)

    def __len__(self) -> int:
        return len(next(iter(self.fixed.values())))

    def take(self, rows: np.ndarray) -> "Given":
        return Given(
            {name: variable.take(rows) for name, variable in self.variables.items()},
            {name: flags[rows] for name, flags in self.fixed.items()},
        )

    def kinds(self) -> np.ndarray:
        """Numbers that are equal in rows with the same fixed answers."""
        ids = [
            np.where(self.fixed[name], one.answer_ids(), -1) for name, one in self.variables.items()
        ]
        return np.unique(ids, axis=1, return_inverse=True)[1].ravel()

    def over(self, name: str, drawn: Variable) -> Variable:
        """The drawn answers, with the fixed ones in their place exactly as they were given."""
        if name not in self.fixed:
            return drawn
        given, fixed = self.variables[name], self.fixed[name]
        labels = tuple(dict.fromkeys(drawn.labels + given.labels))
        codes = np.where(fixed, given.codes_in(labels, NUMBER), drawn.codes)
        if drawn.numbers is None or given.numbers is None:
            return Variable(codes, labels)
        return Variable(codes, labels, np.where(fixed, given.numbers, drawn.numbers))


class ParticleDraw(Draw):
    def __init__(
        self, model: Model, given: Given, grouping: Grouping, rng: np.random.Generator
    ) -> None:
        """Rows with the same fixed answers must lie together in `given`."""
        count = len(given) * PARTICLES
        super().__init__(model, count, rng)
        self.grouping, self.every, self.log_weights = grouping, np.arange(count), np.zeros(count)
        self.pools = np.diff(np.flatnonzero(np.diff(given.kinds(), prepend=-1, append=-1)))  # rows
        # Particles are resampled within their pool only, so what follows stays right for them.
        self.given = given = given.take(self.every // PARTICLES)
        self.wanted: dict[str, np.ndarray] = {}
        self.ahead = {hard: Mask(model.graph, count) for hard in (False, True)}  # by later answers
        for name, answers in given.variables.items():
            node = model.graph[name]
            self.wanted[name] = np.where(given.fixed[name], node.encoder.encode(answers), UNKNOWN)
            if answers.numbers is not None:
                self.ahead_numbers[name] = answers.numbers
            for hard, mask in self.ahead.items():
                self.constraints.restrict(mask, node, self.wanted[name], hard=hard)

    def batch(self) -> Batch:
        """Draw all variables, and keep one particle for each given row."""
        for node in self.model.graph:
            if node.role == Role.DERIVED:
                self.fix(node, self.grouping.derive(self.rows, node, self.rng))
                for mask in (self.ahead[False], self.rows.mask):
                    fits = mask.open_states(node, self.every)[
                        self.rows.states[node.name], self.every
                    ]
                    self.log_weights += np.log(CLOSED) * ~fits
            else:
                self.run([node])
        self._resample(self._shares(), 1)
        sizes = np.ones(len(self.rows), dtype=int)
        return Batch(self.rows.states, self.rows.numbers, sizes, np.ones(len(sizes)))

    def choose(self, node: Node) -> None:
        probabilities, computed = self._proposal(node)
        steer = self._factors(self.ahead[False], node) * self._factors(self.ahead[True], node)
        if (wanted := self.wanted.get(node.name)) is not None:
            known = np.flatnonzero(wanted != UNKNOWN)
            steer[:, known] = np.arange(len(steer))[:, None] == wanted[known]
        before = probabilities.sum(axis=0)
        probabilities *= steer
        self.log_weights += np.log(probabilities.sum(axis=0, dtype=np.float64) / before + 1e-300)
        states = draw_states(probabilities, self.rng)
        self.rows.write(node, states, self._numbers(node, states, computed))

    def enforce(self, node: Node, rules: list[Rule]) -> None:
        for rule in rules:
            columns = {n: self.given.over(n, self.rows.variable(n)) for n in rule.columns}
            self.log_weights -= BROKEN * rule.broken(columns)
        # Resample once 5% of the rows have an effective sample size under a sixth of their own.
        shares, pools = self._shares(), self.pools
        effective = 1 / np.add.reduceat(shares**2, PARTICLES * first_rows(pools)) / pools
        if np.average(effective < PARTICLES / 6, weights=pools) > 0.05:
            self._resample(shares, PARTICLES)
            self.log_weights[:] = 0

    def _factors(self, mask: Mask, node: Node) -> np.ndarray:
        return np.where(mask.open_states(node, self.every), np.float32(1), CLOSED)

    def _proposal(self, node: Node) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities under the constraints, and the numbers that these compute."""
        encoder, probabilities = node.encoder, self.probabilities(node, self.every)
        probabilities = probabilities / probabilities.sum(axis=0) + TINY**0.5
        computed = self.constraints.compute(self.rows, node)
        if encoder.bins:
            computed = encoder.nearest_allowed(computed)
            # A total may miss a given one by d bins, with the factor 1e-6 / d^4. Settling mends it.
            held = np.flatnonzero(~np.isnan(computed))
            misses = np.arange(encoder.size)[:, None] - encoder.state_of(computed[held])
            probabilities[:, held] = np.where(misses, 1e-6 / np.maximum(1, misses**2.0) ** 2, 1)
        probabilities *= self._factors(self.rows.mask, node)
        probabilities *= self.grouping.row_factors(node)[:, None]
        return probabilities, computed

    def _numbers(self, node: Node, states: np.ndarray, computed: np.ndarray) -> np.ndarray:
        """Given numbers come first, then computed ones that lie in the state, then drawn ones."""
        encoder, given = node.encoder, self.given
        if encoder.bins:
            computed = np.where(encoder.state_of(computed) == states, computed, np.nan)
        numbers = self.numbers_in(node, states, computed)
        if encoder.bins:
            # A total of given terms is not top-coded: they are the user's own.
            if terms := node.parents & given.fixed.keys():
                exact = np.round(self.constraints.compute(self.rows, node), encoder.decimals)
                own = np.any([given.fixed[term] for term in terms], axis=0)
                numbers = np.where(own & (numbers == computed), exact, numbers)
            answers = given.variables.get(node.name)
            if answers is not None and answers.numbers is not None:
                numbers = np.where(given.fixed[node.name], answers.numbers, numbers)
            self.constraints.settle(self.rows, node, numbers, given.fixed)
        return numbers

    def _shares(self) -> np.ndarray:
        """Each particle's share of the weight of its pool."""
        starts, own = PARTICLES * first_rows(self.pools), owners(PARTICLES * self.pools)
        weights = np.exp(self.log_weights - np.maximum.reduceat(self.log_weights, starts)[own])
        return weights / np.bincount(own, weights)[own]

    def _resample(self, shares: np.ndarray, count: int) -> None:
        """Systematic resampling within each pool, to `count` particles for each of its rows."""
        pools = self.pools
        own, starts = owners(count * pools), PARTICLES * first_rows(pools)
        steps = positions(count * pools) - self.rng.random(len(pools))[own]
        chosen = np.searchsorted(np.cumsum(shares), own + steps / (count * pools[own]))
        chosen = np.clip(chosen, starts[own], (starts + PARTICLES * pools - 1)[own])
        self.rows.select(chosen)
        self.conditionals.select(chosen)
