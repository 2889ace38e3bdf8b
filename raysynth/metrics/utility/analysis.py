"""One analysis in one domain, made on both files, with intervals."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.disclosure.rare_values import ValueCounts
from raysynth.errors import NotConvergedError
from raysynth.metrics.core.base import Case, NotApplicableError
from raysynth.metrics.core.rows import Rows
from raysynth.metrics.core.settings import Analysis
from raysynth.metrics.core.uncertainty import Z
from raysynth.metrics.core.variance import standard_errors
from raysynth.survey.distribution import Distribution
from raysynth.survey.estimators import Fit, means, regression, totals

TOO_FEW = "it would rest on too few households, alone or set against other figures"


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
            model.terms.extend((variable, int(level)) for level in _common(real, variable, domain))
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

    def sums(self, real: Rows, domain: np.ndarray) -> list[np.ndarray]:
        """The sets of rows whose weighted sums its estimates would reveal, by their row numbers.

        The rows that are used come first, and then any set for each share or each level.
        """
        used, table = self.data(real, domain)
        rows = np.flatnonzero(used)
        if self.analysis.kind == "quantile":
            return []
        if self.analysis.kind == "share":
            return [rows, *(rows[column > 0] for column in table.T)]
        sets = [rows]
        for variable, levels in self.allowed.items():
            sets += [rows[real.levels[variable, rows] == level] for level in levels]
        if self.analysis.kind == "logistic":
            sets += [np.intersect1d(one, rows[table[:, 0] > 0]) for one in sets]
        return sets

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


def compare(
    case: Case, model: Model, domains: list[np.ndarray], allowed: list[bool]
) -> list[dict[str, Any]]:
    """Each term's lower end, estimate and upper end in both files, given their domains' rows.

    `allowed` says which of the model's `sums` may be revealed.
    """
    analysis, policy = model.analysis, case.real.scheme.policy
    if analysis.kind == "share" and analysis.value is None and allowed[0]:
        model = replace(model, terms=list(compress(model.terms, allowed[1:])))
    elif not all(allowed):
        raise NotApplicableError(TOO_FEW)
    used, table = model.data(case.real, domains[0])
    households = case.real.households[used]
    # Each coefficient uses up a household: with as many of both, a regression gives their answers.
    spare = len(np.unique(households)) - len(model.terms) * bool(analysis.predictors)
    if not (
        table.size
        and policy.censored(spare)
        and all(_hides(one, households, policy) for one in table.T)
    ):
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
            counts = ValueCounts.of(table[:, 0], case.real.weights[used], households, policy)
            shown = [ends and list(map(counts.shown_quantile, ends)) for ends in shown]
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
            model.fit(case.synthetic, used, table)
            if case.real.scheme.policy.censored(used.sum())
            else None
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
    policy, size = real.scheme.policy, levels.max() + 1
    return np.flatnonzero(policy.frequent_cells(levels[rows], real.households[rows], size))


def _hides(column: np.ndarray, households: np.ndarray, policy: Policy) -> bool:
    """Whether the rows that depart from the column's commonest value are none, or not rare."""
    values, counts = np.unique(column, return_counts=True)
    departing = households[column != values[counts.argmax()]]
    return not len(departing) or policy.is_frequent(departing)
