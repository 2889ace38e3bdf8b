"""One sample of a model: its parts as they are drawn, and what there is to say of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from raysynth.errors import InputError
from raysynth.groups.plan import RATIO
from raysynth.io.files import Table
from raysynth.model.model import Model
from raysynth.preprocess.weight_class import WEIGHT_CLASS
from raysynth.sampling.batch import COPIED, Batch, Tally
from raysynth.sampling.blocks import Blocks, Spread
from raysynth.sampling.copies import Copies
from raysynth.sampling.given import Given, complete
from raysynth.sampling.output import ZONE
from raysynth.sampling.totals.population import Population
from raysynth.sampling.totals.table import Totals
from raysynth.survey.columns import read_given
from raysynth.survey.frames import Frames

MAX_CELLS = 10_000_000_000  # rows times variables in one sample
UNCHECKED = "These rows were not checked against the real data: use --exclude, then evaluate."
GIVEN = (
    "The given answers are in the output as they came, and no row was checked against real data."
)


@dataclass
class Sample:
    """`notes` and `misses` are filled in once the last part is drawn."""

    model: Model
    seed: int
    copies: Copies | None
    spread: Spread
    most_cells: int = MAX_CELLS
    check_rows: Callable[[int], None] | None = None  # refuses more than the output can hold
    notes: list[str] = field(default_factory=list)
    misses: pd.DataFrame | None = None  # the known totals that were not met

    def of_size(self, rows: int | None, oversample: bool) -> Iterator[pd.DataFrame]:
        model, design = self.model, None
        rows = self._checked(model.rows if rows is None else rows)
        if oversample:
            if model.logic.encoders[0].name != WEIGHT_CLASS:
                raise InputError(f"model {model.name!r} cannot keep the oversampling; 'auto' can")
            design = np.array(model.class_shares)
        tally, frames = Tally(), Frames(model.schema)
        blocks = Blocks(model.sampler, self.seed, design, self.copies)
        for batch, share in blocks.draw(rows, self.spread, tally):
            weights = batch.person_weights
            yield self._frame(frames, batch, weights * (share * model.population / weights.sum()))
        self._note(tally)

    def meeting(self, table: Table, zones: Table | None) -> Iterator[pd.DataFrame]:
        totals, tally = Totals.read(table, zones, self.model), Tally()
        population = Population(totals, self.model.sampler, self.copies, self.seed, tally)
        self._checked(max(1, population.rows))
        frames = Frames(self.model.schema)
        for batch, places in population.draw(self.spread):
            batch.numbers.pop(RATIO, None)
            frame = self._frame(frames, batch, np.ones(len(batch)))
            if totals.zones.names is not None and ZONE not in frame:
                frame.insert(0, ZONE, totals.zones.names.array.take(np.repeat(places, batch.sizes)))
            yield frame
        self._note(tally)
        self.misses = misses = totals.misses(population.reached)
        off = misses["miss"].abs().sum() / max(1.0, totals.counts.sum())
        homes = f" in {frames.households:,} households" * bool(self.model.logic.plan)
        self.notes += [*totals.notes, f"Drew {frames.rows:,} persons{homes}."]
        self.notes.append(
            f"Missed {len(misses):,} of {len(totals.counts):,} totals, by {off:.2%} of their sum."
        )
        if population.repeated:
            self.notes.append(
                f"Synthetic households used more than once, for want of others of their kind: "
                f"{population.repeated:,}."
            )

    def around(self, table: Table, fill: Sequence[str]) -> Iterator[pd.DataFrame]:
        model, schema = self.model, self.model.schema
        labels = {encoder.name: encoder.labels for encoder in model.logic.encoders}
        answers, carried = read_given(table, schema, labels)
        given = Given.of(answers, fill)
        if self.check_rows:
            self.check_rows(len(given))
        weights = np.full(len(given), model.population / len(given))
        for name in schema.names("weight"):
            if (own := carried.get(schema.columns[name].header(name))) is not None:
                weights = np.nan_to_num(pd.to_numeric(own, errors="coerce").to_numpy(float))
        frame = Frames(schema).next(complete(model.sampler, given, self.seed), weights)
        columns = {**frame, **carried}
        headers = (column.header(name) for name, column in schema.columns.items())
        self.notes = [GIVEN]
        yield pd.DataFrame({header: columns[header] for header in headers if header in columns})

    def _checked(self, rows: int) -> int:
        most = self.most_cells // len(self.model.variables)
        if not isinstance(rows, int | np.integer) or not 1 <= rows <= most:
            raise InputError(f"rows must be a whole number from 1 to {most:,} for this model")
        if self.check_rows:
            self.check_rows(rows)
        return int(rows)

    def _frame(self, frames: Frames, batch: Batch, weights: np.ndarray) -> pd.DataFrame:
        sizes = batch.sizes if self.model.logic.plan else None
        return frames.next(self.model.sampler.variables(batch), weights, sizes)

    def _note(self, tally: Tally) -> None:
        units = "households" if self.model.logic.plan else "rows"
        checked = self.copies.note(tally.losses[COPIED], units) if self.copies else UNCHECKED
        self.notes = [*tally.notes(), checked]
