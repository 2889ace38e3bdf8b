"""From a survey to the table that generators learn from, and its logic."""

import numpy as np
from pydantic import Field

from raysynth.encoding.table import Table, encode_table
from raysynth.encoding.weight_class import WEIGHT_CLASS, weight_classes
from raysynth.errors import InputError
from raysynth.rules.bands import find_bands
from raysynth.rules.exclusions import find_exclusions
from raysynth.rules.formulas import find_formulas, gate_name, solved, with_gates
from raysynth.rules.logic import Logic
from raysynth.rules.written import parse_rule
from raysynth.settings import Settings
from raysynth.survey.survey import Survey
from raysynth.survey.variable import MIN_HOUSEHOLDS

MAX_STATES = 60_000  # every pair of them is judged


class EncodingSettings(Settings):
    min_households: int = Field(MIN_HOUSEHOLDS, ge=MIN_HOUSEHOLDS)
    bins: int = Field(72, ge=2, le=512)
    learn_rules: bool = True
    no_rules_for: tuple[str, ...] = ()  # columns about which nothing is learned
    # An empty cell is a rule if independence would put this many households there.
    rule_evidence: float = Field(8.0, ge=3)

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

    def check_size(self, survey: Survey) -> None:
        if (households := int(survey.households.max()) + 1) < 4 * self.min_households:
            raise InputError(
                f"{households} households (or respondents) are too few to hide any of them; "
                f"min_households = {self.min_households} needs {4 * self.min_households}"
            )


def learn(
    survey: Survey, settings: EncodingSettings, with_weight_class: bool, rng: np.random.Generator
) -> tuple[Table, Logic]:
    studied = {
        name: variable
        for name, variable in survey.variables.items()
        if settings.learn_rules and name not in settings.no_rules_for
    }
    numbers = {name: one.numbers for name, one in studied.items() if one.numbers is not None}
    rules = [parse_rule(text, survey.variables) for text in survey.schema.rules]
    numeric = [name for name, one in survey.variables.items() if one.numbers is not None]
    written = solved((equation for rule in rules for equation in rule.equations), numeric)
    formulas = find_formulas(numbers, written, survey.households, rng)
    variables = with_gates(survey.variables, formulas)
    if with_weight_class:
        classes = weight_classes(survey.weights, survey.households, settings.min_households)
        variables = {WEIGHT_CLASS: classes, **variables}
    bands = find_bands(studied)
    table = encode_table(
        variables,
        survey.weights,
        survey.households,
        {name: np.unique(np.concatenate([*codes.values()])) for name, codes in bands.items()},
        settings.bins,
        settings.min_households,
        rng,
    )
    ruled = {*studied, *map(gate_name, formulas)}
    exempt = np.array([name not in ruled for name in variables])
    index = {name: place for place, name in enumerate(variables)}
    banded = [(index[name], index[code]) for name, codes in bands.items() for code in codes]
    exclusions, firm = find_exclusions(table, settings.rule_evidence, exempt, banded)
    return table, Logic(table.encoders, exclusions, firm, formulas, survey.schema.rules)
