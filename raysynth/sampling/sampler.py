"""As many rows as were asked for, drawn in parts that fit in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from raysynth.calibration.margins import Margins
from raysynth.calibration.raking import rank
from raysynth.calibration.tilts import Tilts
from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.errors import InputError, UnusableModelError
from raysynth.generators.base import Arrays, Generator
from raysynth.groups.plan import RATIO, SIZE, Stage
from raysynth.sampling.batch import COPIED, Batch, Tally, Variables
from raysynth.sampling.copies import Copies
from raysynth.sampling.draw import Drawing
from raysynth.sampling.households import complete_households
from raysynth.sampling.rows import Rows

SMALLEST_PART = 2_048  # calibration needs a crowd, however few rows are wanted
LARGEST_PART = 16_384
CELLS_PER_PART = 40_000_000  # rows times states
SPARE = 0.12  # rows drawn beyond those wanted, for calibration to choose among
SPARE_HOUSEHOLDS = 0.25  # their totals cannot be raked, so more is left to the choice
LEAST_YIELD = 0.02
LEAST_IN_REGION = 1e-4  # of the households


@dataclass(frozen=True)
class Sampler:
    generator: Generator
    arrays: Arrays
    logic: ConstraintSet
    tilts: Tilts
    shares: np.ndarray  # as `Margins` holds them
    names: list[str]  # the survey's own variables, without the hidden ones

    @property
    def part_size(self) -> int:
        """In households."""
        return int(np.clip(CELLS_PER_PART // self.logic.starts[-1], SMALLEST_PART, LARGEST_PART))

    def margins(self) -> Margins:
        return Margins(self.shares, self.logic.starts, self.generator.settings.calibrate)

    def rows(self, count: int, rng: np.random.Generator) -> Rows:
        return Rows(self.logic, self.generator.sampler(self.arrays, count, rng), count, self.tilts)

    def draw(
        self, count: int, seed: list[int], design: np.ndarray | None, copies: Copies | None
    ) -> tuple[Batch, Tally]:
        """`count` rows in whole households. `design` holds the weight classes' sample shares."""
        parts: list[Batch] = []
        tally, margins, left = Tally(), self.margins(), count
        spare = 1 + (SPARE_HOUSEHOLDS if self.logic.plan else SPARE) * margins.calibrate
        sizes = self._sizes()
        mean_size = 1 / (self._size_shares(margins) @ (1 / sizes))
        while left >= sizes[0] or not parts:
            needed = left / mean_size * (tally.tried + 1) / (tally.usable + 1) * spare
            size = max(SMALLEST_PART, int(needed / np.ceil(needed / self.part_size)) + 1)
            rng = np.random.default_rng([*seed, len(parts)])
            batch = self.part(size, rng, margins, tally, copies, design)
            # A smaller surplus will do to finish.
            wanted = left if left <= 0.97 * len(batch) else int(len(batch) / spare)
            order = self._ranked(batch, margins, wanted, rng)
            parts.append(batch.take(_filling(order, batch.sizes, max(wanted, sizes[0]))))
            left -= len(parts[-1])
        return Batch.joined(parts), tally

    def part(
        self,
        count: int,
        rng: np.random.Generator,
        margins: Margins,
        tally: Tally,
        copies: Copies | None,
        design: np.ndarray | None = None,
        region: Mapping[int, int] | None = None,
    ) -> Batch:
        """What is usable of `count` households. `region` fixes the states of some variables."""

        def start(rows: int) -> Drawing:
            return Drawing(self.rows(rows, rng), margins, rng, tally)

        plan, drawing = self.logic.plan, start(count)
        own = plan.span(Stage.HOUSEHOLD) if plan else range(len(self.logic.encoders))
        position, done = int(plan is not None), 0
        if region:
            done = max(region) + 1
            found = self._in_region(count, region, position, margins, rng)
            drawing.copy(found.states, found.numbers, np.arange(count), range(done))
        elif self.generator.sequential:
            done = 1
            drawing.draw_class(position, design)
        drawing.draw(own[done:], position)
        if plan:
            batch = complete_households(drawing, plan, start)
        else:
            drawing.check()
            batch = drawing.batch()
        if copies is not None and len(batch):
            fresh = copies.keep(self.variables(batch), batch.sizes, rng)
            tally.losses[COPIED] += len(batch.sizes) - len(fresh)
            batch = batch.take(fresh)
        tally.tried, tally.usable = tally.tried + count, tally.usable + len(batch.sizes)
        if tally.tried >= SMALLEST_PART and tally.usable < LEAST_YIELD * tally.tried:
            raise UnusableModelError(tally.verdict())
        return batch

    def variables(self, batch: Batch) -> Variables:
        variables = batch.variables(self.logic)
        for name in self.logic.plan.household_weights if self.logic.plan else ():
            ratios = batch.numbers[name] / batch.numbers.get(RATIO, 1)
            variables[name] = replace(variables[name], numbers=ratios)
        return {name: variables[name] for name in self.names}

    def _in_region(
        self,
        count: int,
        region: Mapping[int, int],
        position: int,
        margins: Margins,
        rng: np.random.Generator,
    ) -> Batch:
        """The variables up to the region's own, by rejection."""
        found: list[Batch] = []
        while (held := sum(map(len, found))) < count:
            if held < LEAST_IN_REGION * self.part_size * (len(found) - 10):
                answers = [(self.logic.encoders[one], state) for one, state in region.items()]
                named = " and ".join(f"{one.name} = {one.labels[state]}" for one, state in answers)
                raise InputError(f"zones: the model cannot produce {named}")
            drawing = Drawing(self.rows(self.part_size, rng), margins, rng, Tally())
            for variable in range(max(region) + 1):
                if variable in region:
                    drawing.insist(variable, region[variable], position)
                elif variable == 0 and self.generator.sequential:
                    drawing.draw_class(position, None)
                else:
                    drawing.draw([variable], position)
            found.append(drawing.batch())
        return Batch.joined(found)

    def _sizes(self) -> np.ndarray:
        if self.logic.plan is None:
            return np.ones(1, dtype=int)
        return self.logic.encoders[self.logic.index[SIZE]].ranges[0].astype(int)

    def _size_shares(self, margins: Margins) -> np.ndarray:
        """Of persons."""
        return margins.of(0, self.logic.index[SIZE]) if self.logic.plan else np.ones(1)

    def _ranked(
        self, batch: Batch, margins: Margins, wanted: int, rng: np.random.Generator
    ) -> np.ndarray:
        if not margins.calibrate or not 0 < wanted < len(batch):
            return np.arange(len(batch.sizes))
        shares = [margins.of(0, self.logic.index[name]) for name in batch.states]
        return rank(
            [*batch.states.values()], shares, batch.person_weights, batch.sizes, wanted, rng
        )


def _filling(order: np.ndarray, sizes: np.ndarray, rows: int) -> np.ndarray:
    """The first households in this order that hold this many rows, or as nearly as they can."""
    count = int(np.searchsorted(np.cumsum(sizes[order]), rows, "right"))
    chosen, rest = order[:count], order[count:]
    while len(rest := rest[sizes[rest] <= rows - sizes[chosen].sum()]):
        chosen, rest = np.append(chosen, rest[0]), rest[1:]
    return np.sort(chosen)
