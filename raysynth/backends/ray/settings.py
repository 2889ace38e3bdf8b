"""The job file's `[search]` and `[cluster]` tables."""

from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from raysynth.metrics.core.settings import Objective
from raysynth.settings import Settings

DEFAULT_TRIALS = 8  # more find better settings, and each costs a fit


class Bounds(Settings):
    """A range to draw from on a log scale; of whole numbers if both ends are."""

    low: int | float = Field(gt=0)
    high: int | float = Field(gt=0)


class SearchSettings(Settings):
    trials: int | None = Field(None, ge=0, le=100_000)  # 0: no search
    minutes: float | None = Field(None, gt=0)
    scheduler: Literal["asha", "none"] = "asha"
    objective: Objective = "quality"
    use_train: bool = False  # run every trial through Ray Train, even with one worker
    space: dict[str, list[Any] | Bounds] = Field(default_factory=dict)

    @property
    def most_trials(self) -> int | None:
        """None where only the minutes bound the search."""
        return DEFAULT_TRIALS if self.trials is None and self.minutes is None else self.trials


class ClusterSettings(Settings):
    cpus: int | None = Field(None, ge=1)  # of a Ray that is started locally; default: all
    storage: str | None = None  # for checkpoints; every node must reach it
    trial_workers: int = Field(1, ge=1)
    trial_cpus: int = Field(1, ge=1)  # for each worker
    final_workers: int = Field(1, ge=1)
    final_cpus: int | None = Field(None, ge=1)  # default: what a node has, up to 8
    gpus: float | None = Field(None, ge=0)  # for each worker; default: 1 if the cluster has any
    metric_actors: int | None = Field(None, ge=1)  # default: one for every 2 CPUs, at least 2

    @field_validator("storage")
    @classmethod
    def _folder_or_bucket(cls, storage: str | None) -> str | None:
        if storage and "://" in storage:
            address = urlsplit(storage)
            if address.scheme != "s3" or "@" in address.netloc:
                raise ValueError(
                    "name a folder or s3://bucket/prefix, with any keys in the environment"
                )
        return storage
