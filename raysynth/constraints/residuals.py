"""Numbers that are drawn as a residual from a forecast: number = location + scale x residual.

Bins cannot hold a number to another more closely than they are wide. A generator therefore draws
the residual, a hidden variable with bins of its own, and the number is computed from it:

    gap       reported weight = measured weight + residual
    ratio     net pay = gross pay x residual
    share     minutes of work = (1440 - minutes of sleep) x residual
    range     latitude = the town's lowest + the town's extent x residual
    product   body mass index = 10000 x kilograms / centimetres^2 x residual, which is 1

Where the residual is blank, the number is drawn as any other.
"""

from collections.abc import Mapping

import numpy as np

from raysynth.constraints.base import Constraint, PartialRows
from raysynth.constraints.conditions import quoted_name
from raysynth.constraints.formula_search import step_of
from raysynth.encoding.graph import CONSTANT, Forecast, Formula, Node, evaluate, multiply
from raysynth.survey.variable import Variable

DIGITS = 5  # of a residual, counted from the first digit of its spread


class Residuals(Constraint):
    def compute(self, rows: PartialRows, node: Node, numbers: np.ndarray) -> None:
        if node.forecast and node.residual:
            variables = {name: rows.variable(name) for name in node.forecast.parents}
            location, scale = _location_and_scale(node.forecast, variables)
            drawn = location + scale * rows.numbers.get(node.residual.name, np.nan)
            np.copyto(numbers, drawn, where=np.isnan(numbers))

    def settle(
        self, rows: PartialRows, node: Node, wanted: np.ndarray, fixed: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """Scale a product's terms that are not fixed, the coarsest first."""
        if node.forecast is None or not node.is_product:
            return super().settle(rows, node, wanted, fixed)
        powers, step = node.forecast.base, 10.0**-node.encoder.decimals
        terms = [one for one in self.graph if one.name in node.forecast.parents]
        for term in sorted(terms, key=lambda one: one.encoder.decimals):
            self.compute(rows, node, results := np.full(len(rows), np.nan))
            off = (np.abs(wanted - results) > 0.51 * step) & (wanted > 0)
            off &= ~fixed[term.name] if term.name in fixed else True
            old = rows.numbers[term.name]
            exact = old[off] * (wanted[off] / results[off]) ** (1 / powers[term.name])
            new = term.encoder.nearest_allowed(exact)
            old[off] = np.where(new > 0, new, old[off])
        return np.abs(wanted - multiply(powers, rows.numbers)) > step

    def describe(self, hard_only: bool) -> list[str]:
        return [
            f"{quoted_name(name)} = {_spell(forecast.base)}"
            for name, forecast in self.graph.forecasts.items()
            if forecast.kind == "product"
        ]


def _spell(powers: Formula) -> str:
    text = f"{powers[CONSTANT]:g}"
    for term, power in powers.items():
        if term != CONSTANT:
            text += f" {'*' if power > 0 else '/'} {quoted_name(term)}" * int(abs(power))
    return text.removeprefix("1 * ")


def is_product(computed: np.ndarray, actual: np.ndarray, step: float) -> np.ndarray:
    """Equal but for rounding, of the result or of its terms."""
    return np.abs(computed - actual) <= 1.01 * step + 1e-3 * np.abs(actual)


def residual_of(
    forecast: Forecast, numbers: np.ndarray, variables: Mapping[str, Variable]
) -> Variable:
    """Blank where `numbers` is NaN, and for a 0 unless it is a share."""
    location, scale = _location_and_scale(forecast, variables)
    if forecast.kind == "product":
        follows = is_product(np.asarray(scale), numbers, step_of(np.nan_to_num(numbers)))
        return Variable.of_numbers(np.where(follows & (numbers > 0), 1, np.nan))
    residuals = (numbers - location) / np.where(scale == 0, np.inf, scale)
    if forecast.kind in ("share", "range"):
        residuals = residuals.clip(0, 1)
    if forecast.kind != "share":
        residuals[numbers == 0] = np.nan
    held = residuals[np.isfinite(residuals)]
    spread = np.ptp(np.quantile(held, [0.1, 0.9])) if len(held) else 0
    return Variable.of_numbers(residuals.round(max(0, DIGITS - int(np.log10(spread or 1)))))


def _location_and_scale(
    forecast: Forecast, variables: Mapping[str, Variable]
) -> tuple[np.ndarray | float, np.ndarray | float]:
    """NaN in a row without a forecast."""
    if forecast.kind == "range":
        by = variables[next(iter(forecast.parents))]
        ends = [forecast.ranges.get(label, (np.nan, np.nan)) for label in by.labels]
        low, high = np.array(ends)[by.codes].T
        return low, high - low
    numbers = {name: np.asarray(variables[name].numbers) for name in forecast.parents}
    if forecast.kind == "product":
        return 0.0, multiply(forecast.base, numbers)
    base = evaluate(forecast.base, numbers)
    if forecast.kind == "share":
        return 0.0, np.maximum(base, 0)
    base = np.where(base == 0, np.nan, base)
    return (base, 1.0) if forecast.kind == "gap" else (0.0, base)
