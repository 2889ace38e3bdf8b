"""Confidence interval overlap: the user's own analyses, made on the real and the synthetic file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Self, TypedDict

import numpy as np

from raysynth.disclosure.differencing import audit
from raysynth.disclosure.policy import Policy
from raysynth.disclosure.rare_values import ValueCounts
from raysynth.errors import NotConvergedError
from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.default_keys import pick_analyses
from raysynth.metrics.core.rows import CodedRows
from raysynth.survey.analysis import Analysis
from raysynth.survey.estimators import Distribution, Estimate, means, regression, totals
from raysynth.survey.variance import Z, design_name, standard_errors

TOO_FEW = "it would rest on too few households, alone or set against other figures"
COUNTING = ("share", "logistic")  # the analyses that add up weights, and not amounts


class EstimateLine(TypedDict):
    domain: list[dict[str, Any]]  # answers, as `Coding.describe` gives them
    term: dict[str, Any] | None  # None for an intercept, or for the only estimate
    overlap: float | None
    real: list[Any]  # lower end, estimate and upper end; None for a withheld quantile
    synthetic: list[Any] | None


def gives(rows: CodedRows, name: str, answer: str | int) -> np.ndarray:
    """Flags the rows that give this answer to the variable `name`."""
    variable = rows.scheme.names.index(name)
    labels = rows.scheme.codings[variable].labels
    if str(answer) in labels:
        return rows.codes[variable] == labels.index(str(answer))
    return rows.number(variable) == answer


def overlap(real: np.ndarray, synthetic: np.ndarray) -> float:
    """The shared length over each interval's width, averaged. A point counts 1 if it is inside."""
    shared = min(real[-1], synthetic[-1]) - max(real[0], synthetic[0])
    widths = real[-1] - real[0], synthetic[-1] - synthetic[0]
    return float(np.mean([shared / width if width > 0 else shared >= 0 for width in widths]))


