"""Households for persons who are drawn one by one, around given answers.

A model of households draws no person without the members before them. So each row borrows the
other members from a synthetic household of its size.
"""

import numpy as np

from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.groups.plan import POSITION, SIZE, Plan, Stage, context_within
from raysynth.sampling.batch import Batch
from raysynth.sampling.households import within_range
from raysynth.sampling.rows import Rows
from raysynth.survey.members import first_rows, member_rows, owners, positions
from raysynth.survey.variable import Variable

DONOR = "(donor)"  # kept among the rows' numbers, so that it moves with them


class Surroundings:
    def __init__(self, batch: Batch, logic: ConstraintSet, plan: Plan) -> None:
        self.batch, self.logic, self.plan = batch, logic, plan
        self.variables = batch.variables(logic)
        self.context = context_within({n: self.variables[n] for n in plan.carried}, batch.sizes)
        self.by_size = np.argsort(batch.numbers[SIZE], kind="stable")

    def size_factors(self) -> np.ndarray:
        """From households' odds of each size to persons', among the sizes on offer."""
        sizes = self.logic.encoders[self.logic.index[SIZE]].ranges[0]
        return (sizes * np.isin(sizes, self.batch.sizes)).astype(np.float32)

    def hidden(self, rows: Rows, name: str, rng: np.random.Generator) -> Variable | None:
        """The rows' next variable, if it is one that is worked out and not drawn."""
        if name == POSITION:
            ordered, sizes = self.batch.numbers[SIZE][self.by_size], rows.numbers[SIZE]
            low, high = (np.searchsorted(ordered, sizes, side) for side in ("left", "right"))
            rows.numbers[DONOR] = self.by_size[rng.integers(low, high)]
        if self.plan.stages[name] == Stage.CONTEXT:
            return self.context[name].take(rows.numbers[DONOR])
        for one in self.plan.aggregates:
            if one.name == name:
                donors, all_sizes = rows.numbers[DONOR], self.batch.sizes
                homes = owners(all_sizes)[donors]
                sources = {}
                if one.source:
                    places = first_rows(all_sizes[homes]) + positions(all_sizes)[donors] - 1
                    others = self.variables[one.source].take(member_rows(all_sizes, homes))
                    sources[one.source] = _replacing(others, places, rows.variable(one.source))
                values = one.values(sources, all_sizes[homes])
                return Variable.of_numbers(within_range(self.logic, one, values))
        return None


def _replacing(variable: Variable, places: np.ndarray, own: Variable) -> Variable:
    variable.codes[places] = own.codes
    if variable.numbers is not None:
        variable.numbers[places] = own.numbers
    return variable
