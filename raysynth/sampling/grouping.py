"""The protocol for groups of rows. Its base class draws persons alone, as groups of one."""

from collections.abc import Callable

import numpy as np

from raysynth.calibration.raking import Margins
from raysynth.constraints.base import PartialRows
from raysynth.encoding.graph import Node
from raysynth.model.model import Model
from raysynth.sampling.batch import Batch
from raysynth.sampling.draw import CalibratedDraw
from raysynth.survey.variable import Variable


class Grouping:
    unit = "rows"  # what messages call the groups
    spare = 0.4  # the share of groups drawn beyond those wanted, for selection to choose among
    position = 0  # of the margins to which a group's first row is raked

    def __init__(self, model: Model) -> None:
        self.model, self.graph = model, model.graph

    def sizes(self, margins: Margins) -> tuple[np.ndarray, np.ndarray]:
        """The sizes that a group can have, and the share of the persons in groups of each."""
        return np.ones(1, dtype=int), np.ones(1)

    def complete(self, firsts: CalibratedDraw) -> Batch:
        """The finished groups, from rows that hold each group's own variables."""
        firsts.check_settled()
        return firsts.batch()

    def answers(self, batch: Batch) -> dict[str, Variable]:
        """The survey's own variables, as they are written."""
        variables = batch.variables(self.graph)
        return {name: variables[name] for name in self.model.variables}

    # Rows with given answers are drawn one by one. These hooks supply the rest of their groups.

    def for_single_rows(self, draw: Callable[[int], Batch]) -> "Grouping":
        """`draw` gives so many rows in whole groups."""
        return self

    def row_factors(self, node: Node) -> np.ndarray:
        """For each state, the factor that turns a group's probability of it into a row's."""
        return np.ones(1, dtype=np.float32)

    def derive(self, rows: PartialRows, node: Node, rng: np.random.Generator) -> Variable:
        """The answers to a variable that is computed from a row's group."""
        raise KeyError(node.name)
