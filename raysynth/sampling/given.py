"""Rows drawn around answers that the user fixed, in any columns.

A fixed answer may come late in the drawing order, and must still bear on the earlier ones. Each
row is therefore drawn many times over; copies are kept by how likely they make the fixed answers
(sequential Monte Carlo). Rows with the same fixed answers pool their copies. Learned rules steer
the copies, but give way to what the user fixed.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from raysynth.calibration.raking import draw
from raysynth.constraints.formulas import terms_of
from raysynth.encoding.encoder import UNKNOWN
from raysynth.errors import InputError
from raysynth.groups.plan import SIZE
from raysynth.sampling.batch import Batch
from raysynth.sampling.draw import TINY
from raysynth.sampling.rows import Rows
from raysynth.sampling.sampler import Sampler
from raysynth.sampling.surroundings import Surroundings
from raysynth.survey.members import first_rows, owners, positions
from raysynth.survey.variable import MISSING, NUMBER, Variable

COPIES = 48
DONORS = 10_000  # synthetic persons whose households surround the given ones
BARRED = np.float32(1e-7)  # the factor on the odds of a barred state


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


def complete(sampler: Sampler, given: Given, seed: int) -> dict[str, Variable]:
    """Every variable of the survey, for each given row."""
    logic, parts, surroundings = sampler.logic, [], None
    if logic.plan:
        donors, _ = sampler.draw(DONORS, [seed, 6], None, None)
        surroundings = Surroundings(donors, logic, logic.plan)
    size = max(1, sampler.part_size // COPIES)
    order = np.argsort(given.kinds(), kind="stable")
    for start in range(0, len(given), size):
        rng = np.random.default_rng([seed, 3, start])
        part = given.take(order[start : start + size])
        rows = sampler.rows(len(part) * COPIES, rng)
        _draw_given(rows, part, surroundings, rng)
        parts.append(Batch(rows.states, rows.numbers, np.ones(len(part), int), np.ones(len(part))))
    drawn = sampler.variables(Batch.joined(parts).take(np.argsort(order)))
    variables = {name: given.over(name, one) for name, one in drawn.items()}
    for rule in logic.rules:
        if (broken := rule.broken(variables)).any():
            raise InputError(f"rule {rule.text!r} cannot be met in given row {broken.argmax() + 1}")
    return variables


def _draw_given(
    rows: Rows, given: Given, surroundings: Surroundings | None, rng: np.random.Generator
) -> None:
    """`rows` starts with COPIES rows for each given one, and ends with one."""
    logic = rows.logic
    pools = np.diff(np.flatnonzero(np.diff(given.kinds(), prepend=-1, append=-1)))  # in rows
    given = given.take(np.repeat(np.arange(len(given)), COPIES))
    wanted = {}
    ahead, firmly_ahead = logic.no_bars(len(rows)), logic.no_bars(len(rows))
    for name, answers in given.variables.items():
        variable = logic.index[name]
        wanted[name] = np.where(
            given.fixed[name], logic.encoders[variable].encode(answers), UNKNOWN
        )
        logic.add_bars(ahead, variable, wanted[name], back=True)
        logic.add_bars(firmly_ahead, variable, wanted[name], back=True, firm=True)

    log_weights = np.zeros(len(rows))
    for variable, encoder in enumerate(logic.encoders):
        everyone = np.arange(len(rows))
        if surroundings and (hidden := surroundings.hidden(rows, encoder.name, rng)) is not None:
            rows.fix(variable, hidden)
            for bars in (ahead, rows.bars):
                fits = logic.open_states(bars, variable, everyone)[
                    rows.states[encoder.name], everyone
                ]
                log_weights += np.log(BARRED) * ~fits
            continue
        odds, results = _odds(rows, variable)
        if surroundings and encoder.name == SIZE:
            odds *= surroundings.size_factors()[:, None]
        steer = np.where(logic.open_states(ahead, variable, everyone), np.float32(1), BARRED)
        steer[~logic.open_states(firmly_ahead, variable, everyone)] *= BARRED
        if encoder.name in wanted:
            known = np.flatnonzero(wanted[encoder.name] != UNKNOWN)
            steer[:, known] = np.arange(encoder.size)[:, None] == wanted[encoder.name][known]
        before = odds.sum(axis=0)
        odds *= steer
        log_weights += np.log(odds.sum(axis=0, dtype=np.float64) / before + 1e-300)
        _write(rows, variable, draw(odds, rng), results, given, rng)
        rules = logic.rules_ending_at(variable)
        for rule in rules:
            columns = {name: given.over(name, rows.variable(name)) for name in rule.columns}
            log_weights -= 1_000 * rule.broken(columns)
        rows.commit(variable)

        shares = _shares(log_weights, pools)
        crowds = 1 / np.add.reduceat(shares**2, COPIES * first_rows(pools)) / pools
        if np.average(crowds < COPIES / 6, weights=pools) > 0.05:
            # Copies change places within a pool only, so `given`, `wanted` and `ahead` stay right.
            rows.select(_resample(shares, pools, COPIES, rng))
            log_weights[:] = 0
    rows.select(_resample(_shares(log_weights, pools), pools, 1, rng))


def _odds(rows: Rows, variable: int) -> tuple[np.ndarray, np.ndarray]:
    """The generator's odds under the rules, and the result of each row's formula."""
    encoder, everyone = rows.logic.encoders[variable], np.arange(len(rows))
    odds = rows.odds(variable, everyone)
    odds = odds / odds.sum(axis=0) + TINY**0.5
    results = rows.computed(variable)
    if encoder.bins:
        results = encoder.nearest_allowed(results)
    if len(held := np.flatnonzero(~np.isnan(results) & bool(encoder.bins))):
        # A near miss of a fixed total is kept as the lesser evil, and made good afterwards.
        misses = np.arange(encoder.size)[:, None] - encoder.state_of(results[held])
        odds[:, held] = np.where(misses == 0, 1, 1e-6 / np.maximum(1, misses**2.0) ** 2)
    odds *= np.where(rows.logic.open_states(rows.bars, variable, everyone), np.float32(1), BARRED)
    return odds, results


def _write(
    rows: Rows,
    variable: int,
    states: np.ndarray,
    results: np.ndarray,
    given: Given,
    rng: np.random.Generator,
) -> None:
    encoder = rows.logic.encoders[variable]
    numbers = encoder.draw(states, rng)
    if encoder.bins:
        numbers = np.where(encoder.state_of(results) == states, results, numbers)
        numbers = np.where(np.isnan(results), encoder.draw(states, rng), numbers)
        # A total of given terms is not capped: they are the user's own.
        if terms := terms_of(*rows.logic.formulas.get(encoder.name, ())) & given.fixed.keys():
            exact = np.round(rows.computed(variable), encoder.decimals)
            own = np.any([given.fixed[term] for term in terms], axis=0)
            numbers = np.where(own & (numbers == results), exact, numbers)
        answers = given.variables.get(encoder.name)
        if answers is not None and answers.numbers is not None:
            numbers = np.where(given.fixed[encoder.name], answers.numbers, numbers)
        rows.settle(variable, numbers, given.fixed)
    rows.write(variable, states, numbers)


def _shares(log_weights: np.ndarray, pools: np.ndarray) -> np.ndarray:
    """Of each copy in its pool."""
    starts, own = COPIES * first_rows(pools), owners(COPIES * pools)
    weights = np.exp(log_weights - np.maximum.reduceat(log_weights, starts)[own])
    return weights / np.bincount(own, weights)[own]


def _resample(
    shares: np.ndarray, pools: np.ndarray, copies: int, rng: np.random.Generator
) -> np.ndarray:
    """Systematic resampling within each pool, to this many copies for each of its rows."""
    own, starts = owners(copies * pools), COPIES * first_rows(pools)
    steps = positions(copies * pools) - rng.random(len(pools))[own]
    chosen = np.searchsorted(np.cumsum(shares), own + steps / (copies * pools[own]))
    return np.clip(chosen, starts[own], (starts + COPIES * pools - 1)[own])
