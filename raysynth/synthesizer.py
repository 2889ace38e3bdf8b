"""Fit a generator to a survey, draw from it, save it and load it."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from raysynth.calibration.estimands import Preserved
from raysynth.calibration.tables import Tables
from raysynth.calibration.tilting import fit_tilting
from raysynth.errors import InputError
from raysynth.generators import DEFAULT, generator_class
from raysynth.generators.base import ModelSettings, ProcessGroup, State
from raysynth.generators.nn.hardware import Device, pick_device
from raysynth.generators.training import Epoch, train
from raysynth.model.model import Model
from raysynth.model.storage import read_model, write_model
from raysynth.preprocess.pipeline import preprocess
from raysynth.sampling.blocks import Spread, over_threads
from raysynth.sampling.output import OutputFiles, split
from raysynth.sampling.sample import Sample, SampleRequest, SampleSummary
from raysynth.sampling.sampler import try_out
from raysynth.survey.survey import Survey, Table

CELLS_IN_MEMORY = 1_000_000_000  # rows times variables in one DataFrame


def random_seed() -> int:
    """Too many to try them all, and small enough for TOML."""
    return secrets.randbits(63)


@dataclass(frozen=True)
class Progress:
    """What a callback of `fit` gets after each epoch."""

    epoch: Epoch
    snapshot: Callable[[], "Synthesizer"]  # the model as it is now


class Synthesizer:
    """A generator of synthetic rows.

    model: its name: auto, autoregressive, trees, wgan-gp, wgan-cp, wgan-qt, gan or vae.
    seed: of the fit. It is random unless given, and never saved.
    settings: those of this model, such as `min_households`, `bins` or `epochs`.
        `Synthesizer(model).settings` shows them all, with their defaults.
    """

    def __init__(self, model: str = DEFAULT, *, seed: int | None = None, **settings: Any) -> None:
        self.name = model
        self.settings = generator_class(model).Settings.parse(settings)
        self.seed = _checked_seed(seed)
        self._model: Model | None = None
        self.latest = SampleSummary()  # of the latest sample, which no later one depends on

    def __repr__(self) -> str:
        fitted = f"fitted to {self._model.rows:,} rows" if self._model else "not fitted"
        return f"Synthesizer({self.name!r}), {fitted}"

    @classmethod
    def of(cls, model: Model) -> Self:
        synthesizer = cls(model.name, **model.settings.model_dump())
        synthesizer._model = model
        return synthesizer

    @property
    def model(self) -> Model:
        if self._model is None:
            raise InputError("this synthesizer is not fitted yet; call fit first")
        return self._model

    @property
    def notes(self) -> list[str]:
        """What protecting respondents changed in the fit, and in the latest sample."""
        return self.model.notes() + self.latest.notes

    @property
    def misses(self) -> pd.DataFrame | None:
        """The known totals that the latest sample did not meet; None if it had none to meet."""
        return self.latest.misses

    def fit(
        self,
        survey: Survey,
        callback: Callable[[Progress], object] | None = None,
        *,
        start: "Synthesizer | None" = None,
        state: State | None = None,
        group: ProcessGroup | None = None,
    ) -> Self:
        """Learn the survey's population and logic.

        callback: is called after each epoch.
        start: an earlier wave's model, whose parameters are taken over where that helps.
        state: a checkpoint to resume from.
        group: makes this process one of several data-parallel workers.
        """
        if not isinstance(survey, Survey):
            raise InputError("fit takes a Survey: raysynth.Survey(frame, weight=...)")
        self.settings.check(survey)
        pick_device(self.settings.device)
        preserved = preserved_in(survey, self.settings)
        kind, rng = generator_class(self.name), np.random.default_rng([self.seed, 0])
        data = preprocess(survey, self.settings, kind.sequential, rng)
        generator = kind(self.settings, data.table.graph.encoders)
        trainer = generator.trainer(data.table, data.constraints, group or ProcessGroup(), rng)
        if start is not None and start.name == self.name:
            trainer.warm_start(start.model.graph.encoders, start.model.arrays)
        tables = Tables.of_no_pairs(data.table.graph.starts[-1])
        if kind.sequential and self.settings.calibrate:
            tables = Tables.of(replace(data.table, weights=data.person_weights), self.settings, rng)

        def model() -> Model:
            arrays = trainer.arrays()
            tilting = fit_tilting(generator, arrays, data.table, data.constraints)
            return Model.of(
                self.name, self.settings, survey, data, arrays, tilting, tables, preserved
            )

        def report(epoch: Epoch) -> None:
            if callback is not None:
                callback(Progress(epoch, lambda: Synthesizer.of(model())))

        train(trainer, self.seed, report, state)
        self._model, self.latest = model(), SampleSummary()
        return self

    def sample(
        self,
        rows: int | None = None,
        seed: int | None = None,
        *,
        exclude: Survey | Table | None = None,
        household_file: Table | None = None,
        holdout: Survey | Table | None = None,
        given: Table | None = None,
        fill: Sequence[str] = (),
        oversample: bool = False,
        totals: Table | None = None,
        zones: Table | None = None,
        spread: Spread = over_threads,
    ) -> pd.DataFrame:
        """Synthetic rows whose weights sum to the population. A table is a path or a DataFrame.

        rows: by default, as many as were fitted.
        seed: random unless given.
        exclude: real rows. A row that equals a unique one of them is drawn again.
        household_file: the second file of `exclude`, if the survey came in two.
        holdout: other real rows. In a narrow table, copies are held to their rate of matches.
        given: fixes the columns that it has, row by row.
        fill: columns of `given` in which a blank is a gap to draw.
        oversample: keep the sample's design, with unequal weights.
        totals: counts to meet with a whole population.
        zones: says in which region each zone of the totals lies.
        spread: a `map` that draws the blocks of a large sample in parallel.
        """
        inputs = exclude, household_file, holdout, given, fill, oversample, totals, zones
        sample = Sample(
            self.model, SampleRequest(rows, _checked_seed(seed), *inputs), spread, CELLS_IN_MEMORY
        )
        self.latest = sample.summary
        return pd.concat(iter(sample), ignore_index=True)

    def write(
        self,
        path: str | PathLike[str],
        rows: int | None = None,
        seed: int | None = None,
        *,
        households: str | PathLike[str] | None = None,
        overwrite: bool = False,
        exclude: Survey | Table | None = None,
        household_file: Table | None = None,
        holdout: Survey | Table | None = None,
        given: Table | None = None,
        fill: Sequence[str] = (),
        oversample: bool = False,
        totals: Table | None = None,
        zones: Table | None = None,
        spread: Spread = over_threads,
    ) -> list[Path]:
        """`sample` to a file, part by part, and return the files written.

        path: its ending chooses the format.
        households: a second file, for the household columns.
        overwrite: replace files that exist.
        """
        inputs = exclude, household_file, holdout, given, fill, oversample, totals, zones
        files = OutputFiles.of(self.model, Path(path).expanduser(), households, totals is not None)
        files.check(overwrite, inputs)
        request = SampleRequest(rows, _checked_seed(seed), *inputs)
        sample = Sample(self.model, request, spread, check_rows=files.check_rows)
        self.latest = sample.summary
        return files.write(iter(sample), lambda: sample.summary.misses, overwrite)

    def split(self, synthetic: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A sample as a table of households and one of persons, linked by the household key."""
        return split(synthetic, self.model)

    def rules(self, firm_only: bool = True) -> list[str]:
        """The learned rules, for review. Those that are not firm give way when they conflict."""
        return self.model.constraints.describe(firm_only)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the model to a folder, which is as confidential as the survey."""
        write_model(self.model, Path(path).expanduser(), overwrite)


def preserved_in(survey: Survey, settings: ModelSettings) -> Preserved:
    """The estimates that the setting `preserve` names. Refuses one that may not be stored."""
    if not settings.preserve:
        return Preserved()
    from raysynth.metrics.utility.preserved import find_estimands  # slow to import

    return find_estimands(settings.preserve, survey, settings.policy)


def load(path: str | PathLike[str], device: Device = "auto") -> Synthesizer:
    """Open a saved model, on whatever device it was trained."""
    return Synthesizer.of(read_model(Path(path).expanduser(), device, try_out))


def _checked_seed(seed: int | None) -> int:
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError("seed must be a whole number of 0 or more")
    return random_seed() if seed is None else int(seed)
