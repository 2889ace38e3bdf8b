"""Numbers that are computed from others: their hidden variables, and the order that they need."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from raysynth.constraints.dependencies import Dependencies
from raysynth.constraints.forecast_search import find_forecast
from raysynth.constraints.formulas import gate_of
from raysynth.constraints.residuals import residual_of
from raysynth.disclosure.policy import Policy
from raysynth.encoding.graph import FREE, Level, gate_name, residual_name
from raysynth.survey.variable import Variable


@dataclass(frozen=True)
class ComputedNumbers:
    variables: Mapping[str, Variable]
    found: Dependencies
    gates: dict[str, Variable]

    @classmethod
    def of(cls, variables: Mapping[str, Variable], found: Dependencies) -> "ComputedNumbers":
        gates = {name: gate_of(variables, name, some) for name, some in found.formulas.items()}
        return cls(variables, found, gates)

    def add_forecasts(
        self,
        studied: Collection[str],
        bands: Mapping[str, Collection[str]],
        levels: Mapping[str, Level],
        weights: np.ndarray,
        households: np.ndarray,
        policy: Policy,
        rng: np.random.Generator,
    ) -> None:
        """A forecast rests on an earlier variable."""
        names = list(studied)
        for place, name in enumerate(names):
            if self.variables[name].numbers is not None and name not in self.found.forecasts:
                usable = self.found.usable(
                    name, self.found.predictors.get(name, names[:place]), levels
                )
                earlier = {n: self.variables[n] for n in usable if n not in bands.get(name, ())}
                numbers = self._free_numbers(name)
                if forecast := find_forecast(numbers, earlier, weights, households, policy, rng):
                    self.found.forecasts[name] = forecast

    def in_order(self) -> dict[str, Variable]:
        """All variables as they came, but each number after its parents, gate and residual."""
        ordered: dict[str, Variable] = {}

        def place(name: str) -> None:
            if name in ordered:
                return
            if parents := self.found.parents(name):
                for parent in filter(parents.__contains__, self.variables):
                    place(parent)
            if name in self.gates:
                ordered[gate_name(name)] = self.gates[name]
            if forecast := self.found.forecasts.get(name):
                numbers = self._free_numbers(name)
                ordered[residual_name(name)] = residual_of(forecast, numbers, self.variables)
            ordered[name] = self.variables[name]

        for name in self.variables:
            place(name)
        return ordered

    def _free_numbers(self, name: str) -> np.ndarray:
        """NaN where a formula gives the number."""
        numbers, gate = np.asarray(self.variables[name].numbers), self.gates.get(name)
        return np.where(gate.codes == gate.labels.index(FREE), numbers, np.nan) if gate else numbers
