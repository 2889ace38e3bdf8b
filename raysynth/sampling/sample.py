"""One sample of a model: what was asked for, its parts as they are drawn, and its summary."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from raysynth.encoding.graph import WEIGHT_CLASS
from raysynth.errors import InputError
from raysynth.groups.plan import RATIO
from raysynth.io.files import Table
from raysynth.model.model import Model
from raysynth.sampling.batch import COPIED, Batch, Tally
from raysynth.sampling.blocks import Blocks, Spread
from raysynth.sampling.copies import RealRows
from raysynth.sampling.given import Given
from raysynth.sampling.output import ZONE
from raysynth.sampling.sampler import Sampler
from raysynth.sampling.totals.population import Population
from raysynth.sampling.totals.table import Totals
from raysynth.survey.columns import read_given
from raysynth.survey.frames import Frames
from raysynth.survey.survey import Survey

MAX_CELLS = 10_000_000_000  # rows times variables in one sample
UNCHECKED = "These rows were not checked against the real data: use --exclude, then evaluate."
GIVEN = (
    "The given answers are in the output as they came, and no row was checked against real data."
)


@dataclass(frozen=True)
class SampleRequest:
    """The arguments of `Synthesizer.sample`."""

    rows: int | None
    seed: int
    exclude: Survey | Table | None = None
    household_file: Table | None = None
    holdout: Survey | Table | None = None
    given: Table | None = None
    fill: Sequence[str] = ()
    oversample: bool = False
    totals: Table | None = None
    zones: Table | None = None

    def __post_init__(self) -> None:
        chosen = {name for name, one in vars(self).items() if one is not None and one is not False}
        for name, more in (("totals", "given"), ("given", "exclude")):
            if name in chosen and (
                others := [n for n in ("rows", "oversample", more) if n in chosen]
            ):
                raise InputError(f"with {name}, which sets the rows, drop {' and '.join(others)}")
        if self.fill and self.given is None:
            raise InputError("fill names columns of the given answers, and none were given")
        if self.zones is not None and self.totals is None:
            raise InputError("zones belong to totals, and none were given")

    def real_rows(self, model: Model) -> RealRows | None:
        if (real := self.exclude) is None:
            return None
        if not isinstance(real, Survey):
            if model.schema.has_household_file and self.household_file is None:
                raise InputError("the rows to exclude need their --household-file")
            schema = model.schema.listing(model.labels)
            real = Survey(real, schema=schema, household_file=self.household_file)
        holdout = None if self.holdout is None else real.read_like(self.holdout)
        return RealRows(real, holdout, model.variables)


@dataclass
class SampleSummary:
    notes: list[str] = field(default_factory=list)
    misses: pd.DataFrame | None = None  # the known totals that were not met


@dataclass
class Sample:
    """Iteration draws tables of whole households. `summary` is filled in after the last one."""

    model: Model
    request: SampleRequest
    spread: Spread
    most_cells: int = MAX_CELLS
    check_rows: Callable[[int], None] = lambda rows: None  # refuses more than a file can hold
    summary: SampleSummary = field(default_factory=SampleSummary)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        request = self.request
        sampler = Sampler(self.model, request.real_rows(self.model))
        if request.given is not None:
            return self._around(sampler, request.given)
        if request.totals is not None:
            return self._meeting(sampler, request.totals)
        return self._of_size(sampler, self.model.rows if request.rows is None else request.rows)

    def _of_size(self, sampler: Sampler, rows: int) -> Iterator[pd.DataFrame]:
        model, design, rows = self.model, None, self._checked(rows)
        if self.request.oversample:
            if WEIGHT_CLASS not in model.graph:
                raise InputError(f"model {model.name!r} cannot keep the oversampling; 'auto' can")
            design = np.array(model.class_shares)
        tally, frames = Tally(), Frames(model.schema)
        for batch, share in Blocks(sampler, self.request.seed, design).draw(
            rows, self.spread, tally
        ):
            weights = batch.person_weights
            weights *= share * model.population / weights.sum()
            yield self._frame(sampler, frames, batch, weights)
        self._note(sampler, tally)

    def _meeting(self, sampler: Sampler, table: Table) -> Iterator[pd.DataFrame]:
        totals, tally = Totals.read(table, self.request.zones, self.model), Tally()
        population = Population(totals, sampler, self.request.seed, tally)
        self._checked(max(1, population.rows))
        frames, notes = Frames(self.model.schema), self.summary.notes
        for batch, places in population.draw(self.spread):
            batch.numbers.pop(RATIO, None)
            frame = self._frame(sampler, frames, batch, np.ones(len(batch)))
            if totals.zones.names is not None and ZONE not in frame:
                frame.insert(0, ZONE, totals.zones.names.array.take(np.repeat(places, batch.sizes)))
            yield frame
        self._note(sampler, tally)
        self.summary.misses = misses = totals.misses(population.reached)
        off = misses["miss"].abs().sum() / max(1.0, totals.counts.sum())
        homes = f" in {frames.households:,} households" * bool(self.model.plan)
        notes += [*totals.notes, f"Drew {frames.rows:,} persons{homes}."]
        notes.append(
            f"Missed {len(misses):,} of {len(totals.counts):,} totals, by {off:.2%} of their sum."
        )
        if population.repeated:
            notes.append(
                f"Synthetic households used more than once, for want of others of their kind: "
                f"{population.repeated:,}."
            )

    def _around(self, sampler: Sampler, table: Table) -> Iterator[pd.DataFrame]:
        model, schema, fill = self.model, self.model.schema, self.request.fill
        answers, carried = read_given(table, schema, model.labels)
        given = Given.of(answers, [fill] if isinstance(fill, str) else fill)
        self.check_rows(len(given))
        weights = np.full(len(given), model.population / len(given))
        for name in schema.names("weight"):
            if (own := carried.get(schema.columns[name].header(name))) is not None:
                weights = np.nan_to_num(pd.to_numeric(own, errors="coerce").to_numpy(float))
        frame = Frames(schema).next(sampler.complete(given, self.request.seed), weights)
        columns = {**frame, **carried}
        headers = (column.header(name) for name, column in schema.columns.items())
        self.summary.notes.append(GIVEN)
        yield pd.DataFrame({header: columns[header] for header in headers if header in columns})

    def _checked(self, rows: int) -> int:
        most = self.most_cells // len(self.model.variables)
        if not isinstance(rows, int | np.integer) or not 1 <= rows <= most:
            raise InputError(f"rows must be a whole number from 1 to {most:,} for this model")
        self.check_rows(rows)
        return int(rows)

    def _frame(
        self, sampler: Sampler, frames: Frames, batch: Batch, weights: np.ndarray
    ) -> pd.DataFrame:
        sizes = batch.sizes if self.model.plan else None
        return frames.next(sampler.grouping.answers(batch), weights, sizes)

    def _note(self, sampler: Sampler, tally: Tally) -> None:
        real, unit = sampler.real, sampler.grouping.unit
        self.summary.notes += tally.notes()
        self.summary.notes.append(real.note(tally.losses[COPIED], unit) if real else UNCHECKED)
