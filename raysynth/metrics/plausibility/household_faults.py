"""Households that cannot be: with two heads, two regions, a wrong total or unheard-of members."""

from dataclasses import replace

import numpy as np

from raysynth.groups.aggregates import as_numbers
from raysynth.groups.structure import count_holders, varies
from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.household_view import HouseholdView, as_variables
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.plausibility.impossible import IMPOSSIBLE, find_unseen
from raysynth.survey.members import owners, positions

BAD_PAIR = "A member and the head are an impossible pair"


def _faults(view: HouseholdView) -> dict[str, np.ndarray]:
    """Flags of households, by what is wrong with them."""
    structure, variables, sizes = view.structure, as_variables(view.rows), view.sizes
    shared = [variables[name].answer_ids() for name in structure.shared if name in variables]
    faults = {"Members differ in a household's answer": [varies(ids, sizes) for ids in shared]}
    if structure.role:
        heads = count_holders(variables[structure.role], structure.roles[0], sizes)
        faults["No head, or several"] = [heads != 1]
    for one in structure.aggregates:
        result = variables[one.result].take(view.heads)
        stated = one.always | ~np.isnan(as_numbers(result))
        wrong = stated & ~one.holds(one.values(variables, sizes), result)
        faults[f"{one.result} is not the members' {one.kind}"] = [wrong]
    return {fault: np.any(flags, axis=0) for fault, flags in faults.items() if flags}


def _with_heads(view: HouseholdView, tied: list[int]) -> CodedRows:
    """A row for each member but the head: the head's levels of `tied`, and then the member's."""
    others = np.flatnonzero(positions(view.sizes) > 1)
    levels, households = view.rows.levels[tied], owners(view.sizes)[others]
    beside = np.vstack([levels[:, view.heads[households]], levels[:, others]]).copy("C")
    return replace(view.rows.take(others), levels=beside, households=households)


def _compute(case: Case) -> Result:
    real = HouseholdView.of(case.real.joined(case.reference.holdout_rows), case.reference)
    views = real, HouseholdView.of(case.synthetic, case.reference)
    faults, name = [_faults(view) for view in views], "impossible_household_share"
    if tied := real.tied():
        members = [_with_heads(view, tied) for view in views]
        unseen = find_unseen(*members)
        for side, flags in enumerate((unseen.real, unseen.synthetic)):
            homes, count = members[side].households[flags >= IMPOSSIBLE], len(views[side].sizes)
            faults[side][BAD_PAIR] = np.isin(np.arange(count), homes)
    yardstick, value = (
        float(view.weights @ np.any([np.zeros(len(view.sizes)), *found.values()], 0))
        for view, found in zip(views, faults, strict=True)
    )
    shares = {fault: float(views[1].weights @ flags) for fault, flags in faults[1].items()}
    return Result({name: value}, {"faults": shares}, {name: yardstick})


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
