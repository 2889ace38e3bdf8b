"""Scores of a synthetic file, the thresholds that it misses, and its report."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from html import escape
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import field_validator

from raysynth.atomic import write_text
from raysynth.disclosure.gate import LIMITS, MOST_OVERLAP
from raysynth.disclosure.policy import Policy
from raysynth.errors import InputError
from raysynth.io.table import listed
from raysynth.metrics.catalogue import MEASURES, METRICS
from raysynth.metrics.core.reference import Pool, Reference
from raysynth.metrics.core.settings import MetricSettings
from raysynth.metrics.disclosure.copies import copy_excess
from raysynth.metrics.findings import FileSize, Findings, all_scores, check_thresholds
from raysynth.metrics.scoring import MetricOutcome, NoResult, ThreadPool, run_metrics
from raysynth.report.answers import summarise
from raysynth.report.page import render
from raysynth.report.wording import Wording
from raysynth.survey.analysis import Analysis
from raysynth.survey.survey import Survey, Table
from raysynth.survey.variable import MISSING

NEARLY_ALL, LEAST_ANSWERS = 0.9, 100  # the share, and the number, of answers that show a recoding


class EvaluationSettings(MetricSettings):
    """The `[evaluation]` table of a job file. `evaluate` describes each setting."""

    thresholds: dict[str, float] = {}  # noqa: RUF012  (pydantic copies defaults)
    extras: bool = False
    skip: tuple[str, ...] = ()

    @field_validator("thresholds")
    @classmethod
    def _known_scores(cls, thresholds: dict[str, float]) -> dict[str, float]:
        for name in thresholds.keys() - MEASURES.keys():
            near = ", ".join(get_close_matches(name.lower(), MEASURES, cutoff=0))
            raise ValueError(f"there is no score {name!r}; the nearest are {near}")
        return thresholds

    @field_validator("skip")
    @classmethod
    def _optional_metrics(cls, skip: tuple[str, ...]) -> tuple[str, ...]:
        optional = [name for name, one in METRICS.items() if not LIMITS.keys() & one.measures]
        for name in set(skip).difference(optional):
            raise ValueError(f"{name!r} cannot be skipped; these can: {', '.join(optional)}")
        return skip

    def left_out(self) -> dict[str, str]:
        """The metrics that will not run, with the reason."""
        slow = [name for name, metric in METRICS.items() if metric.extra and not self.extras]
        reasons = dict.fromkeys(slow, "slow, so it runs only with extras = true")
        return reasons | dict.fromkeys(self.skip, "left out by the setting skip")

    def check(self, survey: Survey) -> None:
        """Raise an InputError if a setting does not suit the survey."""
        self.coded(survey)
        for metric, reason in self.left_out().items():
            for name in self.thresholds.keys() & METRICS[metric].measures:
                raise InputError(f"setting thresholds: {name} is {reason}")


DEFAULT = EvaluationSettings()


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. It prints as a summary, and a notebook shows it as the report."""

    findings: Findings
    wording: Wording

    @property
    def scores(self) -> dict[str, float]:
        """The scores that have a value."""
        scores = self.findings.scores.items()
        return {name: score.value for name, score in scores if score.value is not None}

    @property
    def missed(self) -> list[str]:
        """A sentence for each threshold that the file misses."""
        return [check.sentence for check in self.findings.checks if check.status == "missed"]

    def summary(self) -> str:
        """The report's first screen, as plain text."""
        return summarise(self.findings, self.wording)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        """A notebook shows the report, in a frame that keeps its styles apart."""
        page = escape(render(self.findings, self.wording))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:46em;border:0"></iframe>'

    def table(self) -> pd.DataFrame:
        """Every score, with what real rows score and what the file scores at their sizes."""
        lines = {
            name: {"title": MEASURES[name].title, "ideal": MEASURES[name].ideal, **asdict(score)}
            for name, score in self.findings.scores.items()
        }
        return pd.DataFrame.from_dict(lines, orient="index")

    def to_json(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write every score, every threshold and the data of the report's figures."""
        content = {"scores": self.scores, "missed": self.missed, **asdict(self.findings)}
        for outcome in content["metrics"].values():
            for name, score in outcome["scores"].items():
                score |= asdict(MEASURES[name])
        text = json.dumps(content, allow_nan=False, ensure_ascii=False)
        write_text(Path(path).expanduser(), text, overwrite)

    def to_html(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the report as one page, without scripts or requests."""
        write_text(Path(path).expanduser(), render(self.findings, self.wording), overwrite)


def evaluate(
    real: Survey,
    synthetic: Survey | Table,
    holdout: Survey | Table | None = None,
    *,
    seed: int = 0,
    pool: Pool | None = None,
    thresholds: Mapping[str, float] = DEFAULT.thresholds,
    analyses: Sequence[Analysis | Mapping[str, Any]] = DEFAULT.analyses,
    keys: Sequence[str] = DEFAULT.keys,
    targets: Sequence[str] = DEFAULT.targets,
    min_households: int = DEFAULT.min_households,
    extras: bool = DEFAULT.extras,
    skip: Collection[str] = DEFAULT.skip,
    neighbours: int = DEFAULT.neighbours,
    nu: float = DEFAULT.nu,
    replicate_scale: float | None = DEFAULT.replicate_scale,
    exact_rows: int = DEFAULT.exact_rows,
    exact_tables: int = DEFAULT.exact_tables,
    subsample_rows: int = DEFAULT.subsample_rows,
    repeats: int = DEFAULT.repeats,
) -> Evaluation:
    """Score a `synthetic` file against the `real` rows that its generator saw.

    Args:
        holdout: Real households that the generator never saw.
        seed: Fixes every subsample.
        pool: Runs the metrics in place of threads. It must hold the same real rows and holdout.
        thresholds: Limits on scores by name, such as {"auc": 0.7}, beside those on copying.
        analyses: Estimates to compare, such as {"kind": "mean", "variable": "pay", "by": "sex"}.
        keys: The variables that an intruder knows.
        targets: Those that an intruder wants. Analyses, keys and targets are picked if not given.
        min_households: The fewest households that anything shown may describe.
        extras: Also run the slow metrics.
        skip: The names of metrics to leave out.
        neighbours: The k of density, coverage and Kullback-Leibler divergence.
        nu: The share of weight left outside SVDD's sphere.
        replicate_scale: The factor on the sum of squared replicate deviations; inferred if None.
        exact_rows: The rows a side up to which metrics on all distances are exact.
        exact_tables: The number of three-way tables up to which all are made.
        subsample_rows: The rows a side of a subsample beyond `exact_rows`, and of a yardstick.
        repeats: The number of subsamples behind an estimate.
    """
    given = {name: one for name, one in locals().items() if name in DEFAULT.valid_names()}
    if not isinstance(real, Survey):
        raise InputError("the real data must be a Survey: raysynth.Survey(frame, weight=...)")
    if seed < 0:
        raise InputError("the seed must not be negative")
    chosen = EvaluationSettings.parse(given)
    chosen.check(real)
    scoring = Scoring(real, synthetic, holdout, chosen, seed)
    return scoring.evaluation(scoring.outcomes(METRICS, pool or ThreadPool(scoring.reference)))


class Scoring:
    """One synthetic file beside the real rows that its generator saw, and any holdout."""

    def __init__(
        self,
        real: Survey,
        synthetic: Survey | Table,
        holdout: Survey | Table | None,
        settings: EvaluationSettings,
        seed: int,
    ) -> None:
        self.settings, self.seed = settings.coded(real), seed
        self.files = {"real": real, "synthetic": real.read_like(synthetic)}
        if holdout is not None:
            self.files["holdout"] = real.read_like(holdout)
        _check_codes(real, self.files["synthetic"])
        self.reference = Reference(real, self.files.get("holdout"), settings.policy)
        check_holdout(self.reference)

    def outcomes(self, metrics: Collection[str], pool: Pool) -> dict[str, MetricOutcome]:
        """Of these metrics. The pool must hold the same real rows and holdout."""
        found = {
            name: MetricOutcome.without_values(name, NoResult("unavailable", reason))
            for name, reason in self.settings.left_out().items()
            if name in metrics
        }

        def run(names: list[str], rows: Survey) -> dict[str, MetricOutcome]:
            wanted = [name for name in names if name not in found]
            return run_metrics(wanted, self.reference, rows, self.settings, self.seed, pool)

        if every_row := self.files["synthetic"].with_weightless:
            # A row of zero weight stands for nobody, but may still expose somebody.
            found |= run([name for name in metrics if METRICS[name].topic == "exposure"], every_row)
        return found | run(list(metrics), self.files["synthetic"])

    def evaluation(self, outcomes: dict[str, MetricOutcome]) -> Evaluation:
        files, reference, real = self.files, self.reference, self.files["real"]
        notes = [
            f"In the {role} file: {note}"
            for role, file in files.items()
            for note in file.notes
            if file.notes != real.notes  # a part of the real survey has that one's
        ]
        if clipped := [n for n in real.answers if any(n in one for one in reference.limits)]:
            outliers = f"Outliers in {listed(clipped)}"
            notes.append(f"{outliers} count as the nearest other value, to hide them.")
        encoded = reference.train_rows, reference.encode(files["synthetic"]), reference.holdout_rows
        sizes = {role: FileSize.of(one) for role, one in zip(files, encoded, strict=False) if one}
        weighting = f"with the weight {real.schema.weight}" if real.schema.weight else "unweighted"
        findings = Findings(
            self.seed,
            self.settings.min_households,
            notes,
            [f"Scored by raysynth {version('raysynth')}, {weighting}."],
            sizes,
            list(real.answers),
            check_thresholds(all_scores(outcomes), self.settings.thresholds),
            {name: outcomes[name] for name in METRICS},
        )
        return Evaluation(findings, Wording(real.schema))


def check_holdout(reference: Reference) -> None:
    """Refuse a holdout that was trained on: copies of its rows would look like chance."""
    if reference.holdout is not None and not reference.holdout.weighted:
        raise InputError(f"the holdout lacks the weight {reference.train.schema.weight!r}")
    holdout = reference.holdout_rows
    if holdout is not None and copy_excess(reference.train_rows, holdout) > MOST_OVERLAP:
        raise InputError(
            "the holdout repeats rows of the real data; it must hold other households, "
            "which the generator never saw"
        )


def _check_codes(real: Survey, synthetic: Survey) -> None:
    """Refuse a column in other codes than the survey's, which would hide every copy."""
    for name, variable in real.answers.items():
        codes = synthetic.variables[name].codes_in((MISSING, *variable.labels), -2)
        if np.sum(codes == -2) <= NEARLY_ALL * np.count_nonzero(codes):
            continue
        common = variable.common_labels(real.households, Policy())
        answered = variable.codes_in((MISSING,), 1) == 1
        familiar = variable.codes_in(common, -2)[answered] >= 0
        if familiar.sum() > max(LEAST_ANSWERS, NEARLY_ALL * len(familiar)):
            raise InputError(
                f"nearly all answers to {name!r} in the synthetic file are codes that the "
                "survey lacks; code it as the survey does, or drop it from both"
            )
