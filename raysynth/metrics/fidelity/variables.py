"""Each variable on its own: total variation, Kolmogorov-Smirnov, and what the figures show."""

from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.rows import CodedRows
from raysynth.survey.estimators import Distribution
from raysynth.survey.variance import share_variances


class VariableFit(TypedDict):
    variable: str
    tvd: float
    surprise: float
    lost: float
    ks: NotRequired[float]  # of a numeric variable
    bars: NotRequired[list[dict[str, Any]]]  # each an answer, with its real and synthetic share


def kolmogorov_smirnov(real: Distribution, synthetic: Distribution) -> float:
    if not len(synthetic.values):
        return 1.0
    values = np.append(real.values, synthetic.values)
    return float(np.abs(real.at_most(values) - synthetic.at_most(values)).max())


def _bars(real: CodedRows, variable: int, ours: np.ndarray, theirs: np.ndarray) -> list[Any]:
    shown, coding = real.charted(variable, len(ours)), real.scheme.codings[variable]
    bars = [
        {"answer": coding.describe(level), "real": ours[level], "synthetic": theirs[level]}
        for level in np.flatnonzero(shown).tolist()
    ]
    rest = {"answer": None, "real": ours[~shown].sum(), "synthetic": theirs[~shown].sum()}
    return [*bars, rest] if bars and (rest["real"] or rest["synthetic"]) else bars


def _surprise(tvd: float, errors: np.ndarray) -> float:
    """The z-score of a total variation, were each gap normal with this standard error.

    Gaps sum to 0, so among L effective levels their sum's variance grows by L / (L - 1).
    """
    levels = max(2.0, errors.sum() ** 2 / (errors @ errors))
    spread = np.sqrt((1 - 2 / np.pi) * (errors @ errors) * levels / (levels - 1)) / 2
    return max(0.0, (tvd - np.sqrt(2 / np.pi) * errors.sum() / 2) / spread)


def _compare(case: Case, variable: int) -> VariableFit:
    sides = case.real, case.synthetic
    size = max(side.levels[variable].max() for side in sides) + 1
    ours, theirs = (np.bincount(side.levels[variable], side.weights, size) for side in sides)
    pooled = (ours + theirs) / 2
    variance = sum(
        # The pooled binomial variance is a floor, as an answer that a file lacks has none there.
        np.maximum(
            share_variances(side.levels[variable], side.households, side.weights, size),
            pooled * (1 - pooled) * (side.weights @ side.weights),
        )
        for side in sides
    )
    tvd = np.abs(ours - theirs).sum() / 2
    found: VariableFit = {
        "variable": case.real.scheme.names[variable],
        "tvd": tvd,
        "surprise": _surprise(tvd, np.sqrt(variance)) if tvd > 1e-12 else 0.0,
        "lost": ours[case.real.common(variable, size) & (theirs == 0)].sum(),
    }
    if case.real.scheme.codings[variable].scale:
        real, synthetic = (Distribution.of(side.number(variable), side.weights) for side in sides)
        if len(real.values):
            found["ks"] = kolmogorov_smirnov(real, synthetic)
    if case.detailed:
        found["bars"] = _bars(case.real, variable, ours, theirs)
    return found


def _compute(case: Case) -> Result:
    found = [_compare(case, variable) for variable in range(len(case.real.levels))]
    keys: tuple[Literal["tvd", "surprise", "lost"], ...] = "tvd", "surprise", "lost"
    values = {f"{key}_max": max(one[key] for one in found) for key in keys}
    if distances := [one["ks"] for one in found if "ks" in one]:
        values |= {"ks_mean": float(np.mean(distances)), "ks_max": max(distances)}
    return Result(values, {"variables": found}, reason="needs a numeric variable")


METRIC = Metric(
    "Single variables",
    "distribution",
    "Each variable's weighted distribution is set beside that of the training rows. Surprise is "
    "by how many standard deviations its total variation exceeds what sampling alone gives two "
    "files of these sizes, weights and households. An answer is lost if it is not rare "
    "and no synthetic row gives it.",
    _compute,
    {
        "tvd_max": Measure("Total variation, worst variable", percent=True),
        "surprise_max": Measure("Surprise, worst variable", None, counts_rows=True),
        "lost_max": Measure("Population whose answer is lost, worst variable", percent=True),
        "ks_mean": Measure("Kolmogorov-Smirnov, mean"),
        "ks_max": Measure("Kolmogorov-Smirnov, worst variable"),
    },
    against="train",
)
