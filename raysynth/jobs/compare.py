"""The WGAN paper's study: tune several generators on one split, and score them alike."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from raysynth.atomic import check_free, write_text
from raysynth.backends import Addresses
from raysynth.backends.mlflow.runs import TrackedRun
from raysynth.errors import InputError, LostWorkersError, RaysynthError, safe_traceback
from raysynth.generators.baselines import BaselineSettings, check_installed, sample_baseline
from raysynth.jobs.comparison_spec import ComparisonSpec
from raysynth.jobs.context import JobContext, job_context
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.jobs.tuning import tune_and_fit
from raysynth.jobs.workspace import open_workspace
from raysynth.messages import log
from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.findings import all_scores
from raysynth.metrics.scoring import MetricOutcome, Score, run_metrics
from raysynth.report.comparison import (
    PARTS,
    REAL,
    REPEATED,
    SCORES,
    Comparison,
    Contender,
    metrics_for,
)
from raysynth.survey.survey import Survey

PAGE = "comparison.html"
OUTPUTS = (PAGE, "scores.csv", "deviations.csv", "parts.csv", "curves.csv", "jobs")
TEST_PART_SEEN = (
    "Ready-made files that were made from the whole survey have seen the test part, which "
    "flatters them. Make them from the rest, and name the test part as data.holdout."
)


def compare(job: Job, out: Path, overwrite: bool, addresses: Addresses) -> Comparison:
    spec = ComparisonSpec.of(job)
    for model, _ in spec.baselines.values():
        check_installed(model)
    with open_workspace(out) as workspace:
        may_replace = overwrite or bool(workspace.journal.find("writing"))
        for name in OUTPUTS:
            check_free(out / name, may_replace)
        survey = job.data.read()
        job = workspace.begin("compare", job, survey, overwrite)
        spec, split = ComparisonSpec.of(job), DataSplit.of(survey, job, search=bool(spec.jobs))
        if split.test is None:
            raise InputError("setting split.test: a comparison needs a test part")
        for one in spec.jobs.values():
            split.check(one)
        files = {name: survey.read_like(path) for name, path in job.compare.files.items()}
        for note in survey.notes:
            log.info(note)

        with job_context(job, addresses, workspace, "comparison") as context:
            study = _Study(job, split.fitted, split.test, context)
            study.add_real_rows()
            jobs = {name: study.add_generator(name, one, split) for name, one in spec.jobs.items()}
            study.add_baselines(spec.baselines)
            for name, file in files.items():
                study.add_file(name, file)

            caution = TEST_PART_SEEN if files and job.data.holdout is None else ""
            result = Comparison(study.contenders, len(split.test), job.compare.generations, caution)
            workspace.journal.add("writing")
            _write(result, jobs, out, may_replace, context.run)
    return result


def _write(
    result: Comparison, jobs: dict[str, str | None], out: Path, overwrite: bool, run: TrackedRun
) -> None:
    for name, resolved in jobs.items():
        if resolved:
            write_text(out / "jobs" / f"{name}.toml", resolved, overwrite, private=True)
    tables = {
        f"{name}.csv": one.to_csv(lineterminator="\n") for name, one in result.tables().items()
    }
    for name, text in {PAGE: result.html(), **tables}.items():
        write_text(out / name, text, overwrite)
        run.log_file(out / name)


class _Study:
    """Scores each contender against the same test part, and gives it a child run in MLflow."""

    def __init__(self, job: Job, fitted: Survey, test: Survey, context: JobContext) -> None:
        self.job, self.context, self.run = job, context, context.run
        self.fitted, self.rows, self.reference = fitted, len(test), Reference(fitted, test)
        self.pool = context.cluster.pool(self.reference)
        self.contenders: list[Contender] = []

    def add_real_rows(self) -> None:
        """Training rows in a synthetic file's place, to show what a perfect generator scores."""
        real = Contender(REAL)
        real.take(self._measure(self._thinned(self.fitted), (*SCORES, *PARTS)))
        for metric in METRICS.values():
            for name in real.scores.keys() & metric.measures:
                if metric.against == "own":  # the rows were compared with themselves
                    real.scores[name] = _yardstick(real.scores[name])
        self._record(real, self.run.child(REAL))

    def add_generator(self, name: str, job: Job, split: DataSplit) -> str | None:
        """Returns the winner's job file. One generator's failure does not end the study."""
        log.info(f"Tuning {name}.")
        contender, run, resolved = Contender(name), self.run.child(name), None
        try:
            model, contender.costs = tune_and_fit(job, split, self.context, run)
            resolved = job.resolved(model.settings)
            seeds = range(job.seed, job.seed + self.job.compare.generations)
            self._score(contender, (model.sample(self.rows, seed) for seed in seeds))
        except LostWorkersError:
            raise
        except RaysynthError as error:
            log.debug(safe_traceback(error))
            contender.failure = str(error)
        self._record(contender, run)
        return resolved

    def add_baselines(self, baselines: dict[str, tuple[str, BaselineSettings]]) -> None:
        if baselines:
            log.info(f"Fitting {', '.join(baselines)}.")
        fits = self.context.cluster.fit_baselines([*baselines.values()], self.fitted, self.job.seed)
        for (name, (model, settings)), fit in zip(baselines.items(), fits, strict=True):
            contender, run = Contender(name), self.run.child(name)
            run.log_settings({"model": model, **settings.model_dump()})
            if isinstance(fit, str):
                contender.failure = fit
            else:
                contender.costs = {"fit_cpu_seconds": fit[1]}
                run.log_points([(0, contender.costs)])
                repeats = range(self.job.compare.generations)
                files = (sample_baseline(fit[0], self.fitted, self.rows) for _ in repeats)
                self._score(contender, files)
            self._record(contender, run)

    def add_file(self, name: str, file: Survey) -> None:
        self._score(contender := Contender(name), iter([self._thinned(file)]))
        self._record(contender, self.run.child(name))

    def _score(self, contender: Contender, files: Iterator[pd.DataFrame | Survey]) -> None:
        """The first file gives the scores, and all together their standard deviations."""
        log.info(f"Scoring {contender.name}.")
        contender.take(first := self._measure(next(files), (*SCORES, *PARTS)))
        repeats = [first, *(self._measure(file, REPEATED) for file in files)]
        for name in REPEATED:
            values = [all_scores(one)[name].value for one in repeats]
            if len(values) > 1 and None not in values:
                contender.deviations[name] = float(np.std(np.array(values), ddof=1))

    def _measure(
        self, file: pd.DataFrame | Survey, scores: tuple[str, ...]
    ) -> dict[str, MetricOutcome]:
        synthetic, settings = self.reference.train.read_like(file), self.job.evaluation
        names = metrics_for(scores)
        return run_metrics(names, self.reference, synthetic, settings, 0, self.pool, False)

    def _thinned(self, file: Survey) -> Survey:
        """Most scores depend on a file's size, so all files get the same."""
        chosen = np.random.default_rng(self.job.seed).permutation(len(file))[: self.rows]
        return file.take(np.sort(chosen))

    def _record(self, contender: Contender, run: TrackedRun) -> None:
        run.log_points([(0, contender.values)])
        run.end("FAILED" if contender.failure else "FINISHED")
        self.contenders.append(contender)


def _yardstick(score: Score) -> Score:
    """The metric's own value for unseen real rows."""
    if score.yardstick is None:
        return Score("unavailable", reason="real rows have no yardstick for it")
    return replace(score, value=score.yardstick, error=None, interval=None)
