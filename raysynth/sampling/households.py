"""Whole households: first the head, then one further member in each round, and then the totals."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from raysynth.calibration.raking import Margins
from raysynth.constraints.base import PartialRows
from raysynth.encoding.graph import Level, Node
from raysynth.groups.aggregates import Aggregate
from raysynth.groups.plan import POSITION, RATIO, SIZE, HouseholdPlan, context, context_within
from raysynth.groups.structure import count_holders
from raysynth.model.model import Model
from raysynth.sampling.batch import Batch, Variables
from raysynth.sampling.draw import CalibratedDraw
from raysynth.sampling.grouping import Grouping
from raysynth.survey.members import first_rows, member_rows, owners, positions
from raysynth.survey.variable import NUMBER, Variable

SECOND_CHANCES = 2  # for each household, to draw a member again who broke a rule
DONORS = 10_000  # synthetic persons, whose households are lent to rows with given answers
DONOR = "(donor)"  # kept among the rows' numbers, so that resampling moves it with them


class Households(Grouping):
    unit = "households"
    spare = 1.0  # their totals cannot be raked, so more is left to selection
    position = 1

    def __init__(self, model: Model, plan: HouseholdPlan) -> None:
        super().__init__(model)
        self.plan = plan

    def sizes(self, margins: Margins) -> tuple[np.ndarray, np.ndarray]:
        return self.graph[SIZE].encoder.ranges[0].astype(int), margins.of(0, self.graph[SIZE])

    def complete(self, firsts: CalibratedDraw) -> Batch:
        rows, graph = firsts.rows, self.graph
        sizes = rows.numbers[SIZE].astype(int)
        members = self._draw_members(firsts, sizes)

        known = members.variables(graph)
        totals = {one: one.values(known, sizes) for one in self.plan.aggregates}
        for one, values in totals.items():
            firsts.fix(graph[one.name], self._capped(one, values))
        firsts.run(graph.at(Level.CLOSING))
        firsts.check_settled()
        for one, values in totals.items():
            self._uncap(rows, one, values)

        for name, column in members.numbers.items():  # settling may have moved a head's number
            column[first_rows(sizes)] = rows.numbers[name]
        own, shared = owners(sizes), [n.name for n in graph.at(Level.HOUSEHOLD, Level.CLOSING)]
        states = {name: rows.states[name][own] for name in shared}
        numbers = {name: rows.numbers[name][own] for name in shared if name in rows.numbers}
        batch = Batch(states | members.states, numbers | members.numbers, sizes, firsts.weights)
        for cause, broken in self._faults(batch.variables(graph), sizes):
            firsts.lose(cause, broken)
        return batch.take(np.flatnonzero(firsts.alive))

    def answers(self, batch: Batch) -> Variables:
        """A further weight of the household is modelled as a ratio to the household's weight."""
        variables = super().answers(batch)
        for name in self.plan.household_weights:
            ratios = batch.numbers[name] / batch.numbers.get(RATIO, 1)
            variables[name] = replace(variables[name], numbers=ratios)
        return variables

    def for_single_rows(self, draw: Callable[[int], Batch]) -> Grouping:
        return _BorrowedHouseholds(self.model, self.plan, draw(DONORS))

    def _draw_members(self, heads: CalibratedDraw, sizes: np.ndarray) -> Batch:
        """The members' own variables. `heads` goes on to draw each household's first member."""
        graph, nodes, total = self.graph, self.graph.at(Level.MEMBER), sizes.sum()
        states = {node.name: np.zeros(total, dtype=np.int32) for node in nodes}
        numbers = {node.name: np.zeros(total) for node in nodes if node.encoder.numeric}
        members = Batch(states, numbers, sizes, heads.weights)
        drawn, chances = np.zeros(len(sizes), dtype=int), np.full(len(sizes), SECOND_CHANCES)
        draw = heads
        self._draw_next(draw, members, np.arange(len(sizes)), drawn)
        while len(waiting := np.flatnonzero(heads.alive & (drawn < sizes))):
            position = draw.position + 1
            draw = CalibratedDraw(
                self.model, len(waiting), heads.rng, heads.margins, position, heads.tally
            )
            # A member who is drawn again is a round late, and does not count in these margins.
            draw.weights = heads.weights[waiting] * (drawn[waiting] + 1 == position)
            draw.copy(heads.rows, waiting, graph.at(Level.HOUSEHOLD))
            self._draw_next(draw, members, waiting, drawn)
            if graph.at(Level.CLOSING):  # every member's answers restrict those variables
                heads.rows.mask.words[:, waiting[draw.alive]] |= draw.rows.mask.words[:, draw.alive]
            chances[waiting[~draw.alive]] -= 1
            heads.alive &= chances >= 0
        return members

    def _draw_next(
        self, draw: CalibratedDraw, members: Batch, households: np.ndarray, drawn: np.ndarray
    ) -> None:
        """Add a member to each of these households, and count those who are kept in `drawn`."""
        before, firsts = drawn[households], first_rows(members.sizes)[households]
        known = members.variables(self.graph)
        heads, previous = (
            {name: known[name].take(rows) for name in self.plan.carried}
            for rows in (firsts, firsts + before - 1)
        )
        for name, one in context(heads, previous, before + 1, members.sizes[households]).items():
            draw.fix(self.graph[name], one)
        draw.run(self.graph.at(Level.MEMBER))
        draw.check_settled()
        if self.plan.age:
            draw.lose("an age too near the head's", self.plan.too_near(draw.rows.numbers))
        for name, column in members.states.items():
            column[firsts + before] = draw.rows.states[name]
        for name, column in members.numbers.items():
            column[firsts + before] = draw.rows.numbers[name]
        drawn[households] += draw.alive

    def _capped(self, aggregate: Aggregate, values: np.ndarray) -> Variable:
        """The generator never saw a total beyond its column's top code, so it is shown that."""
        encoder = self.graph[aggregate.result].encoder
        allowed = encoder.nearest_allowed(values) if encoder.bins else values
        return Variable.of_numbers(np.where(np.isnan(allowed), values, allowed))

    def _uncap(self, rows: PartialRows, aggregate: Aggregate, values: np.ndarray) -> None:
        """Write the exact total. A sum of synthetic values tells of no real household."""
        node = self.graph[aggregate.result]
        if node.gate:
            following = np.isin(rows.states[node.gate.name], list(node.formulas))
            following |= aggregate.always & ~np.isnan(values)
            following &= rows.variable(node.name).codes == NUMBER
            exact = np.round(np.nan_to_num(values[following]), node.encoder.decimals)
            rows.numbers[node.name][following] = exact

    def _faults(self, variables: Variables, sizes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """The checks of a finished household, each with flags of the households that fail it."""
        for rule in self.model.constraints.rules:
            yield f"the rule {rule.text!r}", np.bincount(owners(sizes), rule.broken(variables)) > 0
        if self.plan.head:
            name, label = self.plan.head
            yield "having no head, or two", count_holders(variables[name], label, sizes) != 1
        for one in self.plan.aggregates:
            if one.always:
                result = variables[one.result].take(first_rows(sizes))
                yield f"the total {one.result!r}", ~one.holds(one.values(variables, sizes), result)


class _BorrowedHouseholds(Households):
    """Each row takes the place of a donor: a member of a synthetic household of its size."""

    def __init__(self, model: Model, plan: HouseholdPlan, donors: Batch) -> None:
        super().__init__(model, plan)
        self.donors, self.variables = donors, donors.variables(self.graph)
        self.context = context_within({n: self.variables[n] for n in plan.carried}, donors.sizes)
        self.by_size = np.argsort(donors.numbers[SIZE], kind="stable")

    def row_factors(self, node: Node) -> np.ndarray:
        """A household of n holds n rows. A size that no donor has cannot be drawn."""
        if node.name != SIZE:
            return super().row_factors(node)
        sizes = node.encoder.ranges[0]
        return (sizes * np.isin(sizes, self.donors.sizes)).astype(np.float32)

    def derive(self, rows: PartialRows, node: Node, rng: np.random.Generator) -> Variable:
        if node.name == POSITION:  # the first derived variable, at which donors are chosen
            ordered, wanted = self.donors.numbers[SIZE][self.by_size], rows.numbers[SIZE]
            low, high = (np.searchsorted(ordered, wanted, side) for side in ("left", "right"))
            rows.numbers[DONOR] = self.by_size[rng.integers(low, high)]
        donors, sizes = rows.numbers[DONOR], self.donors.sizes
        if node.level == Level.CONTEXT:
            return self.context[node.name].take(donors)
        total = next(one for one in self.plan.aggregates if one.name == node.name)
        homes, sources = owners(sizes)[donors], {}
        if total.source:
            places = first_rows(sizes[homes]) + positions(sizes)[donors] - 1
            own = rows.variable(total.source)
            sources[total.source] = members = self.variables[total.source].take(
                member_rows(sizes, homes)
            )
            members.codes[places] = own.codes
            if members.numbers is not None:
                members.numbers[places] = own.numbers
        return self._capped(total, total.values(sources, sizes[homes]))
