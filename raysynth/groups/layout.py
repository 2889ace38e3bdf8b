"""A survey's households as the rows that a generator learns from."""

from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.encoding.graph import Level
from raysynth.encoding.table import TrainingTable
from raysynth.groups.plan import GAP, GENERATION, RATIO, SIZE, HouseholdPlan, context_within
from raysynth.groups.pointers import find_pointers, repointed
from raysynth.groups.structure import HouseholdStructure
from raysynth.groups.ties import find_carried, follows_from
from raysynth.survey.members import first_rows, member_rows, owners, positions, weight_is_shared
from raysynth.survey.survey import Survey
from raysynth.survey.variable import Variable

LARGEST = 40  # members; larger groups are no households
MOST_LEFT_OUT = 0.25  # of the persons
LEAST_AT_POSITION = 300  # households, for members at a position to have margins of their own
RATIO_DECIMALS = 3
MOST_SUMMED = 3  # members' amounts that later members see for the sake of a total


@dataclass(frozen=True)
class HouseholdLayout:
    variables: dict[str, Variable]  # in drawing order
    weights: np.ndarray  # of each row's household
    person_weights: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray  # of the survey
    levels: dict[str, Level]  # of the variables
    plan: HouseholdPlan

    def margins(self, table: TrainingTable, policy: Policy) -> np.ndarray:
        """The shares of all states: among all persons, then at each position in the household.

        A share that is rare at its position is NaN.
        """
        places = positions(self.sizes)
        counted = max(1, int((np.bincount(places) >= LEAST_AT_POSITION).sum()))
        groups = [places > 0, *(places == place for place in range(1, counted + 1))]
        parts = []
        for node, states in zip(table.graph, table.states, strict=True):
            encoder, personal = node.encoder, node.level == Level.MEMBER and node.name != RATIO
            shares = np.empty((len(groups), encoder.size))
            for place, rows in enumerate(groups):
                weights = (self.person_weights if personal or not place else self.weights)[rows]
                cells, homes = states[rows], table.households[rows]
                shares[place] = policy.cell_shares(cells, homes, weights, encoder.size)
                if place:
                    shares[place, ~policy.frequent_cells(cells, homes, encoder.size)] = np.nan
            parts.append(shares)
        return np.hstack(parts)


def usable_sizes(survey: Survey, policy: Policy) -> np.ndarray:
    """The household sizes that are not rare. None at all, if these leave too little to learn."""
    counts = np.bincount(np.bincount(survey.households))[: LARGEST + 1]
    sizes = np.flatnonzero(policy.censored(counts))
    enough = counts[sizes].sum() >= 4 * policy.min_households and (sizes > 1).any()
    return (
        sizes
        if enough and counts[sizes] @ sizes >= (1 - MOST_LEFT_OUT) * len(survey)
        else sizes[:0]
    )


def lay_out(survey: Survey, policy: Policy) -> HouseholdLayout:
    """Order each household's members, sort the variables into levels, and add hidden ones."""
    structure, pointers = HouseholdStructure.of(survey, policy), find_pointers(survey, policy)
    if pointers:  # renumbering members would change the distribution of these columns
        order = structure.numbered_order(survey)
    else:
        order = structure.order(survey.variables, survey.households)
    rows, sizes, scale = _common_households(survey, order, policy)
    own, heads = owners(sizes), first_rows(sizes)
    person_weights, weights = (w[rows] * scale for w in (survey.weights, survey.household_weights))
    ratios = person_weights / weights
    members = {name: one.take(rows) for name, one in survey.variables.items()}
    for name in pointers:
        members[name] = repointed(members[name], survey.person_numbers[rows], sizes)

    shared = {name: members.pop(name).take(heads) for name in structure.shared}
    further = [name for name in shared if name not in survey.answers]
    for name in further:
        numbers = np.round(np.asarray(shared[name].numbers) * ratios[heads], RATIO_DECIMALS)
        shared[name] = replace(shared[name], numbers=numbers)
    plain = survey.answers.keys() - survey.schema.names("date")  # a date of birth repeats the age
    answers = {name: one for name, one in members.items() if name in plain}
    # Later members also see the amounts that are summed, or totals would spread too little.
    summed = dict.fromkeys(one.source for one in structure.aggregates if one.kind != "count")
    always = filter(None, (structure.role, structure.age, *list(summed)[:MOST_SUMMED]))
    carried = find_carried(
        answers, (one.take(own) for one in shared.values()), sizes, dict.fromkeys(always)
    )
    if age := structure.age if structure.age in carried else None:
        members = _with_gap(members, age, survey.schema.names("date"), sizes)
    if weight_is_shared(survey.weights, survey.households):
        person_weights = weights
    else:
        members = {RATIO: Variable.of_numbers(np.round(ratios, RATIO_DECIMALS)), **members}

    totals = {one.name: one.values(members, sizes) for one in structure.aggregates}
    amounts = [totals[one.name] for one in structure.aggregates if one.kind != "count"]
    amounts += [total / sizes for total in amounts]
    results = {one.result for one in structure.aggregates}
    closing = {
        name: shared.pop(name)
        for name in structure.shared
        if name in results or any(follows_from(shared[name], total) for total in amounts)
    }
    by_level = {
        Level.HOUSEHOLD: {SIZE: Variable.of_numbers(sizes), **shared},
        Level.CONTEXT: context_within({name: members[name] for name in carried}, sizes),
        Level.MEMBER: members,
        Level.TOTALS: {name: Variable.of_numbers(total) for name, total in totals.items()},
        Level.CLOSING: closing,
    }
    variables = {
        name: one if level in (Level.CONTEXT, Level.MEMBER) else one.take(own)
        for level, some in by_level.items()
        for name, one in some.items()
    }
    left_out = ~np.isin(np.arange(len(survey)), rows)
    levels = {name: level for level, some in by_level.items() for name in some}
    plan = HouseholdPlan(
        carried,
        structure.aggregates,
        (structure.role, structure.roles[0]) if structure.role and structure.one_head else None,
        age,
        further,
        policy.shown_share(left_out, survey.households, np.ones(len(survey))),
    )
    return HouseholdLayout(variables, weights, person_weights, sizes, rows, levels, plan)


def _with_gap(
    members: dict[str, Variable], age: str, dates: list[str], sizes: np.ndarray
) -> dict[str, Variable]:
    """The gap and the age go before any date, which may be one of birth."""
    ages = np.asarray(members[age].numbers)
    gaps = ages - np.repeat(ages[first_rows(sizes)], sizes)
    near = (positions(sizes) > 1) & (np.abs(gaps) <= GENERATION)
    before = takewhile(lambda name: name not in (age, *dates), members)
    gap = Variable.of_numbers(np.where(near, gaps, np.nan))
    return {**{name: members[name] for name in before}, GAP: gap, age: members[age], **members}


def _common_households(
    survey: Survey, order: np.ndarray, policy: Policy
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ordered rows and the sizes of the households of a common size, and a factor on each
    row's weight. The persons of the others are made up for by households of the nearest size."""
    sizes, usable = np.bincount(survey.households), usable_sizes(survey, policy)
    nearest = np.abs(sizes[:, None] - usable).argmin(axis=1)
    kept, persons = np.isin(sizes, usable), np.bincount(survey.households, survey.weights)
    factors = np.bincount(nearest, persons) / np.bincount(nearest[kept], persons[kept])
    rows = order[member_rows(sizes, np.flatnonzero(kept))]
    return rows, sizes[kept], np.repeat(factors[nearest[kept]], sizes[kept])
