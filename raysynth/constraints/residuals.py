"""Numbers that are drawn as a residual from a forecast: number = location + scale x residual.

Bins cannot hold a number to another more closely than they are wide. A generator therefore draws
the residual, a hidden variable with bins of its own, and the number is computed from it:

    gap       reported weight = measured weight + residual
    ratio     net pay = gross pay x residual
    share     minutes of work = (1440 - minutes of sleep) x residual
    range     latitude = the town's lowest + the town's extent x residual

Where the residual is blank, the number is drawn as any other.
"""

from collections.abc import Mapping

import numpy as np

from raysynth.constraints.base import Constraint, PartialRows
from raysynth.encoding.graph import Forecast, Node, evaluate
from raysynth.survey.variable import Variable

DIGITS = 5  # of a residual, counted from the first digit of its spread


class Residuals(Constraint):
    def compute(self, rows: PartialRows, node: Node, numbers: np.ndarray) -> None:
        if node.forecast and node.residual:
            variables = {name: rows.variable(name) for name in node.forecast.parents}
            location, scale = _location_and_scale(node.forecast, variables)
            drawn = location + scale * rows.numbers.get(node.residual.name, np.nan)
            np.copyto(numbers, drawn, where=np.isnan(numbers))


def residual_of(
    forecast: Forecast, numbers: np.ndarray, variables: Mapping[str, Variable]
) -> Variable:
    """Blank where `numbers` is NaN, and for a 0 unless it is a share."""
    location, scale = _location_and_scale(forecast, variables)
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
    base = evaluate(forecast.base, {n: np.asarray(variables[n].numbers) for n in forecast.parents})
    if forecast.kind == "share":
        return 0.0, np.maximum(base, 0)
    base = np.where(base == 0, np.nan, base)
    return (base, 1.0) if forecast.kind == "gap" else (0.0, base)
