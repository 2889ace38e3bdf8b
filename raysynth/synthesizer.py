"""Fit a generator to a survey, draw from it, save it and load it."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from raysynth.encoding.weight_class import WEIGHT_CLASS
from raysynth.errors import InputError
from raysynth.generators import DEFAULT, generator_class
from raysynth.generators.base import Team
from raysynth.generators.neural.hardware import Device, pick_device
from raysynth.generators.training import Epoch, State, train
from raysynth.release.copies import Copies
from raysynth.release.given import Given
from raysynth.release.model import Model, read_model, write_model
from raysynth.release.slopes import find_tilts
from raysynth.rules.learning import learn
from raysynth.rules.listing import list_rules
from raysynth.survey.columns import read_given, to_frame
from raysynth.survey.survey import Survey, Table, read_survey

MAX_CELLS = 1_000_000_000  # rows times variables in one sample
UNCHECKED = "These rows were not checked against the real data: use --exclude, then evaluate."
GIVEN = (
    "The given answers are in the output as they came, and no row was checked against real data."
)


def random_seed() -> int:
    """Too many to try them all, and small enough for TOML."""
    return secrets.randbits(63)


@dataclass(frozen=True)
class Progress:
    """What a callback of `fit` gets after each epoch."""

    epoch: Epoch
    snapshot: Callable[[], "Synthesizer"]  # the model as it is now


class Synthesizer:
    """A generator by name, with its settings. The seed is random unless given, and never saved."""

    def __init__(self, model: str = DEFAULT, *, seed: int | None = None, **settings: Any) -> None:
        self.name = model
        self.settings = generator_class(model).Settings.parse(settings)
        self.seed = _checked_seed(seed)
        self._model: Model | None = None
        self._drawn: list[str] = []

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
        return self.model.notes() + self._drawn

    def fit(
        self,
        survey: Survey,
        callback: Callable[[Progress], object] | None = None,
        *,
        state: State | None = None,
        team: Team | None = None,
    ) -> Self:
        """`state` resumes from a checkpoint; `team` makes this one of several workers."""
        if not isinstance(survey, Survey):
            raise InputError("fit takes a Survey: raysynth.Survey(frame, weight=...)")
        self.settings.check(survey)
        pick_device(self.settings.device)
        kind, rng = generator_class(self.name), np.random.default_rng([self.seed, 0])
        table, logic = learn(survey, self.settings, kind.sequential, rng)
        generator = kind(self.settings, table.encoders)
        learner = generator.learner(table, logic, team or Team(), rng)

        def model() -> Model:
            arrays = learner.arrays()
            tilts = find_tilts(generator, arrays, table, logic)
            return Model.of(self.name, self.settings, survey, table, logic, arrays, tilts)

        def report(epoch: Epoch) -> None:
            if callback is not None:
                callback(Progress(epoch, lambda: Synthesizer.of(model())))

        train(learner, self.seed, report, state)
        self._model, self._drawn = model(), []
        return self

    def sample(
        self,
        rows: int | None = None,
        seed: int | None = None,
        *,
        exclude: Survey | Table | None = None,
        holdout: Survey | None = None,
        given: Table | None = None,
        fill: Sequence[str] = (),
        oversample: bool = False,
    ) -> pd.DataFrame:
        """Synthetic rows whose weights sum to the population; by default as many as were fitted.

        Rows that equal a unique row of `exclude` are redrawn, down to the rate at which
        `holdout` does in a narrow table. `given` fixes the columns that it has, row by row; in
        those named in `fill`, a blank is a gap to draw. `oversample` keeps the sample's design.
        """
        model, seed = self.model, _checked_seed(seed)
        if given is not None:
            if rows is not None or exclude is not None or oversample:
                raise InputError("given answers set the rows: drop rows, exclude and oversample")
            self._drawn = [GIVEN]
            return self._complete(given, [fill] if isinstance(fill, str) else fill, seed)
        if fill:
            raise InputError("fill names columns of the given answers, and none were given")
        rows, copies = self._checked_rows(rows), None
        if exclude is not None:
            copies = Copies(self._read_real(exclude), holdout, model.variables)
        shares = self._sample_shares() if oversample else None
        variables, weights, notes = model.sampler.draw(rows, seed, shares, copies)
        self._drawn = [*notes, copies.note() if copies else UNCHECKED]
        return to_frame(variables, weights * (model.population / weights.sum()), model.schema)

    def rules(self, firm_only: bool = True) -> list[str]:
        """The learned rules, for review. Those that are not firm give way when they conflict."""
        return list_rules(self.model.logic, firm_only)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        write_model(self.model, Path(path), overwrite)

    def _checked_rows(self, rows: int | None) -> int:
        rows = self.model.rows if rows is None else rows
        most = MAX_CELLS // len(self.model.logic.encoders)
        if not isinstance(rows, int | np.integer) or not 1 <= rows <= most:
            raise InputError(f"rows must be a whole number from 1 to {most:,} for this model")
        return int(rows)

    def _sample_shares(self) -> np.ndarray:
        if self.model.logic.encoders[0].name != WEIGHT_CLASS:
            raise InputError(f"model {self.name!r} cannot keep the oversampling; 'auto' can")
        return np.array(self.model.class_shares)

    def _read_real(self, table: Survey | Table) -> Survey:
        if isinstance(table, Survey):
            return table
        if isinstance(table, pd.DataFrame):
            return Survey(table, schema=self.model.schema)
        return read_survey(table, schema=self.model.schema)

    def _complete(self, table: Table, fill: Sequence[str], seed: int) -> pd.DataFrame:
        model, schema = self.model, self.model.schema
        labels = {encoder.name: encoder.labels for encoder in model.logic.encoders}
        answers, carried = read_given(table, schema, labels)
        given = Given.of(answers, fill)
        weights = np.full(len(given), model.population / len(given))
        if (own := carried.get(schema.columns[schema.weight].header(schema.weight))) is not None:
            weights = np.nan_to_num(pd.to_numeric(own, errors="coerce").to_numpy(float))
        frame = to_frame(model.sampler.complete(given, seed), weights, schema)
        for header, series in carried.items():
            frame[header] = series
        return frame


def load(path: str | PathLike[str], device: Device = "auto") -> Synthesizer:
    """Open a saved model, on whatever device it was trained."""
    return Synthesizer.of(read_model(Path(path), device))


def _checked_seed(seed: int | None) -> int:
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError("seed must be a whole number of 0 or more")
    return random_seed() if seed is None else int(seed)
