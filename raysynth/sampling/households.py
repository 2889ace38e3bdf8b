"""Whole households: each with its head, then one further member a round, then their totals."""

from collections.abc import Callable

import numpy as np

from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.constraints.formulas import FREE, gate_name
from raysynth.groups.aggregates import Aggregate
from raysynth.groups.plan import SIZE, Plan, Stage, context
from raysynth.groups.structure import count_holders
from raysynth.sampling.batch import Batch, Variables
from raysynth.sampling.draw import Drawing
from raysynth.survey.members import first_rows, owners
from raysynth.survey.variable import NUMBER, Variable

SECOND_CHANCES = 2  # for each household, to draw a member again who broke a rule


def complete_households(heads: Drawing, plan: Plan, more: Callable[[int], Drawing]) -> Batch:
    """`heads` holds the households' own variables, and `more` starts that many further rows."""
    rows, logic = heads.rows, heads.rows.logic
    sizes = rows.numbers[SIZE].astype(int)
    members = _Members(logic, plan, sizes)
    members.draw(heads, np.arange(len(sizes)), 1)
    closes = bool(plan.span(Stage.CLOSING))
    chances, position = np.full(len(sizes), SECOND_CHANCES), 1
    while len(waiting := np.flatnonzero(heads.alive & (members.count < sizes))):
        drawing, position = more(len(waiting)), position + 1
        # One who is drawn again is a round late, and has no say in this position's margins.
        drawing.weights = heads.weights[waiting] * (members.count[waiting] + 1 == position)
        drawing.copy(rows.states, rows.numbers, waiting, plan.span(Stage.HOUSEHOLD))
        members.draw(drawing, waiting, position)
        if closes:
            rows.bars[:, waiting[drawing.alive]] |= drawing.rows.bars[:, drawing.alive]
        chances[waiting[~drawing.alive]] -= 1
        heads.alive &= chances >= 0

    totals = {one.name: one.values(members.variables(), sizes) for one in plan.aggregates}
    for variable, one in zip(plan.span(Stage.TOTALS), plan.aggregates, strict=True):
        rows.fix(variable, Variable.of_numbers(within_range(logic, one, totals[one.name])))
    heads.draw(plan.span(Stage.CLOSING), 1)
    heads.check()
    for one in plan.aggregates:
        _uncap(heads, one, totals[one.name])

    own, firsts = owners(sizes), first_rows(sizes)
    for name in members.numbers:  # a closing formula may have moved one of the head's terms
        members.numbers[name][firsts] = rows.numbers[name]
    shared = plan.names(Stage.HOUSEHOLD, Stage.CLOSING)
    batch = Batch(
        {name: rows.states[name][own] for name in shared} | members.states,
        {name: rows.numbers[name][own] for name in shared if name in rows.numbers}
        | members.numbers,
        sizes,
        heads.weights,
    )
    for cause, broken in _broken(batch.variables(logic), sizes, logic, plan):
        heads.tally.lose(cause, broken, heads.alive)
    return batch.take(np.flatnonzero(heads.alive))


class _Members:
    """The members' own variables, with a place for each member from the start."""

    def __init__(self, logic: ConstraintSet, plan: Plan, sizes: np.ndarray) -> None:
        self.logic, self.plan, self.sizes, self.firsts = logic, plan, sizes, first_rows(sizes)
        self.count = np.zeros(len(sizes), dtype=int)
        encoders = [logic.encoders[variable] for variable in plan.span(Stage.MEMBER)]
        self.states = {one.name: np.zeros(sizes.sum(), dtype=np.int32) for one in encoders}
        self.numbers = {one.name: np.zeros(sizes.sum()) for one in encoders if one.numeric}

    def variables(self) -> Variables:
        return Batch(self.states, self.numbers, self.sizes, np.empty(0)).variables(self.logic)

    def draw(self, drawing: Drawing, households: np.ndarray, position: int) -> None:
        """The next member of each of these households."""
        before, firsts = self.count[households], self.firsts[households]
        known = self.variables()
        heads, previous = (
            {name: known[name].take(rows) for name in self.plan.carried}
            for rows in (firsts, firsts + before - 1)
        )
        hidden = context(heads, previous, before + 1, self.sizes[households])
        for variable, answers in zip(self.plan.span(Stage.CONTEXT), hidden.values(), strict=True):
            drawing.rows.fix(variable, answers)
        drawing.draw(self.plan.span(Stage.MEMBER), position)
        drawing.check()
        for ours, drawn in (
            (self.states, drawing.rows.states),
            (self.numbers, drawing.rows.numbers),
        ):
            for name, column in ours.items():
                column[firsts + before] = drawn[name]
        self.count[households] += drawing.alive


def within_range(logic: ConstraintSet, aggregate: Aggregate, values: np.ndarray) -> np.ndarray:
    """A total beyond its column's cap is drawn on as if it lay at the cap."""
    encoder = logic.encoders[logic.index[aggregate.result]]
    allowed = encoder.nearest_allowed(values) if encoder.bins else values
    return np.where(np.isnan(allowed), values, allowed)


def _uncap(heads: Drawing, aggregate: Aggregate, values: np.ndarray) -> None:
    """A sum of synthetic values tells of no real household, so it needs no cap."""
    rows, name = heads.rows, aggregate.result
    if name in rows.logic.formulas:
        following = rows.variable(gate_name(name)).codes_in((FREE,), 1) != 0
        following |= aggregate.always & ~np.isnan(values)
        following &= rows.variable(name).codes == NUMBER
        decimals = rows.logic.encoders[rows.logic.index[name]].decimals
        rows.numbers[name][following] = np.round(np.nan_to_num(values[following]), decimals)


def _broken(
    variables: Variables, sizes: np.ndarray, logic: ConstraintSet, plan: Plan
) -> list[tuple[str, np.ndarray]]:
    """What only the finished household shows, with flags of those that fail it."""
    found = [
        (f"the rule {rule.text!r}", np.bincount(owners(sizes), rule.broken(variables)) > 0)
        for rule in logic.rules
    ]
    if plan.head:
        name, label = plan.head
        found.append(("having no head, or two", count_holders(variables[name], label, sizes) != 1))
    for one in plan.aggregates:
        if one.always:
            result = variables[one.result].take(first_rows(sizes))
            held = one.holds(one.values(variables, sizes), result)
            found.append((f"the total {one.result!r}", ~held))
    return found
