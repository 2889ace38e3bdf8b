"""What a user can choose about the scores. `raysynth.evaluate` describes each setting."""

from typing import Annotated, Literal, Self

from pydantic import Field

from raysynth.disclosure.policy import MIN_HOUSEHOLDS, Policy
from raysynth.errors import InputError
from raysynth.settings import Settings
from raysynth.survey.analysis import Analysis, Names, check_names
from raysynth.survey.survey import Survey

Objective = Literal["quality", "wasserstein"]  # by which a search ranks its trials


class MetricSettings(Settings):
    analyses: tuple[Analysis, ...] = ()
    keys: Names = ()
    targets: Names = ()
    min_households: Annotated[int, Field(ge=MIN_HOUSEHOLDS)] = MIN_HOUSEHOLDS
    neighbours: Annotated[int, Field(ge=1, le=5_000)] = 5
    nu: Annotated[float, Field(gt=0, lt=1)] = 0.05
    replicate_scale: Annotated[float, Field(gt=0)] | None = None
    exact_rows: Annotated[int, Field(ge=10)] = 18_000  # their distances take 1.3 GB
    exact_tables: Annotated[int, Field(ge=1)] = 600_000  # enough for 154 variables
    subsample_rows: Annotated[int, Field(ge=10)] = 4_000
    repeats: Annotated[int, Field(ge=2)] = 5

    @property
    def policy(self) -> Policy:
        return Policy(self.min_households)

    def coded(self, survey: Survey) -> Self:
        """With codes in place of the analyses' value labels. Refuses what the survey lacks."""
        check_names(self.keys, survey, "keys")
        check_names(self.targets, survey, "targets")
        for name in set(self.keys) & set(self.targets):
            raise InputError(f"setting targets: {name!r} is also a key")
        analyses = (one.coded(survey, f"analyses.{i}") for i, one in enumerate(self.analyses))
        return self.model_copy(update={"analyses": tuple(analyses)})
