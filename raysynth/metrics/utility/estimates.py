"""The user's own analyses, real beside synthetic, scored by how their intervals overlap."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from raysynth.disclosure.differencing import audit
from raysynth.errors import NotConvergedError
from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.default_keys import pick_analyses
from raysynth.metrics.core.rows import Rows
from raysynth.metrics.core.settings import Analysis
from raysynth.metrics.core.variance import design_name
from raysynth.metrics.utility.analysis import Model, compare, gives


def _kept(rows: Rows, analysis: Analysis) -> np.ndarray:
    kept = np.ones(len(rows), bool)
    for name, answers in analysis.where.items():
        kept &= np.any([gives(rows, name, answer) for answer in answers], axis=0)
    return kept


def _domains(case: Case, analysis: Analysis) -> Iterator[tuple[list[Any], list[np.ndarray]]]:
    """Each domain's answers, and its rows in either file."""
    sides, scheme = (case.real, case.synthetic), case.real.scheme
    by = [scheme.names.index(name) for name in analysis.by]
    kept = [_kept(side, analysis) for side in sides]
    cells = [side.records(by, binned=True) for side in sides]
    rows = np.flatnonzero(kept[0])
    firsts = rows[np.unique(cells[0][rows], return_index=True)[1]]
    for row in sorted(firsts, key=lambda first: case.real.levels[by, first].tolist()):
        answers = [scheme.codings[one].describe(case.real.levels[one, row]) for one in by]
        yield (
            answers,
            [keep & (cell == cells[0][row]) for keep, cell in zip(kept, cells, strict=True)],
        )


COUNTING = ("share", "logistic")  # the analyses that add up weights, and not amounts


def _allowed(case: Case, analyses: Sequence[Analysis]) -> list[list[list[bool]]]:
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
            Model.of(analysis, real, rows[0]).sums(real, rows[0])
            for _, rows in _domains(case, analysis)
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
    lines, reasons = [], []
    for (answers, rows), flags in zip(_domains(case, analysis), allowed, strict=True):
        try:
            model = Model.of(analysis, case.real, rows[0])
            lines += [{"domain": answers, **line} for line in compare(case, model, rows, flags)]
        except (NotApplicableError, NotConvergedError) as error:
            reasons.append(str(error))
    return {
        "analysis": analysis.model_dump(mode="json"),
        "lines": lines,
        "left_out": list(dict.fromkeys(reasons)),  # not counted: that would count rare answers
    }


def _compute(case: Case) -> Result:
    analyses = case.settings.analyses or pick_analyses(case.reference.train_rows)
    found = list(map(partial(_analyse, case), analyses, _allowed(case, analyses)))
    overlaps = [line["overlap"] for one in found for line in one["lines"]]
    made = [one for one in overlaps if one is not None]
    values = {}
    if overlaps:
        values["disjoint_share"] = 1 - sum(one >= 0 for one in made) / len(overlaps)
    if made:
        values |= {"interval_overlap": np.mean(made), "interval_overlap_min": min(made)}
    picked = not case.settings.analyses
    details = {"analyses": found, "design": design_name(case.real), "picked": picked}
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
