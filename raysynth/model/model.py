"""A fitted model: all that is needed to draw rows."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysynth.calibration.estimands import Preserved
from raysynth.calibration.tables import Tables
from raysynth.calibration.tilting import Tilting
from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.encoding.graph import WEIGHT_CLASS, VariableGraph
from raysynth.encoding.table import Protection
from raysynth.generators import generator_class
from raysynth.generators.base import Arrays, Generator, ModelSettings
from raysynth.groups.plan import HouseholdPlan
from raysynth.preprocess.pipeline import Preprocessed
from raysynth.schema import Schema
from raysynth.survey.survey import Survey

LISTED_COLUMNS = 5


@dataclass(frozen=True)
class Model:
    name: str
    settings: ModelSettings
    schema: Schema
    variables: list[str]  # the survey's own, without the hidden ones
    rows: int  # of the survey
    population: float
    class_shares: list[float]  # of the sample, by weight class
    protections: dict[str, Protection]
    broken_rules: dict[str, int]  # real rows, for each rule that enough households break to say so
    constraints: ConstraintSet
    plan: HouseholdPlan | None  # None where rows are persons alone
    margins: np.ndarray
    arrays: Arrays  # the generator's
    tilting: Tilting
    tables: Tables
    preserved: Preserved

    @classmethod
    def of(
        cls,
        name: str,
        settings: ModelSettings,
        survey: Survey,
        preprocessed: Preprocessed,
        arrays: Arrays,
        tilting: Tilting,
        tables: Tables,
        preserved: Preserved,
    ) -> "Model":
        table, constraints, plan, margins, protections, _ = preprocessed
        graph, class_shares = table.graph, []
        if WEIGHT_CLASS in graph:
            classes = table.states[graph[WEIGHT_CLASS].place, table.heads]
            class_shares = (np.bincount(classes) / len(classes)).tolist()
        broken = {rule.text: rule.broken(survey.variables) for rule in constraints.rules}
        shown = (
            t for t, rows in broken.items() if settings.policy.is_frequent(survey.households[rows])
        )
        return cls(
            name,
            settings,
            survey.schema.restricted_to({node.name: node.encoder.labels for node in graph}),
            list(survey.variables),
            len(survey),
            survey.population,
            class_shares,
            {key: one for key, one in protections.items() if key in survey.variables},
            {text: int(broken[text].sum()) for text in shown},
            constraints,
            plan,
            margins,
            arrays,
            tilting,
            tables,
            preserved,
        )

    @property
    def graph(self) -> VariableGraph:
        return self.constraints.graph

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """Those that each variable can be drawn with."""
        return {node.name: node.encoder.labels for node in self.graph}

    @cached_property
    def generator(self) -> Generator:
        return generator_class(self.name)(self.settings, self.graph.encoders)

    def notes(self) -> list[str]:
        notes = self._household_notes()
        moved = {name: one.moved for name, one in self.protections.items() if one.moved}
        if moved:
            most = sorted(moved, key=moved.__getitem__, reverse=True)[:LISTED_COLUMNS]
            shares = ", ".join(f"{name} {moved[name]:.1%}" for name in most)
            notes.append(
                f"Replaced rare answers in {_columns(moved)}. Weight moved, rounded up: {shares}."
            )
        if capped := [name for name, one in self.protections.items() if one.capped]:
            notes.append(f"Capped the extremes of {_columns(capped)}.")
        if shifted := [name for name, one in self.protections.items() if not one.mean_kept]:
            notes.append(f"Capping moved the mean by over 1% in: {', '.join(shifted)}.")
        for text, rows in self.broken_rules.items():
            notes.append(f"Kept the rule {text!r}, although {rows:,} real rows break it.")
        for title in self.preserved.partly:
            notes.append(f"Preserved {title} only in the domains that are large enough to show.")
        return notes

    def _household_notes(self) -> list[str]:
        if plan := self.plan:
            left_out = f"Left out households of rare sizes, with {plan.left_out:.1%} of the rows."
            return [left_out] if plan.left_out else []
        if not self.schema.names("household") or self.settings.unit == "person":
            return []
        why = f"Model {self.name!r} cannot draw households"
        if generator_class(self.name).sequential:
            why = "Too few households have a common size of 2 or more to be learned"
        return [f"{why}, so rows are persons alone, without a household identifier."]


def _columns(names: Sized) -> str:
    return f"{len(names)} column{'s' * (len(names) > 1)}"
