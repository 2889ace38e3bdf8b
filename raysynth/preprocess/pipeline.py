"""The preprocessing pipeline: from a survey to the training table and its constraints."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from raysynth.constraints.bands import find_bands
from raysynth.constraints.base import RuleSearch
from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.constraints.dependencies import Dependencies
from raysynth.constraints.formula_search import add_formulas, solved
from raysynth.constraints.product_search import add_products
from raysynth.constraints.written import parse_rule
from raysynth.disclosure.policy import MIN_HOUSEHOLDS, Policy
from raysynth.encoding.encoder import set_precisions
from raysynth.encoding.graph import (
    WEIGHT_CLASS,
    Level,
    VariableGraph,
    gate_name,
    residual_name,
    terms_of,
)
from raysynth.encoding.table import Protection, TrainingTable, encode_variables
from raysynth.errors import InputError
from raysynth.groups.layout import HouseholdLayout, lay_out, usable_sizes
from raysynth.groups.plan import GAP, HEAD, HouseholdPlan, carried_name
from raysynth.preprocess.computed import ComputedNumbers
from raysynth.preprocess.steering import check_preserved, check_steering, ordered
from raysynth.preprocess.weight_class import weight_classes
from raysynth.settings import Settings
from raysynth.survey.analysis import Analysis, Names
from raysynth.survey.members import owners, positions
from raysynth.survey.survey import Survey
from raysynth.survey.variable import Variable

MAX_STATES = 60_000  # every pair of them is judged


class EncodingSettings(Settings):
    unit: Literal["household", "person"] = "household"  # what is drawn, where both can be
    min_households: int = Field(MIN_HOUSEHOLDS, ge=MIN_HOUSEHOLDS)
    order: Names = ()  # the variables to draw first
    predictors: dict[str, Names] = Field(default_factory=dict)  # all that a variable may depend on
    preserve: tuple[Analysis, ...] = ()
    bins: int = Field(72, ge=2, le=512)
    learn_rules: bool = True
    no_rules_for: tuple[str, ...] = ()  # columns about which nothing is learned
    # A structural zero must be as unlikely as an empty cell that expects this many households.
    rule_evidence: float = Field(8.0, ge=3)

    @property
    def policy(self) -> Policy:
        return Policy(self.min_households)

    def check(self, survey: Survey) -> None:
        """Refuse a survey that these settings, or its own written rules, do not fit."""
        self.check_size(survey)
        most = len(survey) // self.min_households
        states = sum(
            min(most, len(one.labels) + self.bins * (one.numbers is not None))
            for one in survey.variables.values()
        )
        if states > MAX_STATES:
            raise InputError(
                f"the survey has about {states:,} codes and bins, and a model holds "
                f"{MAX_STATES:,}; drop columns, or lower the setting bins"
            )
        for name in self.no_rules_for:
            if name not in survey.variables:
                raise InputError(f"setting no_rules_for: {name!r} is not a modelled column")
        check_steering(self.order, self.predictors, survey)
        for index, analysis in enumerate(self.preserve):
            check_preserved(analysis, survey, self.policy, f"preserve.{index}")
        for text in survey.schema.rules:
            parse_rule(text, survey.variables).check(
                survey.variables, survey.households, self.policy
            )

    def draws_households(self, survey: Survey, sequential: bool) -> bool:
        wanted = sequential and self.unit == "household"
        return wanted and len(usable_sizes(survey, self.policy)) > 0

    def check_size(self, survey: Survey) -> None:
        if (households := int(survey.households.max()) + 1) < 4 * self.min_households:
            raise InputError(
                f"{households} households (or respondents) are too few to hide any of them; "
                f"min_households = {self.min_households} needs {4 * self.min_households}"
            )


class Preprocessed(NamedTuple):
    table: TrainingTable
    constraints: ConstraintSet
    plan: HouseholdPlan | None  # None where rows are persons alone
    margins: np.ndarray  # shares of all states: among all persons, then by position in a household
    protections: dict[str, Protection]
    person_weights: np.ndarray  # the table has those of the households


def preprocess(
    survey: Survey, settings: EncodingSettings, sequential: bool, rng: np.random.Generator
) -> Preprocessed:
    """Only a `sequential` generator can draw households, and condition on the weight's class."""
    policy, layout, numbers = settings.policy, None, survey.design.random_numbers
    variables, weights, households = survey.variables, survey.weights, survey.households
    heads = np.ones(len(survey), dtype=bool)
    ruled = survey.variables.keys() - settings.no_rules_for if settings.learn_rules else set()

    # 1. Lay households out as rows, with hidden variables that tie their members together.
    # Then put the variables in the user's order.
    if settings.draws_households(survey, sequential):
        layout = lay_out(survey, policy)
        variables, weights, households = layout.variables, layout.weights, owners(layout.sizes)
        heads = positions(layout.sizes) == 1
        numbers = None if numbers is None else numbers[layout.rows]
    levels = layout.levels if layout else {}
    names = ordered([*variables], settings.order, settings.predictors, levels)
    variables = {name: variables[name] for name in names}

    # 2. Find what must be known before binning: formulas, the edges of bands, and forecasts.
    studied = {name: variable for name, variable in variables.items() if name in ruled}
    found = _formulas(survey, studied, households, layout, settings, rng)
    bands = find_bands(studied, households, policy)
    breaks = {name: np.unique(np.concatenate([*codes.values()])) for name, codes in bands.items()}
    computed = ComputedNumbers.of(variables, found)
    computed.add_forecasts(studied, bands, levels, weights, households, policy, rng)

    # 3. Add the gates, the residuals and the weight's class, and put all in drawing order.
    variables = computed.in_order()
    if sequential:
        variables = {WEIGHT_CLASS: weight_classes(weights, households, policy), **variables}
    if levels:
        hidden = {f(name): one for name, one in levels.items() for f in (gate_name, residual_name)}
        levels = {WEIGHT_CLASS: Level.HOUSEHOLD} | levels | hidden

    # 4. Top-code, bin, and replace rare answers.
    encoders, states, protections = encode_variables(
        variables, weights, households, breaks, settings.bins, policy, rng
    )
    set_precisions(encoders, survey.schema)
    graph = VariableGraph(
        encoders, survey.variables, found.formulas, found.forecasts, levels or None
    )
    table = TrainingTable(graph, states, weights, households, heads, numbers)

    # 5. Learn the constraints, and the margins to calibrate to.
    exempt = {WEIGHT_CLASS, *(survey.variables.keys() - ruled)}
    banded = [(name, code) for name, codes in bands.items() for code in codes]
    measured = {name: one.numbers for name, one in studied.items() if one.numbers is not None}
    search = RuleSearch(table, measured, exempt, banded, settings.rule_evidence, policy)
    constraints = ConstraintSet.learn(search, survey.schema.rules)
    if layout:
        margins = layout.margins(table, policy)
    else:
        margins = np.concatenate([encoder.shares for encoder in encoders])[None]
    plan, weights = (layout.plan, layout.person_weights) if layout else (None, weights)
    return Preprocessed(table, constraints, plan, margins, protections, weights)


