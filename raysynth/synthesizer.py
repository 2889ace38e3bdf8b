"""Fit a generator to a survey, draw from it, save it and load it."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from raysynth.calibration.tilting import find_tilts
from raysynth.constraints.listing import list_rules
from raysynth.errors import InputError
from raysynth.generators import DEFAULT, generator_class
from raysynth.generators.base import ProcessGroup, State
from raysynth.generators.nn.hardware import Device, pick_device
from raysynth.generators.training import Epoch, train
from raysynth.model.model import Model
from raysynth.model.storage import read_model, write_model
from raysynth.preprocess.pipeline import learn
from raysynth.sampling.blocks import Spread, over_threads
from raysynth.sampling.copies import Copies
from raysynth.sampling.output import Files, listed_schema, split
from raysynth.sampling.sample import MAX_CELLS, Sample
from raysynth.survey.survey import Survey, Table

CELLS_IN_MEMORY = 1_000_000_000  # rows times variables in one DataFrame
INPUTS = ("exclude", "household_file", "given", "totals", "zones")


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
        self._sample: Sample | None = None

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
        return self.model.notes() + self.sample_notes

    @property
    def sample_notes(self) -> list[str]:
        return self._sample.notes if self._sample else []

    @property
    def misses(self) -> pd.DataFrame | None:
        """The known totals that the latest sample did not meet; None if it had none to meet."""
        return self._sample.misses if self._sample else None

    def fit(
        self,
        survey: Survey,
        callback: Callable[[Progress], object] | None = None,
        *,
        start: "Synthesizer | None" = None,
        state: State | None = None,
        team: ProcessGroup | None = None,
    ) -> Self:
        """`start` is an earlier wave's model, whose parameters are taken over where that helps.

        `state` resumes from a checkpoint; `team` makes this one of several workers.
        """
        if not isinstance(survey, Survey):
            raise InputError("fit takes a Survey: raysynth.Survey(frame, weight=...)")
        self.settings.check(survey)
        pick_device(self.settings.device)
        kind, rng = generator_class(self.name), np.random.default_rng([self.seed, 0])
        table, logic, _ = learned = learn(survey, self.settings, kind.sequential, rng)
        generator = kind(self.settings, table.encoders)
        trainer = generator.trainer(table, logic, team or ProcessGroup(), rng)
        if start is not None and start.name == self.name:
            trainer.warm_start(start.model.logic.encoders, start.model.arrays)

        def model() -> Model:
            arrays = trainer.arrays()
            tilts = find_tilts(generator, arrays, table, logic)
            return Model.of(self.name, self.settings, survey, learned, arrays, tilts)

        def report(epoch: Epoch) -> None:
            if callback is not None:
                callback(Progress(epoch, lambda: Synthesizer.of(model())))

        train(trainer, self.seed, report, state)
        self._model, self._sample = model(), None
        return self

    def sample(
        self, rows: int | None = None, seed: int | None = None, **options: Any
    ) -> pd.DataFrame:
        """Synthetic rows whose weights sum to the population; by default as many as were fitted.

        Rows that equal a unique row of `exclude` are redrawn, down to the rate at which
        `holdout` does in a narrow table. `given` fixes the columns that it has, row by row; in
        those named in `fill`, a blank is a gap to draw. `oversample` keeps the sample's design.
        `totals` are counts to meet, and `zones` says in which region each of their zones lies.
        """
        parts = self.parts(rows, seed, **options, most_cells=CELLS_IN_MEMORY)
        return pd.concat(parts, ignore_index=True)

    def write(
        self,
        path: str | PathLike[str],
        rows: int | None = None,
        seed: int | None = None,
        *,
        households: str | PathLike[str] | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> list[Path]:
        """`sample` to a file, part by part, and return the files written.

        `households` names a second file for the household columns.
        """
        files = Files.of(
            self.model, Path(path).expanduser(), households, options.get("totals") is not None
        )
        files.check(overwrite, [options.get(name) for name in INPUTS])
        parts = self.parts(rows, seed, **options, check_rows=files.check_rows)
        return files.write(parts, lambda: self.misses, overwrite)

    def parts(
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
        most_cells: int = MAX_CELLS,
        check_rows: Callable[[int], None] | None = None,
    ) -> Iterator[pd.DataFrame]:
        """`sample`, as tables of whole households that are drawn as they are asked for."""
        chosen = {"rows": rows, "oversample": oversample or None, "totals": totals, "given": given}
        for name in ("totals", "given"):
            others = [key for key, value in chosen.items() if value is not None and key != name]
            others += ["exclude"] * (name == "given" and exclude is not None)
            if chosen[name] is not None and others:
                raise InputError(f"with {name}, which sets the rows, drop {' and '.join(others)}")
        if fill and given is None:
            raise InputError("fill names columns of the given answers, and none were given")
        if zones is not None and totals is None:
            raise InputError("zones belong to totals, and none were given")
        copies = None
        if exclude is not None:
            if not isinstance(exclude, Survey):
                if self.model.schema.has_household_file and household_file is None:
                    raise InputError("the rows to exclude need their --household-file")
                schema = listed_schema(self.model)
                exclude = Survey(exclude, schema=schema, household_file=household_file)
            unseen = None if holdout is None else exclude.read_like(holdout)
            copies = Copies(exclude, unseen, self.model.variables)
        sample = self._sample = Sample(
            self.model, _checked_seed(seed), copies, spread, most_cells, check_rows
        )
        if given is not None:
            return sample.around(given, [fill] if isinstance(fill, str) else fill)
        return sample.of_size(rows, oversample) if totals is None else sample.meeting(totals, zones)

    def split(self, synthetic: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A sample as a table of households and one of persons, linked by the household key."""
        return split(synthetic, self.model)

    def rules(self, firm_only: bool = True) -> list[str]:
        """The learned rules, for review. Those that are not firm give way when they conflict."""
        return list_rules(self.model.logic, firm_only)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        write_model(self.model, Path(path).expanduser(), overwrite)


def load(path: str | PathLike[str], device: Device = "auto") -> Synthesizer:
    """Open a saved model, on whatever device it was trained."""
    return Synthesizer.of(read_model(Path(path).expanduser(), device))


def _checked_seed(seed: int | None) -> int:
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError("seed must be a whole number of 0 or more")
    return random_seed() if seed is None else int(seed)
