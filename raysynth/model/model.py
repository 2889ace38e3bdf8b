"""A fitted model: all that is needed to draw rows."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysynth.calibration.tilts import Tilts
from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.encoding.table import Protection
from raysynth.generators import generator_class
from raysynth.generators.base import Arrays, ModelSettings
from raysynth.groups.plan import POSITION
from raysynth.preprocess.pipeline import Learned
from raysynth.preprocess.weight_class import WEIGHT_CLASS
from raysynth.sampling.sampler import Sampler
from raysynth.schema import Schema
from raysynth.survey.survey import Survey

LISTED_COLUMNS = 5


@dataclass(frozen=True)
class Model:
    name: str
    settings: ModelSettings
    schema: Schema
    variables: list[str]
    rows: int
    population: float
    class_shares: list[float]  # of the sample, by weight class
    protections: dict[str, Protection]
    logic: ConstraintSet
    margins: np.ndarray
    arrays: Arrays
    tilts: Tilts

    @classmethod
    def of(
        cls,
        name: str,
        settings: ModelSettings,
        survey: Survey,
        learned: Learned,
        arrays: Arrays,
        tilts: Tilts,
    ) -> "Model":
        table, logic, margins = learned
        firsts = table.states[logic.index[POSITION]] == 0 if logic.plan else slice(None)
        classes = table.states[0, firsts if table.encoders[0].name == WEIGHT_CLASS else slice(0)]
        return cls(
            name,
            settings,
            survey.schema.restricted_to({e.name: e.labels for e in table.encoders}),
            list(survey.variables),
            len(survey),
            survey.population,
            (np.bincount(classes) / max(1, len(classes))).tolist(),
            {key: one for key, one in table.protections.items() if key in survey.variables},
            logic,
            margins,
            arrays,
            tilts,
        )

    @cached_property
    def sampler(self) -> Sampler:
        generator = generator_class(self.name)(self.settings, self.logic.encoders)
        return Sampler(generator, self.arrays, self.logic, self.tilts, self.margins, self.variables)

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
        return notes

    def _household_notes(self) -> list[str]:
        if plan := self.logic.plan:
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