def _formulas(
    survey: Survey,
    studied: dict[str, Variable],
    households: np.ndarray,
    layout: HouseholdLayout | None,
    settings: EncodingSettings,
    rng: np.random.Generator,
) -> Dependencies:
    """Written equations, household totals and the age gap, and then what the numbers show."""
    levels, plan = (layout.levels, layout.plan) if layout else ({}, None)
    numeric = [name for name, one in survey.variables.items() if one.numbers is not None]
    numeric.sort(key=lambda name: levels.get(name, 0))
    rules = [parse_rule(text, survey.variables) for text in survey.schema.rules]
    known = solved((equation for rule in rules for equation in rule.equations), numeric)
    for one in plan.aggregates if plan else ():
        if one.result in numeric:
            known[one.result] = [{one.name: 1.0}]
    if plan and plan.age:
        known.setdefault(plan.age, [{carried_name(HEAD, plan.age): 1.0, GAP: 1.0}])
    # A written equation whose result is drawn before a term is only checked, row by row.
    known = {
        name: formulas
        for name, formulas in known.items()
        if all(levels.get(term, 0) <= levels.get(name, 0) for term in terms_of(*formulas))
    }
    numbers = {name: one.numbers for name, one in studied.items() if one.numbers is not None}
    found = Dependencies(known, predictors=dict(settings.predictors))
    for name in settings.predictors:
        if found.parents(name) & found.dependents(name):
            raise InputError(f"setting predictors.{name}: one of them is computed from {name!r}")
    for rule in rules:  # a derived column is drawn after the others of its rule, if it can be
        if rule.derived:
            name, others = rule.derived[0], sorted(rule.columns - {rule.derived[0]})
            if found.usable(name, others, levels) == others:
                found.predictors[name] = [*found.predictors.get(name, ()), *others]
                numbers.pop(name, None)
    add_products(found, numbers, households, levels, rng)
    add_formulas(found, numbers, households, levels, settings.policy, rng)
    return found
