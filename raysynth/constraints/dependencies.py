"""Which numbers are computed from which, while formulas and forecasts are being found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from raysynth.encoding.graph import Forecast, Formulas, Level, terms_of


@dataclass(frozen=True)
class Dependencies:
    formulas: Formulas = field(default_factory=dict)
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    predictors: dict[str, Sequence[str]] = field(default_factory=dict)  # by a setting or a rule

    def parents(self, name: str) -> set[str]:
        """The variables that must be drawn before it."""
        forecast, terms = self.forecasts.get(name), terms_of(*self.formulas.get(name, ()))
        return terms.union(forecast.parents if forecast else (), self.predictors.get(name, ()))

    def dependents(self, name: str) -> set[str]:
        """It and all that follow from it. As its parent, any of them would make a circle."""
        parents = {
            one: self.parents(one) for one in (*self.formulas, *self.forecasts, *self.predictors)
        }
        found = {name}
        while new := {one for one, own in parents.items() if own & found} - found:
            found |= new
        return found

    def usable(self, name: str, others: Iterable[str], levels: Mapping[str, Level]) -> list[str]:
        """Those of the same person, or of the household, that do not follow from this one."""
        barred, own = self.dependents(name), (Level.HOUSEHOLD, levels.get(name))
        return [n for n in others if n not in barred and levels.get(n, Level.HOUSEHOLD) in own]
