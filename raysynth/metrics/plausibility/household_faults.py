"""Households that cannot be: with two heads, two regions, a wrong total or unheard-of members."""

from dataclasses import replace

import numpy as np

from raysynth.groups.aggregates import as_numbers
from raysynth.groups.structure import count_holders, varies
from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.household_view import HouseholdView
from raysynth.metrics.core.rows import Rows
from raysynth.metrics.plausibility.impossible import IMPOSSIBLE, find_unseen
from raysynth.survey.members import owners, positions


def _faults(homes: HouseholdView) -> dict[str, np.ndarray]:
    """Flags of households, by what is wrong with them."""
    structure, variables, sizes = homes.structure, homes.variables, homes.sizes
    shared = [variables[name].answer_ids() for name in structure.shared if name in variables]
    faults = {"Members differ in a household's answer": [varies(ids, sizes) for ids in shared]}
    if structure.role:
        heads = count_holders(variables[structure.role], structure.roles[0], sizes)
        faults["No head, or several"] = [heads != 1]
    for one in structure.aggregates:
        result = variables[one.result].take(homes.heads)
        stated = one.always | ~np.isnan(as_numbers(result))
        wrong = stated & ~one.holds(one.values(variables, sizes), result)
        faults[f"{one.result} is not the members' {one.kind}"] = [wrong]
    return {fault: np.any(flags, axis=0) for fault, flags in faults.items() if flags}


def _with_heads(homes: HouseholdView, tied: list[int]) -> Rows:
    """Each further member's levels beside the head's."""
    others = np.flatnonzero(positions(homes.sizes) > 1)
    levels, households = homes.rows.levels[tied], owners(homes.sizes)[others]
    beside = np.vstack([levels[:, homes.heads[households]], levels[:, others]])
    return replace(
        homes.rows.take(others), levels=np.ascontiguousarray(beside), households=households
    )


def _compute(case: Case) -> Result:
    real = HouseholdView.of(case.real.joined(case.reference.holdout_rows), case.reference)
    sides = real, HouseholdView.of(case.synthetic, case.reference)
    faults = [_faults(one) for one in sides]
    if tied := real.tied():
        members = [_with_heads(one, tied) for one in sides]
        unseen = find_unseen(*members)
        for found, flags, rows, homes in zip(
            faults, (unseen.real, unseen.synthetic), members, sides, strict=True
        ):
            counts = np.bincount(rows.households, flags >= IMPOSSIBLE, len(homes.sizes))
            found["A member and the head are an impossible pair"] = counts > 0
    yardstick, value = (
        {
            "impossible_household_share": float(
                homes.weights @ np.any([homes.sizes < 0, *found.values()], 0)
            )
        }
        for homes, found in zip(sides, faults, strict=True)
    )
    shares = {fault: float(sides[1].weights @ flags) for fault, flags in faults[1].items()}
    return Result(value, {"faults": shares}, yardstick)


METRIC = Metric(
    "Impossible households",
    "households",
    "A household is impossible if it breaks what holds in nearly all real ones (shared answers, "
    "one head, totals over the members), or if a member and the head make an impossible pair on "
    "the variables that tie members most. The yardstick judges each real household by the others.",
    _compute,
    {"impossible_household_share": Measure("Impossible households", percent=True)},
    against="own",
    counts_rows=True,
)
