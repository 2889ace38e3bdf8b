"""The order of the variables and their predictors, where the user sets them."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from raysynth.encoding.graph import Level
from raysynth.errors import InputError
from raysynth.groups.plan import RATIO, SIZE
from raysynth.survey.analysis import check_names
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
