"""A job file: everything that decides a run's result."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, model_validator

from raysynth.backends.ray.settings import Bounds, ClusterSettings, SearchSettings
from raysynth.errors import InputError
from raysynth.evaluation import EvaluationSettings
from raysynth.generators import DEFAULT, generator_class
from raysynth.generators.base import ModelSettings, Range
from raysynth.io.files import release_ending
from raysynth.settings import Settings, merged, read_toml
from raysynth.survey.survey import Survey, read_survey
from raysynth.synthesizer import random_seed

PATHS = {  # the keys whose values are paths, relative to the job file
    *(("data", key) for key in ("path", "household_file", "holdout", "schema")),
    *(("release", key) for key in ("totals", "zones")),
    ("compare", "files"),
    ("cluster", "storage"),
}
Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=100)]
Space = dict[str, list[Any] | Bounds]


class DataSettings(Settings):
    path: Path
    household_file: Path | None = None
    holdout: Path | None = None  # a file of other households, to test on in place of a split
    weight: str | None = None
    unweighted: bool = False  # the survey has no weight, so all rows count alike
    schema_file: Path | None = Field(None, alias="schema")  # pydantic has a `schema` of its own
    household: str | tuple[str, ...] = ()
    numeric: str | tuple[str, ...] = ()
    categorical: str | tuple[str, ...] = ()
    drop: str | tuple[str, ...] = ()

    def read(self) -> Survey:
        return read_survey(**self.model_dump(by_alias=True, exclude={"holdout"}))


class SplitSettings(Settings):
    test: float = Field(0.2, ge=0, lt=1)  # of all households
    validation: float = Field(0.2, gt=0, lt=1)  # of the others


class ReleaseSettings(Settings):
    rows: int | None = Field(None, ge=1)  # default: as many as the input has
    ending: str | None = Field(None, pattern=r"^(\.\w+)+$")  # default: the input's format
    oversample: bool = False
    households: bool = False  # write the household columns to a file of their own
    totals: Path | None = None
    zones: Path | None = None

    @model_validator(mode="after")
    def _totals_set_the_rows(self) -> Self:
        if (self.rows or self.oversample) if self.totals else self.zones:
            raise ValueError("totals go with zones, and with neither rows nor oversample")
        return self


class RetrainSettings(Settings):
    trials: int = Field(0, ge=0, le=100_000)  # once there is a champion, whose settings come first
    cold: bool = False  # take nothing over from the champion's parameters
    settle_seconds: float = Field(10, ge=0, le=3_600)  # for which a new file must stay unchanged
    least_population: float = Field(0.9, ge=0)  # as a share of the champion's


class GeneratorEntry(Settings):
    """A generator in a comparison."""

    model: str
    name: Name | None = None  # default: the model's
    settings: dict[str, Any] = Field(default_factory=dict)
    final: dict[str, Any] = Field(default_factory=dict)
    space: Space = Field(default_factory=dict)


class CompareSettings(Settings):
    generators: tuple[GeneratorEntry | str, ...] | None = None  # default: all but the baselines
    files: dict[Name, Path] = Field(default_factory=dict)  # ready-made synthetic files
    generations: int = Field(5, ge=1, le=1_000)


class Job(Settings):
    format: Literal[1] = 1
    name: Name | None = None  # in MLflow; default: the data file's
    model: str = DEFAULT
    seed: int = Field(default_factory=random_seed, ge=0, lt=2**63)
    data: DataSettings
    settings: dict[str, Any] = Field(default_factory=dict)  # fixed, in trials and the final fit
    final: dict[str, Any] = Field(default_factory=dict)  # on top of the winner's
    split: SplitSettings = SplitSettings()
    search: SearchSettings = SearchSettings()
    cluster: ClusterSettings = ClusterSettings()
    release: ReleaseSettings = ReleaseSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    compare: CompareSettings = CompareSettings()
    retrain: RetrainSettings = RetrainSettings()

    @property
    def title(self) -> str:
        return self.name or title_from(self.data.path)

    @property
    def ending(self) -> str:
        return self.release.ending or release_ending(self.data.path)

    def model_settings(self, *changes: Mapping[str, Any]) -> ModelSettings:
        values = {key: value for one in (self.settings, *changes) for key, value in one.items()}
        return generator_class(self.model).Settings.parse(values)

    def space(self) -> Space:
        """The generator's search space, less what the job fixes, with what the job adds."""
        space = {
            name: Bounds(low=values.low, high=values.high) if isinstance(values, Range) else values
            for name, values in generator_class(self.model).search_space.items()
            if name not in self.settings
        }
        return space | self.search.space

    def first_point(self) -> dict[str, Any] | None:
        """The first trial has the default settings, unless the job names a space of its own."""
        defaults = self.model_settings()
        return None if self.search.space else {key: getattr(defaults, key) for key in self.space()}

    def check(self) -> None:
        """Refuse bad model settings, wherever they stand."""
        self.model_settings(self.final)
        for name, values in self.search.space.items():
            ends = values if isinstance(values, list) else [values.low, values.high]
            if not ends or (isinstance(values, Bounds) and values.low >= values.high):
                raise InputError(f"setting search.space.{name}: there is nothing to choose from")
            for value in ends:
                self.model_settings({name: value})

    def resolved(self, settings: ModelSettings) -> str:
        """The job as TOML with its search decided, so that running it gives the same file."""
        decided = {"final", "compare", "retrain"}
        job = self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=decided)
        job |= {"settings": settings.model_dump(mode="json", exclude_none=True)}
        note = "# Confidential: with the model, the seed shows which rows were redrawn.\n"
        return note + tomli_w.dumps(job | {"search": {"trials": 0}})


def title_from(path: Path) -> str:
    return re.sub(r"\W+", "-", path.name.split(".")[0]) or "survey"


def read_job(path: Path | None, *changes: Mapping[str, Any]) -> Job:
    """A job file, or an empty job, with changes on top. Paths in a file are relative to it."""
    stored = _with_absolute_paths(read_toml(path), path.parent) if path else {}
    for change in changes:
        stored = merged(stored, _with_absolute_paths(change, Path()))
    return Job.parse(stored)


def _with_absolute_paths(job: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    def walk(value: Any, *keys: str) -> Any:
        if isinstance(value, Mapping):
            return {key: walk(inner, *keys, key) for key, inner in value.items()}
        if keys[:2] in PATHS and isinstance(value, str | Path) and "://" not in str(value):
            return str((folder / Path(value).expanduser()).resolve())
        return value

    return dict(walk(job))
