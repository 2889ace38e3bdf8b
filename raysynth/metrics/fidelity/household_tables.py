"""Errors of tables of households: their size, their composition, and pairs of members."""

from collections.abc import Callable

import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.household_view import HouseholdView, as_variables
from raysynth.survey.members import owners

Tabulated = tuple[np.ndarray, np.ndarray]  # some households' cells, and their weights

LARGEST = 12  # larger households count as of this size
COUNTED_ANSWERS = 6  # the commonest of each variable
AGE_BAND = 5  # years


def _error(sides: list[HouseholdView], table: Callable[..., Tabulated], *of: int) -> float:
    """The total variation between the two files' tables."""
    (real, real_weights), (other, other_weights) = (table(view, *of) for view in sides)
    if not (len(real) and len(other)):
        return float(len(real) != len(other))
    cells = np.unique(np.append(real, other), return_inverse=True)[1]
    signed = np.append(real_weights / real_weights.sum(), -other_weights / other_weights.sum())
    return float(np.abs(np.bincount(cells, signed)).sum() / 2)


def _sizes(view: HouseholdView) -> Tabulated:
    return np.minimum(view.sizes, LARGEST), view.weights


def _composition(view: HouseholdView, variable: int, level: int) -> Tabulated:
    """Size (up to 6) by the number of members (up to 3) who give this answer."""
    counts = np.bincount(owners(view.sizes), view.rows.levels[variable] == level)
    return 4 * np.minimum(view.sizes, 6) + np.minimum(counts, 3), view.weights


def _pairs(view: HouseholdView, variable: int) -> Tabulated:
    heads, levels = view.heads[view.sizes > 1], view.rows.levels[variable].astype(np.int64)
    return (levels[heads] << 32) + levels[heads + 1], view.weights[view.sizes > 1]


def _ages(view: HouseholdView) -> Tabulated:
    structure, variables, couples = view.structure, as_variables(view.rows), view.sizes > 1
    if structure.role:
        seconds = variables[structure.role].take(view.heads + couples)
        couples &= seconds.codes_in(structure.roles[1:2], 1) == 0
    ages = np.nan_to_num(np.asarray(variables[str(structure.age)].numbers)) // AGE_BAND
    heads = view.heads[couples]
    return 1_000 * ages[heads] + ages[heads + 1], view.weights[couples]


def _compute(case: Case) -> Result:
    sides = [HouseholdView.of(rows, case.reference) for rows in (case.real, case.synthetic)]
    real = sides[0]
    result = Result({"household_size_tvd": _error(sides, _sizes)}, reason="no such variable")
    names, shared = enumerate(real.rows.scheme.names), real.structure.shared
    pairs = {name: _error(sides, _pairs, index) for index, name in names if name not in shared}
    compositions = [
        _error(sides, _composition, variable, level)
        for variable in real.tied()
        for level in np.argsort(-np.bincount(real.rows.levels[variable]))[:COUNTED_ANSWERS]
    ]
    for name, errors in (("composition_tvd", compositions), ("member_pair_tvd", [*pairs.values()])):
        if errors:
            result.values[name] = float(np.mean(errors))
    if real.structure.age:
        result.values["partner_age_tvd"] = _error(sides, _ages)
    sizes, weights = _sizes(real)
    safe = case.real.scheme.policy.safe_cells(sizes, np.arange(len(sizes)), weights, LARGEST + 1)
    # Shares are of the sizes that are shown, so that the others cannot be had by subtraction.
    totals = (np.bincount(*_sizes(one), minlength=LARGEST + 1) * safe for one in sides)
    common, shares = np.flatnonzero(safe), [(one / (one.sum() or 1)).round(3) for one in totals]
    result.details = {
        "sizes": [[int(size), shares[0][size], shares[1][size]] for size in common],
        "largest": LARGEST,
        "pairs": pairs,
        "role": real.structure.role,
        "age": real.structure.age,
    }
    return result


METRIC = Metric(
    "Tables of households",
    "households",
    "Households count under their own weights, and each error is a total variation. Members are "
    "ordered by role and then by age, where the survey has these. Composition crosses a "
    "household's size with how many members give an answer, for the variables that tie members "
    "most. Pairs cross the first two members on each variable. Ages are in bands of "
    f"{AGE_BAND} years; without roles, the two eldest stand for head and partner.",
    _compute,
    {
        "household_size_tvd": Measure("Error in household size", percent=True),
        "composition_tvd": Measure("Error in composition", percent=True),
        "member_pair_tvd": Measure("Error in pairs of members", percent=True),
        "partner_age_tvd": Measure("Error in head's by partner's age", percent=True),
    },
    counts_rows=True,
    charts_yardstick=True,
)
