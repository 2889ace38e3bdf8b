"""The survey's own results of the analyses to preserve. They pass the same checks as a report's."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from raysynth.calibration.estimands import Estimand, Preserved, Term
from raysynth.constraints.conditions import Condition
from raysynth.disclosure.policy import Policy
from raysynth.errors import InputError, NotConvergedError
from raysynth.metrics.core.base import Case, NotApplicableError
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.settings import MetricSettings
from raysynth.metrics.utility.estimates import (
    AnalysisModel,
    EstimateLine,
    allowed_sums,
    compare,
    domains,
)
from raysynth.survey.analysis import Analysis
from raysynth.survey.survey import Survey
from raysynth.survey.variance import Z

MOST_ESTIMATES = 2_000
FAR = sys.float_info.max  # an open end; JSON has no infinity


def find_estimands(analyses: Sequence[Analysis], survey: Survey, policy: Policy) -> Preserved:
    reference = Reference(survey, policy=policy)
    real, settings = reference.train_rows, MetricSettings(min_households=policy.min_households)
    case = Case(real, real, reference, settings, np.random.default_rng(0))
    analyses = [one.coded(survey, f"preserve.{index}") for index, one in enumerate(analyses)]
    found: list[Estimand] = []
    partial = []
    for index, (analysis, allowed) in enumerate(
        zip(analyses, allowed_sums(case, analyses), strict=True)
    ):
        own: list[Estimand] = []
        reasons = []
        for (answers, rows), flags in zip(domains(case, analysis), allowed, strict=True):
            model = AnalysisModel.of(analysis, real, rows[0])
            try:
                lines = list(compare(case, model, answers, rows, flags))
                own += _estimands(model, lines, case)
            except (NotApplicableError, NotConvergedError) as error:
                reasons.append(str(error))
            if sum(len(one.errors) for one in (*found, *own)) > MOST_ESTIMATES:
                raise InputError(f"setting preserve: name at most {MOST_ESTIMATES:,} estimates")
        if not own:
            reason = reasons[0] if reasons else "no row varies in it"
            raise InputError(f"setting preserve.{index}: {analysis.title} is refused, as {reason}")
        found += own
        partial += [analysis.title] * bool(reasons)
    return Preserved(tuple(found), tuple(partial))


def _estimands(model: AnalysisModel, lines: list[EstimateLine], case: Case) -> Iterator[Estimand]:
    """A regression's lines make one estimand, and each other line its own."""
    analysis, codings = model.analysis, case.real.scheme.codings
    named = {coding.name: coding for coding in codings}

    def among(name: str, answers: Sequence[str | int]) -> Condition:
        return Condition.of_answers(name, answers, named[name].labels)

    kept = [among(name, answers) for name, answers in analysis.where.items()]
    for variable, levels in model.allowed.items():
        coding = codings[variable]
        kept.append(among(coding.name, [coding.labels[level] for level in levels]))
    outcome = among(analysis.variable, [analysis.value]) if analysis.value is not None else None
    if analysis.predictors and len(lines) != 1 + len(model.terms):
        raise NotConvergedError("a predictor does not vary")
    for group in [lines] if analysis.predictors else ([line] for line in lines):
        _, estimates, highs = np.array([line["real"] for line in group]).T
        scale = case.real.population if analysis.kind == "total" else 1
        first, *terms = (_term(line["term"]) if line["term"] else None for line in group)
        if (errors := (highs - estimates) / Z).all():
            yield Estimand(
                analysis.title,
                analysis.kind,
                [*kept, *map(_condition, group[0]["domain"])],
                first or outcome or analysis.variable,
                list(filter(None, terms)),
                (estimates / scale).tolist(),
                (errors / scale).tolist(),
            )


def _term(described: dict[str, Any]) -> Term:
    return _condition(described) if len(described) > 1 else described["variable"]


def _condition(level: dict[str, Any]) -> Condition:
    """From what `Coding.describe` gives."""
    if "label" in level:
        return Condition(level["variable"], (level["label"],), ())
    low = -FAR if level["from"] is None else level["from"]
    high = FAR if level["below"] is None else float(np.nextafter(level["below"], -np.inf))
    return Condition(level["variable"], (), ((low, high),))
