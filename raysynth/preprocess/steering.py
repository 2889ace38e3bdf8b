"""What a user may steer: the variables' order and predictors, and estimates to preserve."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from raysynth.constraints.conditions import Condition
from raysynth.disclosure.policy import Policy
from raysynth.encoding.graph import Level
from raysynth.errors import InputError
from raysynth.groups.plan import RATIO, SIZE
from raysynth.survey.analysis import Analysis, check_names
from raysynth.survey.survey import Survey

Predictors = Mapping[str, Sequence[str]]  # by the variable that they predict


def check_steering(order: tuple[str, ...], predictors: Predictors, survey: Survey) -> None:
    check_names(order, survey, "order")
    for name, own in predictors.items():
        check_names((name, *own), survey, f"predictors.{name}")
    try:
        TopologicalSorter(predictors).prepare()
    except CycleError as error:
        circle = " and ".join(error.args[1][1:])
        raise InputError(f"setting predictors: {circle} predict each other") from error
    for place, name in enumerate(order):
        if later := [one for one in predictors.get(name, ()) if one in order[place:]]:
            raise InputError(
                f"setting order: {later[0]!r} must come before {name!r}, which it predicts"
            )


def check_preserved(analysis: Analysis, survey: Survey, policy: Policy, setting: str) -> None:
    """Settings are stored and tracked, so an analysis must name no rare answer."""
    analysis = analysis.coded(survey, setting)
    if analysis.kind == "quantile":
        raise InputError(f"setting {setting}: a quantile cannot be preserved")
    named = [(name, answer) for name, answers in analysis.where.items() for answer in answers]
    for name, answer in [*named, (analysis.variable, analysis.value)]:
        variable = survey.variables[name]
        if answer is not None:
            gives = Condition.of_answers(name, [answer], variable.labels).met(variable)
            if not policy.is_frequent(survey.households[gives]):
                raise InputError(
                    f"setting {setting}: {analysis.title} is refused, as it names an answer to "
                    f"{name!r} that too few households give"
                )


def ordered(
    names: Sequence[str], order: Sequence[str], predictors: Predictors, levels: Mapping[str, Level]
) -> list[str]:
    """Within each level: those of `order`, and then the rest as they came.

    A variable's predictors are moved up before it.
    """
    found: dict[str, None] = {}

    def place(name: str) -> None:
        for other in () if name in found else predictors.get(name, ()):
            if levels.get(other, 0) > levels.get(name, 0):
                raise InputError(
                    f"setting predictors.{name}: a household draws {other!r} only after it"
                )
            place(other)
        found[name] = None

    for name in (*(one for one in names if one in (SIZE, RATIO)), *order, *names):
        place(name)
    return sorted(found, key=lambda name: levels.get(name, 0))
