"""The sampler: a model's rows, with or without given answers. It keeps nothing between calls."""

from collections.abc import Mapping

import numpy as np

from raysynth.calibration.estimands import preserve
from raysynth.calibration.raking import LEAST_ROWS, Margins
from raysynth.calibration.selection import Candidates, fill, select
from raysynth.encoding.graph import Level
from raysynth.errors import InputError, UnusableModelError
from raysynth.model.model import Model
from raysynth.sampling.batch import COPIED, Batch, Tally, Variables
from raysynth.sampling.copies import RealRows
from raysynth.sampling.draw import CalibratedDraw
from raysynth.sampling.given import PARTICLES, Given, ParticleDraw
from raysynth.sampling.grouping import Grouping
from raysynth.sampling.households import Households

SMALLEST_PART = 2_048  # households; raking fewer would force the margins on them
LARGEST_PART = 16_384
CELLS_PER_PART = 40_000_000  # rows times states, which bounds the memory
MOST_CANDIDATES = 2  # times the rows wanted; from more, a small sample would keep only usual ones
LEAST_YIELD = 0.02  # of the draws must meet the constraints
LEAST_IN_REGION = 1e-4  # of the households must lie in a region that is asked for
TRIAL_HOUSEHOLDS = 64


class Sampler:
    def __init__(self, model: Model, real: RealRows | None = None) -> None:
        """Rows that copy one of the `real` ones are drawn again."""
        self.model, self.graph, self.real = model, model.graph, real
        self.grouping = Households(model, model.plan) if model.plan else Grouping(model)
        fitting = CELLS_PER_PART // self.graph.starts[-1]
        self.part_size = int(np.clip(fitting, SMALLEST_PART, LARGEST_PART))

    def margins(self) -> Margins:
        return Margins(self.model.margins, self.model.settings.calibrate)

    def draw(
        self, count: int, seed: list[int], design: np.ndarray | None = None
    ) -> tuple[Batch, Tally]:
        """`count` rows in whole households. `design` holds the weight classes' sample shares."""
        model, tally, estimands = self.model, Tally(), self.model.preserved.estimands
        sizes, shares = self.grouping.sizes(self.margins())
        count, balanced = max(count, sizes[0]), model.settings.calibrate and count >= LEAST_ROWS
        spare = MOST_CANDIDATES - 1 if estimands else self.grouping.spare * balanced
        batch = self._candidates(count, spare, 1 / (shares @ (1 / sizes)), seed, tally, design)
        rng = np.random.default_rng(seed).spawn(1)[0]
        if balanced:
            states = {self.graph[name]: column for name, column in batch.states.items()}
            rows = Candidates(states, batch.numbers, batch.person_weights, batch.sizes)
            kept = select(rows, model.tables, model.margins[0], model.rows, count, rng)
        else:
            kept = fill(np.arange(len(batch.sizes)), batch.sizes, count)
        if estimands:
            answers, weights = self.grouping.answers(batch), batch.person_weights
            kept, tally.unmet = preserve(estimands, answers, weights, batch.sizes, kept, rng)
        return batch.take(kept), tally

    def part(
        self,
        count: int,
        rng: np.random.Generator,
        margins: Margins,
        tally: Tally,
        design: np.ndarray | None = None,
        region: Mapping[str, int] | None = None,
    ) -> Batch:
        """What is usable of `count` households. `region` fixes the states of some variables."""
        position, nodes, done = self.grouping.position, self.graph.at(Level.HOUSEHOLD), 0
        draw = CalibratedDraw(self.model, count, rng, margins, position, tally, design)
        if region:
            done = 1 + max(self.graph[name].place for name in region)
            found = self._in_region(count, region, done, margins, rng)
            draw.copy(found, np.arange(count), nodes[:done])
        draw.run(nodes[done:])
        batch = self.grouping.complete(draw)
        if self.real and len(batch):
            fresh = self.real.keep(self.grouping.answers(batch), batch.sizes, rng)
            tally.losses[COPIED] += len(batch.sizes) - len(fresh)
            batch = batch.take(fresh)
        tally.tried, tally.usable = tally.tried + count, tally.usable + len(batch.sizes)
        if tally.tried >= SMALLEST_PART and tally.usable < LEAST_YIELD * tally.tried:
            raise UnusableModelError(tally.verdict())
        return batch

    def complete(self, given: Given, seed: int) -> Variables:
        """Every variable of the survey, for each row of given answers."""
        grouping = self.grouping.for_single_rows(lambda rows: self.draw(rows, [seed, 6])[0])
        parts, size = [], max(1, self.part_size // PARTICLES)
        order = np.argsort(given.kinds(), kind="stable")
        for start in range(0, len(given), size):
            rng = np.random.default_rng([seed, 3, start])
            part = given.take(order[start : start + size])
            parts.append(ParticleDraw(self.model, part, grouping, rng).batch())
        drawn = grouping.answers(Batch.joined(parts).take(np.argsort(order)))
        variables = {name: given.over(name, one) for name, one in drawn.items()}
        for rule in self.model.constraints.rules:
            if (broken := rule.broken(variables)).any():
                row = broken.argmax() + 1
                raise InputError(f"rule {rule.text!r} cannot be met in given row {row}")
        return variables

    def _candidates(
        self,
        count: int,
        spare: float,
        mean_size: float,
        seed: list[int],
        tally: Tally,
        design: np.ndarray | None,
    ) -> Batch:
        """About count x (1 + spare) rows. A quarter of the spare ones is not worth another part."""
        parts: list[Batch] = []
        margins = self.margins()
        while (held := sum(map(len, parts))) < count * (1 + 0.75 * spare):
            missing = (count * (1 + spare) - held) / mean_size
            needed = missing * (tally.tried + 1) / (tally.usable + 1)
            size = max(SMALLEST_PART, int(needed / np.ceil(needed / self.part_size)) + 1)
            rng = np.random.default_rng([*seed, len(parts)])
            parts.append(self.part(size, rng, margins, tally, design))
        batch, most = Batch.joined(parts), max(MOST_CANDIDATES * count, LEAST_ROWS)
        within = np.cumsum(batch.sizes) <= most
        return batch if within.all() else batch.take(np.flatnonzero(within))

    def _in_region(
        self,
        count: int,
        region: Mapping[str, int],
        variables: int,
        margins: Margins,
        rng: np.random.Generator,
    ) -> Batch:
        """The first so many `variables` of `count` households that lie in the region."""
        found: list[Batch] = []
        while (held := sum(map(len, found))) < count:
            if held < LEAST_IN_REGION * self.part_size * (len(found) - 10):
                named = (f"{n} = {self.graph[n].encoder.labels[s]}" for n, s in region.items())
                raise InputError(f"zones: the model cannot produce {' and '.join(named)}")
            position = self.grouping.position
            draw = CalibratedDraw(self.model, self.part_size, rng, margins, position, Tally())
            for node in list(self.graph)[:variables]:
                if node.name in region:
                    draw.insist(node, region[node.name])
                else:
                    draw.run([node])
            found.append(draw.batch())
        return Batch.joined(found)


def try_out(model: Model) -> None:
    """Draw a few rows. Only that shows whether a generator has all the tensors that it needs."""
    sampler, rng = Sampler(model), np.random.default_rng(0)
    sampler.grouping.answers(sampler.part(TRIAL_HOUSEHOLDS, rng, sampler.margins(), Tally()))
