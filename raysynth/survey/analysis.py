"""An estimate or a regression that a user names: to score it, or to have a model preserve it."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from raysynth.errors import InputError
from raysynth.settings import Settings
from raysynth.survey.survey import Survey

Names = Annotated[tuple[str, ...], BeforeValidator(lambda x: (x,) if isinstance(x, str) else x)]


def check_names(names: tuple[str, ...], survey: Survey, setting: str) -> None:
    for name in names:
        if name not in survey.answers:
            raise InputError(f"setting {setting}: {name!r} is not a variable of the survey")
    if len(set(names)) < len(names):
        raise InputError(f"setting {setting}: a variable is named twice")


class Analysis(Settings):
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

    @property
    def title(self) -> str:
        """Such as "the mean of pay by sex and region"."""
        what = f"{self.kind} regression" if self.predictors else self.kind
        parts = {"on": self.predictors, "by": self.by}
        ending = "".join(f" {word} {' and '.join(names)}" for word, names in parts.items() if names)
        return f"the {what} of {self.variable}{ending}"

    def coded(self, survey: Survey, setting: str) -> Self:
        """With codes in place of value labels. Refuses what does not fit the survey."""
        check_names((self.variable, *self.by, *self.predictors), survey, setting)
        check_names(tuple(self.where), survey, f"{setting}.where")
        needs_numbers = self.kind not in ("share", "logistic")
        if needs_numbers and survey.variables[self.variable].numbers is None:
            raise InputError(f"setting {setting}: a {self.kind} analysis needs a numeric variable")
        where = {
            name: tuple(_code(answer, name, survey, setting) for answer in answers)
            for name, answers in self.where.items()
        }
        value = None if self.value is None else _code(self.value, self.variable, survey, setting)
        return self.model_copy(update={"where": where, "value": value})


def _code(answer: str | int, name: str, survey: Survey, setting: str) -> str | int:
    """A code is taken as a code, even if it is also another code's label."""
    variable, labels = survey.variables[name], survey.schema.columns[name].value_labels
    if str(answer) in variable.labels or (variable.numbers is not None and isinstance(answer, int)):
        return answer
    codes = [code for code, label in labels.items() if label == answer]
    if len(codes) > 1:
        raise InputError(f"setting {setting}: {answer!r} labels several codes; give the code")
    if codes and codes[0] in variable.labels:
        return codes[0]
    if codes and variable.numbers is not None and codes[0].removeprefix("-").isdecimal():
        return int(codes[0])
    raise InputError(f"setting {setting}: {name!r} has no answer {answer!r}")
