"""The WGAN paper's study: tune several generators on one split, and score them alike."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from raysynth.atomic import check_free, write_text
from raysynth.errors import InputError, LostWorkersError, RaysynthError
from raysynth.generators.baselines import BaselineSettings, check_installed, sample_baseline
from raysynth.jobs.comparison_spec import ComparisonSpec
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.jobs.progress import Say
from raysynth.jobs.scoreboard import Draw, Scoreboard
from raysynth.jobs.services import Addresses, Services, services
from raysynth.jobs.tuning import tune_and_fit
from raysynth.jobs.work import working_in
from raysynth.metrics.core.reference import Reference
from raysynth.report.comparison import Comparison, Contender
from raysynth.survey.survey import Survey

if TYPE_CHECKING:
    from raysynth.backends.mlflow.runs import Run

PAGE = "comparison.html"
OUTPUTS = (PAGE, "scores.csv", "deviations.csv", "parts.csv", "curves.csv", "jobs")
SEEN = (
    "Ready-made files that were made from the whole survey have seen the test part, which "
    "flatters them. Make them from the rest, and name the test part as data.holdout."
)


def compare(job: Job, out: Path, overwrite: bool, addresses: Addresses, say: Say) -> Comparison:
    lineup = ComparisonSpec.of(job)
    for model, _ in lineup.baselines.values():
        check_installed(model)
    with working_in(out, say) as work:
        replace = overwrite or bool(work.journal.find("writing"))
        for name in OUTPUTS:
            check_free(out / name, replace)
        survey = job.data.read()
        job = work.begin("compare", job, survey, overwrite)
        lineup, parts = ComparisonSpec.of(job), DataSplit.of(survey, job, search=bool(lineup.jobs))
        if parts.test is None:
            raise InputError("setting split.test: a comparison needs a test part")
        for one in lineup.jobs.values():
            parts.check(one)
        files = {name: survey.read_like(path) for name, path in job.compare.files.items()}
        for note in survey.notes:
            say(note)

        with services(job, addresses, work, "comparison") as running:
            study = _Study(job, parts.fitted, parts.test, running)
            study.add_real_rows()
            jobs = {
                name: study.add_generator(name, one, parts) for name, one in lineup.jobs.items()
            }
            study.add_baselines(lineup.baselines)
            for name, file in files.items():
                study.add_file(name, file)

            caution = SEEN if files and job.data.holdout is None else ""
            result = Comparison(study.contenders, len(parts.test), job.compare.generations, caution)
            work.journal.add("writing")
            _write(result, jobs, out, replace, running.run)
    return result


def _write(
    result: Comparison, jobs: dict[str, str | None], out: Path, overwrite: bool, run: "Run"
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
    """Each contender gets a child run, with the same metric names as the others."""

    def __init__(self, job: Job, fitted: Survey, test: Survey, running: Services) -> None:
        self.job, self.running, self.run, self.say = job, running, running.run, running.work.say
        self.fitted, self.rows = fitted, len(test)
        reference = Reference(fitted, test)
        self.board = Scoreboard(job, reference, running.cluster.pool(reference))
        self.contenders: list[Contender] = []

    def add_real_rows(self) -> None:
        real = self.board.real_rows(self.rows)
        self._record(real, self.run.child(real.name))

    def add_generator(self, name: str, job: Job, parts: DataSplit) -> str | None:
        """Returns the winner's job file. One generator's failure does not end the study."""
        self.say(f"Tuning {name}.")
        contender, run, resolved = Contender(name), self.run.child(name), None
        try:
            tuned = tune_and_fit(job, parts, self.running, run)
            contender.costs, resolved = tuned.costs, job.resolved(tuned.model.settings)
            sample = partial(tuned.model.sample, self.rows)
            self._score(contender, lambda generation: sample(job.seed + generation))
        except LostWorkersError:
            raise
        except RaysynthError as error:
            contender.failure = str(error)
        self._record(contender, run)
        return resolved

    def add_baselines(self, baselines: dict[str, tuple[str, BaselineSettings]]) -> None:
        if baselines:
            self.say(f"Fitting {', '.join(baselines)}.")
        fits = self.running.cluster.fit_baselines(
            list(baselines.values()), self.fitted, self.job.seed
        )
        for (name, (model, settings)), fit in zip(baselines.items(), fits, strict=True):
            contender, run = Contender(name), self.run.child(name)
            run.log_settings({"model": model, **settings.model_dump()})
            if isinstance(fit, str):
                contender.failure = fit
            else:
                contender.costs = {"fit_cpu_seconds": fit[1]}
                run.log_points([(0, contender.costs)])
                sample = partial(sample_baseline, fit[0], self.fitted, self.rows)
                self._score(contender, lambda generation: sample())  # noqa: B023
            self._record(contender, run)

    def add_file(self, name: str, file: Survey) -> None:
        contender = Contender(name)
        self._score(contender, lambda generation: self.board.thinned(file, self.rows), 1)
        self._record(contender, self.run.child(name))

    def _score(self, contender: Contender, draw: Draw, generations: int | None = None) -> None:
        self.say(f"Scoring {contender.name}.")
        self.board.score(contender, draw, generations or self.job.compare.generations)

    def _record(self, contender: Contender, run: "Run") -> None:
        run.log_points([(0, contender.values)])
        run.end("FAILED" if contender.failure else "FINISHED")
        self.contenders.append(contender)
