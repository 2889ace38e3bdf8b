"""A job's survey, split for its search, its final fit and its test."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from raysynth.errors import InputError
from raysynth.evaluation import check_holdout
from raysynth.generators import generator_class
from raysynth.jobs.job import Job
from raysynth.metrics.core.reference import Reference
from raysynth.sampling.output import check_release
from raysynth.survey.survey import Survey
from raysynth.synthesizer import preserved_in


@dataclass(frozen=True)
class DataSplit:
    """A model of `fitted` is scored on `test`. A search splits `fitted` once more."""

    whole: Survey
    fitted: Survey
    test: Survey | None
    search: Reference | None

    @classmethod
    def of(cls, survey: Survey, job: Job, search: bool) -> "DataSplit":
        fitted, test = survey, None
        if job.data.holdout:
            test = survey.read_like(job.data.holdout)
            check_holdout(Reference(fitted, test))
        elif (numbers := survey.design.random_numbers) is not None:
            if (held := numbers < job.split.test).all() or not held.any():
                raise InputError("the wave has too few households to set any aside")
            fitted, test = survey.take(np.flatnonzero(~held)), survey.take(np.flatnonzero(held))
        elif job.split.test:
            fitted, test = survey.split(job.split.test, job.seed)
            check_holdout(Reference(fitted, test))
        search &= job.search.most_trials != 0
        inner = Reference(*fitted.split(job.split.validation, job.seed + 1)) if search else None
        return cls(survey, fitted, test, inner)

    def without_test(self) -> "DataSplit":
        """For the fit to the whole survey, if `test` is a part of it."""
        return replace(self, fitted=self.whole, test=None)

    def check(self, job: Job) -> None:
        """Refuse whatever in the job does not fit the survey."""
        settings = job.model_settings(job.final)
        settings.check(self.whole)
        preserved_in(self.whole, settings)
        job.evaluation.check(self.whole)
        sequential = generator_class(job.model).sequential
        if job.release.oversample and not sequential:
            raise InputError(f"setting release.oversample: model {job.model!r} cannot keep it")
        if job.release.households and not settings.draws_households(self.fitted, sequential):
            raise InputError("setting release.households: this job draws persons alone")
        for path in filter(None, (job.release.totals, job.release.zones)):
            if not path.is_file():
                raise InputError(f"there is no file {path}")
        rows = job.release.rows or len(self.whole)
        check_release(self.fitted, Path(f"release{job.ending}"), rows, settings.policy)
        job.model_settings().check_size(self.search.train if self.search else self.fitted)
