"""The scores of a release. Those that need unseen rows may come from a second fit."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from raysynth.evaluation import Evaluation, Scoring
from raysynth.jobs.context import JobContext
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.findings import FileSize, all_scores
from raysynth.metrics.scoring import MetricOutcome
from raysynth.synthesizer import Synthesizer


class TestFit(NamedTuple):
    """A model like the released one, which did not see the split's test part."""

    model: Synthesizer
    split: DataSplit


def score_release(
    job: Job,
    split: DataSplit,
    model: Synthesizer,
    rows: pd.DataFrame,
    context: JobContext,
    test_fit: TestFit | None,
) -> Evaluation:
    """Whatever can be said of the released `rows` without a holdout is said of them."""
    least = max(model.settings.min_households, job.evaluation.min_households)
    settings = job.evaluation.model_copy(update={"min_households": least})
    released = Scoring(split.fitted, rows, split.test, settings, seed=0)
    pool = context.cluster.pool(released.reference)
    if test_fit is None:
        return released.evaluation(released.outcomes(METRICS, pool))

    own = released.outcomes([n for n, one in METRICS.items() if one.against != "holdout"], pool)
    fitted, test, oversample = test_fit.split.fitted, test_fit.split.test, job.release.oversample
    drawn = test_fit.model.sample(
        len(rows), job.seed, exclude=fitted, holdout=test, oversample=oversample
    )
    tested = Scoring(fitted, drawn, test, settings, seed=0)
    lacking = [name for name in METRICS if name not in own or _unavailable(own[name])]
    others = tested.outcomes(lacking, context.cluster.pool(tested.reference))
    merged = own | {name: _merged(own.get(name), other) for name, other in others.items()}
    evaluation, before = released.evaluation(merged), all_scores(own)
    borrowed = [
        name
        for name, score in evaluation.findings.scores.items()
        if score.value is not None and score is not before.get(name)
    ]
    assert tested.reference.holdout_rows is not None
    files = evaluation.findings.files | {"holdout": FileSize.of(tested.reference.holdout_rows)}
    findings = replace(evaluation.findings, files=files, of_test_fit=tuple(borrowed))
    return replace(evaluation, findings=findings)


def _unavailable(outcome: MetricOutcome) -> set[str]:
    """The scores that could not be made. One that failed is not among them, and stays failed."""
    return {name for name, score in outcome.scores.items() if score.status == "unavailable"}


def _merged(own: MetricOutcome | None, tested: MetricOutcome) -> MetricOutcome:
    if own is None or _unavailable(own) == own.scores.keys():
        return tested
    scores = own.scores | {name: tested.scores[name] for name in _unavailable(own)}
    return replace(own, scores=scores, details=tested.details | own.details)