@dataclass(frozen=True)
class AnalysisModel:
    """An analysis with the terms that the real rows of its domain can support."""

    analysis: Analysis
    terms: list[tuple[int, int | None]]  # a variable, and a level unless it enters as a number
    allowed: dict[int, np.ndarray]  # the levels of each categorical predictor that are kept

    @classmethod
    def of(cls, analysis: Analysis, real: CodedRows, domain: np.ndarray) -> Self:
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

    def data(self, rows: CodedRows, domain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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

    def sums(self, real: CodedRows, domain: np.ndarray) -> list[np.ndarray]:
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

    def fit(self, rows: CodedRows, used: np.ndarray, table: np.ndarray) -> Estimate:
        """A quantile has the influence of the share below it, as Woodruff's method needs."""
        kind, weights = self.analysis.kind, rows.weights[used]
        if kind == "total":
            fit = totals(table, weights, rows.population)
        elif kind == "quantile":
            value = Distribution.of(table[:, 0], weights).quantile([self.analysis.quantile])
            fit = Estimate(value, means(table <= value, weights).influence)
        elif self.analysis.predictors:
            terms = np.column_stack([np.ones(len(table)), table[:, 1:]])
            fit = regression(terms, table[:, 0], weights, kind == "logistic")
        else:
            fit = means(table, weights)
        influence = np.zeros((len(rows), len(fit.values)))
        influence[used] = fit.influence
        return Estimate(fit.values, influence)

    def labels(self, real: CodedRows) -> list[Any]:
        codings = real.scheme.codings
        named = [
            {"variable": codings[one].name} if level is None else codings[one].describe(level)
            for one, level in self.terms
        ]
        return named if named and not self.analysis.predictors else [None, *named]


def compare(
    case: Case, model: AnalysisModel, domain: list[Any], rows: list[np.ndarray], allowed: list[bool]
) -> Iterator[EstimateLine]:
    """A line for each term of one domain, given its answers and its `rows` in both files.

    `allowed` says which of the model's `sums` may be revealed.
    """
    analysis, policy = model.analysis, case.real.scheme.policy
    if analysis.kind == "share" and analysis.value is None and allowed[0]:
        model = replace(model, terms=list(compress(model.terms, allowed[1:])))
    elif not all(allowed):
        raise NotApplicableError(TOO_FEW)
    used, table = model.data(case.real, rows[0])
    households = case.real.households[used]
    # Each coefficient uses up a household: with as many of both, a regression gives their answers.
    spare = len(np.unique(households)) - len(model.terms) * bool(analysis.predictors)
    hidden = all(_hides(one, households, policy) for one in table.T) if table.size else False
    if not (hidden and policy.censored(spare)):
        raise NotApplicableError(TOO_FEW)
    fit = model.fit(case.real, used, table)
    terms, scale = fit.influence * case.real.weights[:, None], case.settings.replicate_scale
    errors = standard_errors(terms, case.real.design, case.real.households, scale)
    ours = _intervals(analysis, fit, errors, table, case.real.weights[used])
    theirs = _synthetic_intervals(case, model, rows[1], fit, errors)
    for term, real, synthetic in zip(model.labels(case.real), ours, theirs, strict=True):
        lost = np.isnan(synthetic).any()
        shared = None if lost else overlap(real, synthetic)
        shown: list[Any] = [real.tolist(), None if lost else synthetic.tolist()]
        if analysis.kind == "quantile":
            counts = ValueCounts.of(table[:, 0], case.real.weights[used], households, policy)
            shown = [ends and list(map(counts.shown_quantile, ends)) for ends in shown]
        if not np.isnan(real).any():
            yield EstimateLine(
                domain=domain, term=term, overlap=shared, real=shown[0], synthetic=shown[1]
            )


def _synthetic_intervals(
    case: Case, model: AnalysisModel, domain: np.ndarray, real: Estimate, errors: np.ndarray
) -> np.ndarray:
    """As wide as the real design would make them: more synthetic rows add no information."""
    used, table = model.data(case.synthetic, domain)
    fit = None
    with suppress(NotConvergedError):
        if case.real.scheme.policy.censored(used.sum()):
            fit = model.fit(case.synthetic, used, table)
    if fit is None:
        return np.full((len(errors), 3), np.nan)
    ours, theirs = case.real.weights @ real.influence**2, case.synthetic.weights @ fit.influence**2
    errors = errors * np.sqrt(np.divide(theirs, ours, out=np.ones(len(ours)), where=ours > 0))
    return _intervals(model.analysis, fit, errors, table, case.synthetic.weights[used])


def _intervals(
    analysis: Analysis, fit: Estimate, errors: np.ndarray, table: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    reach = np.outer(errors, [-Z, 0, Z])
    if analysis.kind == "quantile":
        return Distribution.of(table[:, 0], weights).quantile(analysis.quantile + reach)
    return fit.values[:, None] + reach


def _common(real: CodedRows, variable: int, rows: np.ndarray) -> np.ndarray:
    levels = real.levels[variable]
    policy, size = real.scheme.policy, levels.max() + 1
    return np.flatnonzero(policy.frequent_cells(levels[rows], real.households[rows], size))


def _hides(column: np.ndarray, households: np.ndarray, policy: Policy) -> bool:
    """Whether the rows that depart from the column's commonest value are none, or not rare."""
    values, counts = np.unique(column, return_counts=True)
    departing = households[column != values[counts.argmax()]]
    return not len(departing) or policy.is_frequent(departing)


def domains(case: Case, analysis: Analysis) -> Iterator[tuple[list[Any], list[np.ndarray]]]:
    """Each domain's answers, and its rows in either file."""
    sides, scheme = (case.real, case.synthetic), case.real.scheme
    by = [scheme.names.index(name) for name in analysis.by]
    kept = [np.ones(len(side), bool) for side in sides]
    for name, answers in analysis.where.items():
        for side, flags in zip(sides, kept, strict=True):
            flags &= np.any([gives(side, name, answer) for answer in answers], axis=0)
    cells = [side.records(by, binned=True) for side in sides]
    rows = np.flatnonzero(kept[0])
    firsts = rows[np.unique(cells[0][rows], return_index=True)[1]]
    for row in sorted(firsts, key=lambda first: case.real.levels[by, first].tolist()):
        domain = [scheme.codings[one].describe(case.real.levels[one, row]) for one in by]
        yield domain, [kept[side] & (cells[side] == cells[0][row]) for side in (0, 1)]


def allowed_sums(case: Case, analyses: Sequence[Analysis]) -> list[list[list[bool]]]:
    """For each analysis and each of its domains, which of the model's sums may be revealed.

    Sums of one amount are audited together, and so are all sums of weights, beside the charts'.
    """
    real, names = case.real, case.real.scheme.names
    queries: dict[str | None, list[np.ndarray]] = {None: []}
    counted = [one for one in analyses if one.kind in COUNTING]
    for name in dict.fromkeys(n for one in counted for n in (one.variable, *one.by, *one.where)):
        levels, charted = real.levels[names.index(name)], real.charted(names.index(name))
        queries[None] += [np.flatnonzero(levels == level) for level in np.flatnonzero(charted)]
        queries[None].append(np.flatnonzero(~charted[levels]))
    places = []
    for analysis in analyses:
        amount = None if analysis.kind in COUNTING else analysis.variable
        sets = [
            AnalysisModel.of(analysis, real, rows[0]).sums(real, rows[0])
            for _, rows in domains(case, analysis)
        ]
        own, spans = queries.setdefault(amount, []), {}
        # Large domains come first, so that a small one is the one to be withheld.
        for domain in sorted(range(len(sets)), key=lambda one: -sum(map(len, sets[one][:1]))):
            spans[domain] = slice(len(own), len(own) + len(sets[domain]))
            own += sets[domain]
        places.append((amount, [spans[domain] for domain in range(len(sets))]))
    verdicts = {}
    for amount, asked in queries.items():
        sizes = 1 if amount is None else np.nan_to_num(real.number(names.index(amount)))
        verdicts[amount] = audit(asked, real.households, real.weights * sizes, real.scheme.policy)
    return [[verdicts[amount][span] for span in spans] for amount, spans in places]


def _analyse(case: Case, analysis: Analysis, allowed: list[list[bool]]) -> dict[str, Any]:
    lines: list[EstimateLine] = []
    reasons = []
    for (answers, rows), flags in zip(domains(case, analysis), allowed, strict=True):
        try:
            model = AnalysisModel.of(analysis, case.real, rows[0])
            lines += compare(case, model, answers, rows, flags)
        except (NotApplicableError, NotConvergedError) as error:
            reasons.append(str(error))
    left_out = list(dict.fromkeys(reasons))  # without counts, which would count rare answers
    return {"analysis": analysis.model_dump(mode="json"), "lines": lines, "left_out": left_out}


def _compute(case: Case) -> Result:
    analyses = case.settings.analyses or pick_analyses(case.reference.train_rows)
    found = list(map(partial(_analyse, case), analyses, allowed_sums(case, analyses)))
    overlaps = [line["overlap"] for one in found for line in one["lines"]]
    made = [one for one in overlaps if one is not None]
    values = {}
    if overlaps:
        values["disjoint_share"] = 1 - sum(one >= 0 for one in made) / len(overlaps)
    if made:
        values |= {"interval_overlap": np.mean(made), "interval_overlap_min": min(made)}
    picked = not case.settings.analyses
    details = {
        "analyses": found,
        "design": design_name(case.real.design, case.real.households),
        "picked": picked,
    }
    return Result(values, details, reason="no estimate could be made on both files")


METRIC = Metric(
    "Estimates",
    "use",
    "Each estimate is made on both files under their weights, with a 95% interval from the real "
    "survey's design. Overlap is 1 for equal intervals, 0 for ones that touch, and negative for "
    "ones that lie apart.",
    _compute,
    {
        "interval_overlap": Measure("Interval overlap, mean", 1.0, "higher"),
        "interval_overlap_min": Measure("Interval overlap, worst", 1.0, "higher"),
        "disjoint_share": Measure("Estimates with disjoint intervals, or lost", percent=True),
    },
    against="train",
    counts_rows=True,
)
