"""Which numbers are computed from which, while formulas and forecasts are being found."""

from dataclasses import dataclass, field

from raysynth.encoding.graph import Forecast, Formulas, terms_of


@dataclass(frozen=True)
class Dependencies:
    formulas: Formulas = field(default_factory=dict)
    forecasts: dict[str, Forecast] = field(default_factory=dict)

    def parents(self, name: str) -> set[str]:
        forecast = self.forecasts.get(name)
        return terms_of(*self.formulas.get(name, ())) | (forecast.parents if forecast else set())

    def dependents(self, name: str) -> set[str]:
        """It and all that follow from it. As its parent, any of them would make a circle."""
        parents = {one: self.parents(one) for one in (*self.formulas, *self.forecasts)}
        found = {name}
        while new := {one for one, own in parents.items() if own & found} - found:
            found |= new
        return found
