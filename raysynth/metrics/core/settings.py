"""What a user can choose about the scores. `raysynth.evaluate` describes each setting."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from raysynth.disclosure.policy import MIN_HOUSEHOLDS, Policy
from raysynth.errors import InputError
from raysynth.settings import Settings
from raysynth.survey.survey import Survey

Objective = Literal["quality", "wasserstein"]  # by which a search ranks its trials
Names = Annotated[tuple[str, ...], BeforeValidator(lambda x: (x,) if isinstance(x, str) else x)]


class Analysis(Settings):
    """An estimate or a regression that is made on both files."""

    kind: Literal["mean", "total", "share", "quantile", "linear", "logistic"]
    variable: str
    by: Names = ()  # the variables whose combinations are the domains
    value: str | int | None = None  # the answer that a share or a logistic regression counts
    where: dict[str, tuple[str | int, ...]] = {}  # noqa: RUF012  (keep rows with these answers)
    quantile: Annotated[float, Field(gt=0, lt=1)] = 0.5
    predictors: Names = ()

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.kind in ("linear", "logistic")) != bool(self.predictors):
            raise ValueError("linear and logistic analyses need predictors, and others take none")
        if self.kind == "logistic" and self.value is None:
            raise ValueError("a logistic analysis needs the value that counts as 1")
        if self.value is not None and self.kind not in ("share", "logistic"):
            raise ValueError("only share and logistic analyses take a value")
        return self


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

    def check_columns(self, survey: Survey) -> None:
        named = {"keys": self.keys, "targets": self.targets}
        for index, one in enumerate(self.analyses):
            named[f"analyses.{index}"] = (one.variable, *one.by, *one.predictors)
            named[f"analyses.{index}.where"] = tuple(one.where)
        for setting, names in named.items():
            for name in names:
                if name not in survey.answers:
                    raise InputError(f"setting {setting}: {name!r} is not a variable of the survey")
            if len(set(names)) < len(names):
                raise InputError(f"setting {setting}: a variable is named twice")
        for name in set(self.keys) & set(self.targets):
            raise InputError(f"setting targets: {name!r} is also a key")
        for index, analysis in enumerate(self.analyses):
            _check_analysis(analysis, survey, f"setting analyses.{index}")


def _check_analysis(analysis: Analysis, survey: Survey, setting: str) -> None:
    needs_numbers = analysis.kind not in ("share", "logistic")
    if needs_numbers and survey.variables[analysis.variable].numbers is None:
        raise InputError(f"{setting}: a {analysis.kind} analysis needs a numeric variable")
    answers = [(name, answer) for name, kept in analysis.where.items() for answer in kept]
    if analysis.value is not None:
        answers.append((analysis.variable, analysis.value))
    for name, answer in answers:
        variable = survey.variables[name]
        is_number = variable.numbers is not None and isinstance(answer, int)
        if not is_number and str(answer) not in variable.labels:
            raise InputError(f"{setting}: {name!r} has no answer {answer!r}; give its code")
