"""One analysis in one domain, made on both files, with intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raysynth.errors import NotConvergedError
from raysynth.metrics.base import Case, NotApplicableError
from raysynth.metrics.bins import Holders
from raysynth.metrics.distribution import Distribution
from raysynth.metrics.estimators import Fit, means, regression, totals
from raysynth.metrics.rows import Rows
from raysynth.metrics.settings import Analysis
from raysynth.metrics.uncertainty import Z
from raysynth.metrics.variance import standard_errors
from raysynth.survey.variable import count_households

TOO_FEW = "it would rest on too few households"


def gives(rows: Rows, name: str, answer: str | int) -> np.ndarray:
    variable = rows.scheme.names.index(name)
    labels = rows.scheme.codings[variable].labels
    if str(answer) in labels:
        return rows.codes[variable] == labels.index(str(answer))
    return rows.number(variable) == answer


def overlap(real: np.ndarray, synthetic: np.ndarray) -> float:
    """Of two intervals. One of no width counts 1 if it lies in the other, and else 0."""
    shared = min(real[-1], synthetic[-1]) - max(real[0], synthetic[0])
    widths = real[-1] - real[0], synthetic[-1] - synthetic[0]
    return float(np.mean([shared / width if width > 0 else shared >= 0 for width in widths]))


@dataclass(frozen=True)
class Model:
    """An analysis with the terms that the real rows of its domain can support."""

    analysis: Analysis
    terms: list[tuple[int, int | None]]  # a variable, and a level unless it enters as a number
    allowed: dict[int, np.ndarray]  # the levels of each categorical predictor that are kept

    @classmethod
    def of(cls, analysis: Analysis, real: Rows, domain: np.ndarray) -> "Model":
        model, names = cls(analysis, [], {}), real.scheme.names
        if analysis.kind == "share" and analysis.value is None:
            variable = names.index(analysis.variable)
            levels = _common(real, variable, domain)
            # A small remainder could be had by subtraction.
            rest = domain & ~np.isin(real.levels[variable], levels)
            if 0 < len(np.unique(real.households[rest])) < real.scheme.least:
                levels = levels[:-1]
            model.terms.extend((variable, int(level)) for level in levels)
        predictors = list(map(names.index, analysis.predictors))
        model.terms.extend((one, None) for one in predictors if one in real.scheme.numeric)
        # Levels are counted among the rows that the fit will use, or an intercept could be one
        # person's answer. Leaving out a rare level can make another rare, hence the loop.
        factors = [one for one in predictors if one not in real.scheme.numeric]
        while factors:
            used = model.data(real, domain)[0]
            model.allowed.update({one: _common(real, one, used) for one in factors})
            if np.array_equal(used, model.data(real, domain)[0]):
                break
        for variable, levels in model.allowed.items():
            model.terms.extend((variable, int(level)) for level in levels[1:])
        model.terms.sort(key=lambda term: predictors.index(term[0]) if predictors else 0)
        return model

    def data(self, rows: Rows, domain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are used, and their columns: the outcome if there is one, then the terms."""
        name, value = self.analysis.variable, self.analysis.value
        columns = [
            rows.number(variable) if level is None else rows.levels[variable] == level
            for variable, level in self.terms
        ]
        if value is not None:
            columns.insert(0, gives(rows, name, value))
        elif self.analysis.kind != "share":
            columns.insert(0, rows.number(rows.scheme.names.index(name)))
        table = np.array(columns, np.float64).reshape(-1, len(rows)).T
        used = domain & ~np.isnan(table).any(axis=1)
        for variable, levels in self.allowed.items():
            used &= np.isin(rows.levels[variable], levels)
        return used, table[used]

    def fit(self, rows: Rows, used: np.ndarray, table: np.ndarray) -> Fit:
        """A quantile has the influence of the share below it, as Woodruff's method needs."""
        kind, weights = self.analysis.kind, rows.weights[used]
        if kind == "total":
            fit = totals(table, weights, rows.population)
        elif kind == "quantile":
            value = Distribution.of(table[:, 0], weights).quantile([self.analysis.quantile])
            fit = Fit(value, means(table <= value, weights).influence)
        elif self.analysis.predictors:
            terms = np.column_stack([np.ones(len(table)), table[:, 1:]])
            fit = regression(terms, table[:, 0], weights, kind == "logistic")
        else:
            fit = means(table, weights)
        influence = np.zeros((len(rows), len(fit.values)))
        influence[used] = fit.influence
        return Fit(fit.values, influence)

    def labels(self, real: Rows) -> list[Any]:
        codings = real.scheme.codings
        named = [
            {"variable": codings[one].name} if level is None else codings[one].describe(level)
            for one, level in self.terms
        ]
        return named if named and not self.analysis.predictors else [None, *named]


