"""From a survey to the table that generators learn from, and its logic."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from raysynth.constraints.bands import find_bands
from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.constraints.formulas import (
    Formulas,
    find_formulas,
    gate_name,
    solved,
    terms_of,
    with_gates,
)
from raysynth.constraints.structural_zeros import find_exclusions
from raysynth.constraints.written import parse_rule
from raysynth.disclosure.policy import MIN_HOUSEHOLDS, Policy
from raysynth.encoding.encoder import set_precisions
from raysynth.encoding.table import Table, encode_table
from raysynth.errors import InputError
from raysynth.groups.layout import lay_out, usable_sizes
from raysynth.groups.plan import GAP, HEAD, Plan, Stage, carried_name
from raysynth.preprocess.weight_class import WEIGHT_CLASS, weight_classes
from raysynth.settings import Settings
from raysynth.survey.members import owners
from raysynth.survey.survey import Survey
from raysynth.survey.variable import Variable

MAX_STATES = 60_000  # every pair of them is judged


class EncodingSettings(Settings):
    unit: Literal["household", "person"] = "household"  # what is drawn, where both can be
    min_households: int = Field(MIN_HOUSEHOLDS, ge=MIN_HOUSEHOLDS)
    bins: int = Field(72, ge=2, le=512)
    learn_rules: bool = True
    no_rules_for: tuple[str, ...] = ()  # columns about which nothing is learned
    # An empty cell is a rule if independence would put this many households there.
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
        for text in survey.schema.rules:
            parse_rule(text, survey.variables).check(survey.variables)

    def draws_households(self, survey: Survey, sequential: bool) -> bool:
        wanted = sequential and self.unit == "household"
        return wanted and len(usable_sizes(survey, self.policy)) > 0

    def check_size(self, survey: Survey) -> None:
        if (households := int(survey.households.max()) + 1) < 4 * self.min_households:
            raise InputError(
                f"{households} households (or respondents) are too few to hide any of them; "
                f"min_households = {self.min_households} needs {4 * self.min_households}"
            )


class Learned(NamedTuple):
    table: Table
    logic: ConstraintSet
    # Rows of shares of all states: among all persons, and then at each position in a household.
    margins: np.ndarray


def learn(
    survey: Survey, settings: EncodingSettings, sequential: bool, rng: np.random.Generator
) -> Learned:
    """A sequential generator gets the weight's class first, and learns any households."""
    policy, layout, lots = settings.policy, None, survey.design.random_numbers
    variables, weights, households = survey.variables, survey.weights, survey.households
    if settings.draws_households(survey, sequential):
        layout = lay_out(survey, policy)
        variables, weights, households = layout.variables, layout.weights, owners(layout.sizes)
        lots = None if lots is None else lots[layout.rows]
    plan = layout.plan if layout else None
    studied = {
        name: variable
        for name, variable in variables.items()
        if name in survey.variables and settings.learn_rules and name not in settings.no_rules_for
    }
    formulas = _formulas(survey, studied, households, plan, policy, rng)
    ruled = {*studied, *map(gate_name, formulas), *(variables.keys() - survey.variables.keys())}
    variables = with_gates(variables, formulas)
    if sequential:
        variables = {WEIGHT_CLASS: weight_classes(weights, households, policy), **variables}
    bands = find_bands(studied, households, policy)
    breaks = {name: np.unique(np.concatenate([*codes.values()])) for name, codes in bands.items()}
    table = encode_table(variables, weights, households, breaks, settings.bins, policy, rng)
    set_precisions(table.encoders, survey.schema)
    exempt = np.array([name not in ruled for name in variables])
    index = {name: place for place, name in enumerate(variables)}
    banded = [(index[name], index[code]) for name, codes in bands.items() for code in codes]
    exclusions, firm = find_exclusions(table, settings.rule_evidence, exempt, banded, policy)
    margins = np.concatenate([encoder.shares for encoder in table.encoders])[None]
    if layout and plan:
        stages = {gate_name(name): plan.stages[name] for name in formulas} | plan.stages
        plan = replace(plan, stages={name: stages.get(name, Stage.HOUSEHOLD) for name in variables})
        margins = layout.margins(table, plan, policy)
    logic = ConstraintSet(table.encoders, exclusions, firm, formulas, survey.schema.rules, plan)
    return Learned(replace(table, lots=lots), logic, margins)


def _formulas(
    survey: Survey,
    studied: dict[str, Variable],
    households: np.ndarray,
    plan: Plan | None,
    policy: Policy,
    rng: np.random.Generator,
) -> Formulas:
    stages = plan.stages if plan else {}
    numeric = [name for name, one in survey.variables.items() if one.numbers is not None]
    numeric.sort(key=lambda name: stages.get(name, 0))
    rules = [parse_rule(text, survey.variables) for text in survey.schema.rules]
    known = solved((equation for rule in rules for equation in rule.equations), numeric)
    for one in plan.aggregates if plan else ():
        if one.result in numeric:
            known[one.result] = [{one.name: 1.0}]
    if plan and plan.age:
        known.setdefault(plan.age, [{carried_name(HEAD, plan.age): 1.0, GAP: 1.0}])
    # A written equation that ties stages the wrong way round is left to the check of each row.
    known = {
        name: formulas
        for name, formulas in known.items()
        if all(stages.get(term, 0) <= stages.get(name, 0) for term in terms_of(*formulas))
    }
    numbers = {name: one.numbers for name, one in studied.items() if one.numbers is not None}
    return find_formulas(numbers, known, households, stages, policy, rng)
