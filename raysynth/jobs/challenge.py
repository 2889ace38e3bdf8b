"""One wave's challenger: fitted, released, judged against the champion, and registered."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Literal, Self

import numpy as np
from scipy.stats import t as student

from raysynth.atomic import write_text
from raysynth.errors import InputError
from raysynth.jobs.changes import WaveChanges
from raysynth.jobs.context import JobContext
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.jobs.releasing import OutputFolder, release
from raysynth.jobs.tuning import tune_and_fit
from raysynth.jobs.waves import order_of
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.core.settings import Objective
from raysynth.metrics.objective import objective_scores, rows_to_score
from raysynth.sampling.blocks import over_threads
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer

WaveStatus = Literal[
    "promoted", "not better", "earlier", "missed a threshold", "repeat", "refused", "failed"
]

FOLDS = 6  # more give the t-test more degrees of freedom, but each fold fewer households
CONFIDENCE = 0.95


@dataclass(frozen=True)
class WaveResult:
    status: WaveStatus
    lines: list[str]
    version: int | None = None


@dataclass(frozen=True)
class ContestResult:
    """A one-sided paired t-test of the two models' objectives, over the folds."""

    challenger: float  # the mean objective; lower is better
    champion: float
    noise: float  # the critical gain: Student's quantile times the mean gain's standard error

    @classmethod
    def of(cls, challenger: np.ndarray, champion: np.ndarray) -> Self:
        gains = champion - challenger
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        noise = student.ppf(CONFIDENCE, len(gains) - 1) * error
        return cls(float(challenger.mean()), float(champion.mean()), float(noise))

    @property
    def better(self) -> bool:
        return self.champion - self.challenger > self.noise

    def sentence(self, variables: int) -> str:
        return (
            f"On {variables} variables the challenger's objective is {self.challenger:.4f} and the "
            f"champion's {self.champion:.4f}. Lower is better, and noise explains {self.noise:.4f}."
        )


@dataclass(frozen=True)
class Champion:
    model: Synthesizer
    version: int
    wave: str
    changes: WaveChanges  # from its wave to the new one

    def check(self, split: DataSplit, least_population: float) -> None:
        """Refuse a wave on which the champion cannot be challenged."""
        # A text file whose copying stalled at a line's end can be read, but lacks some weight.
        if (share := split.whole.population / self.model.model.population) < least_population:
            raise InputError(
                f"its weights sum to {share:.0%} of the champion's, as if it were cut short; "
                "if it is whole, lower retrain.least_population"
            )
        assert split.test is not None
        if not self.changes.judged or split.test.households.max() + 1 < 2 * FOLDS:
            raise InputError("it shares no varying variable with the champion, or is too small")

    def contest(
        self, challenger: Synthesizer, job: Job, split: DataSplit, context: JobContext
    ) -> ContestResult:
        """Score both models on folds of the test households, which neither has seen."""
        assert split.test is not None
        names, objective = self.changes.judged, job.search.objective
        reference = Reference(split.fitted.only(names), split.test.only(names))
        pool = context.cluster.pool(reference)
        rows = FOLDS * rows_to_score(max(1, len(split.test) // FOLDS), objective)
        folds = [partial(_fold_objective, fold, objective) for fold in range(FOLDS)]
        models = challenger, self.model
        drawn = list(over_threads(lambda model: model.sample(rows, job.seed, spread=map), models))
        files = map(reference.train.read_like, drawn)
        return ContestResult.of(*(np.array(pool.map(folds, file)) for file in files))


def _fold_objective(fold: int, objective: Objective, real: Reference, synthetic: Survey) -> float:
    """The objective on one fold. No two folds share a test household or a synthetic one."""

    def part(rows: CodedRows) -> CodedRows:
        return rows.take(np.flatnonzero(rows.households % FOLDS == fold))

    assert real.holdout_rows is not None
    holdout, rows = part(real.holdout_rows), part(real.encode(synthetic))
    known = real.train_rows.joined(real.holdout_rows)
    return objective_scores(known, holdout, rows, objective, fold)["objective"]


def challenge(
    job: Job, split: DataSplit, champion: Champion | None, context: JobContext, tags: dict[str, str]
) -> WaveResult:
    run = context.run
    folder = OutputFolder(context.workspace.folder.parent, job.ending, overwrite=True)
    run.tag("wave", tags["wave"])
    first, start, lines = None, None, []
    tags = tags | {"start": "cold"}
    if champion:
        changes, lines = champion.changes, champion.changes.lines()
        write_text(folder["changes.txt"], "\n".join(changes.lines(10_000)) + "\n", overwrite=True)
        run.log_file(folder["changes.txt"])
        run.log_points([(0, {"drifted_variables": len(changes.drift)})])
        if champion.model.name == job.model:
            first = {name: getattr(champion.model.settings, name) for name in job.space()}
            if not job.retrain.cold:
                start, tags["start"] = champion.model, f"from {champion.version}"
    model = tune_and_fit(job, split, context, run, first, start).model
    evaluation = release(job, split, model, folder, context)
    lines += [*evaluation.missed, f"Report: {folder['report.html']}"]
    if evaluation.missed:
        return WaveResult("missed a threshold", lines)

    status: WaveStatus = "promoted"
    if champion and order_of(tags["wave"]) < order_of(champion.wave):
        # On its own holdout, any model of an old wave would beat that of today's.
        status = "earlier"
        lines.append(f"Its name comes before that of the champion's wave, {champion.wave}.")
    elif champion:
        result = champion.contest(model, job, split, context)
        status = "promoted" if result.better else "not better"
        lines.append(result.sentence(len(champion.changes.judged)))
        run.log_points([(0, {f"contest_{name}": one for name, one in asdict(result).items()})])
    version = context.register(model, folder["model"], tags)
    if status == "promoted":
        context.registry.promote(version)
    run.tag("outcome", status)
    lines.append(f"Registered model: {context.registry.address(version)}")
    return WaveResult(status, lines, version)