def compare(case: Case, analysis: Analysis, domains: list[np.ndarray]) -> list[dict[str, Any]]:
    """Each term's lower end, estimate and upper end in both files, given their domains' rows."""
    model = Model.of(analysis, case.real, domains[0])
    used, table = model.data(case.real, domains[0])
    households, least = case.real.households[used], case.real.scheme.least
    if not table.size or not all(_hides(column, households, least) for column in table.T):
        raise NotApplicableError(TOO_FEW)
    fit = model.fit(case.real, used, table)
    errors = standard_errors(fit.influence, case.real, case.settings.replicate_scale)
    ours = _intervals(analysis, fit, errors, table, case.real.weights[used])
    theirs = _synthetic_intervals(case, model, domains[1], fit, errors)
    lines = []
    for label, real, synthetic in zip(model.labels(case.real), ours, theirs, strict=True):
        lost = np.isnan(synthetic).any()
        line = {"term": label, "overlap": None if lost else overlap(real, synthetic)}
        shown = [real.tolist(), None if lost else synthetic.tolist()]
        if analysis.kind == "quantile":
            holders = Holders(table[:, 0], households, least)
            shown = [ends and list(map(holders.publishable, ends)) for ends in shown]
        if not np.isnan(real).any():
            lines.append(line | dict(zip(("real", "synthetic"), shown, strict=True)))
    return lines


def _synthetic_intervals(
    case: Case, model: Model, domain: np.ndarray, real: Fit, errors: np.ndarray
) -> np.ndarray:
    """As wide as the real design would make them: more synthetic rows add no information."""
    used, table = model.data(case.synthetic, domain)
    try:
        fit = (
            model.fit(case.synthetic, used, table) if used.sum() >= case.real.scheme.least else None
        )
    except NotConvergedError:
        fit = None
    if fit is None:
        return np.full((len(errors), 3), np.nan)
    ours, theirs = case.real.weights @ real.influence**2, case.synthetic.weights @ fit.influence**2
    errors = errors * np.sqrt(np.divide(theirs, ours, out=np.ones(len(ours)), where=ours > 0))
    return _intervals(model.analysis, fit, errors, table, case.synthetic.weights[used])


def _intervals(
    analysis: Analysis, fit: Fit, errors: np.ndarray, table: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    reach = np.outer(errors, [-Z, 0, Z])
    if analysis.kind == "quantile":
        return Distribution.of(table[:, 0], weights).quantile(analysis.quantile + reach)
    return fit.values[:, None] + reach


def _common(real: Rows, variable: int, rows: np.ndarray) -> np.ndarray:
    levels = real.levels[variable]
    holders = count_households(levels[rows], real.households[rows], levels.max() + 1)
    return np.flatnonzero(holders >= real.scheme.least)


def _hides(column: np.ndarray, households: np.ndarray, least: int) -> bool:
    """Whether `least` households hold it, and none or as many depart from its commonest value."""
    values, counts = np.unique(column, return_counts=True)
    departing = len(np.unique(households[column != values[counts.argmax()]]))
    return len(np.unique(households)) >= least and not 0 < departing < least
