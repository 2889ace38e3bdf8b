"""One wave's challenger: fitted, released, judged against the champion, and registered."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

from raysynth.atomic import write_text
from raysynth.errors import InputError
from raysynth.jobs.changes import Changes
from raysynth.jobs.contest import FOLDS, Verdict, contest
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.folder import Folder
from raysynth.jobs.job import Job
from raysynth.jobs.releasing import release
from raysynth.jobs.services import Services
from raysynth.jobs.tuning import tune_and_fit
from raysynth.jobs.waves import order_of
from raysynth.metrics.core.reference import Reference
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer

Status = Literal[
    "promoted", "not better", "earlier", "missed a threshold", "repeat", "refused", "failed"
]


@dataclass(frozen=True)
class Outcome:
    status: Status
    lines: list[str]
    version: int | None = None


@dataclass(frozen=True)
class Champion:
    model: Synthesizer
    version: int
    wave: str
    changes: Changes  # from its wave to the new one

    @classmethod
    def of(cls, model: Synthesizer, version: int, wave: str, survey: Survey) -> Self:
        return cls(model, version, wave, Changes.of(model.model, survey))

    def check(self, parts: DataSplit, least_population: float) -> None:
        """Refuse a wave on which it cannot be challenged."""
        # A text file whose copying stalled at a line's end can be read, but lacks some weight.
        if (share := parts.whole.population / self.model.model.population) < least_population:
            raise InputError(
                f"its weights sum to {share:.0%} of the champion's, as if it were cut short; "
                "if it is whole, lower retrain.least_population"
            )
        assert parts.test is not None
        if not self.changes.judged or parts.test.households.max() + 1 < 2 * FOLDS:
            raise InputError("it shares no varying variable with the champion, or is too small")

    def judge(self, job: Job, parts: DataSplit, model: Synthesizer, running: Services) -> Verdict:
        assert parts.test is not None
        names = self.changes.judged
        reference = Reference(parts.fitted.only(names), parts.test.only(names))
        pool = running.cluster.pool(reference)
        return contest((model, self.model), reference, pool, job.search.objective, job.seed)


def challenge(
    job: Job, parts: DataSplit, champion: Champion | None, running: Services, tags: dict[str, str]
) -> Outcome:
    run, folder = running.run, Folder(running.work.folder.parent, job.ending, overwrite=True)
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
    model = tune_and_fit(job, parts, running, run, first, start).model
    evaluation = release(job, parts, model, folder, running)
    lines += [*evaluation.missed, f"Report: {folder['report.html']}"]
    if evaluation.missed:
        return Outcome("missed a threshold", lines)

    status: Status = "promoted"
    if champion and order_of(tags["wave"]) < order_of(champion.wave):
        # On its own holdout, any model of an old wave would beat that of today's.
        status = "earlier"
        lines.append(f"Its name comes before that of the champion's wave, {champion.wave}.")
    elif champion:
        verdict = champion.judge(job, parts, model, running)
        status = "promoted" if verdict.better else "not better"
        lines.append(verdict.sentence(len(champion.changes.judged)))
        run.log_points([(0, {f"contest_{name}": one for name, one in asdict(verdict).items()})])
    version = running.register(model, folder["model"], tags)
    if status == "promoted":
        running.registry.crown(version)
    run.tag("outcome", status)
    return Outcome(
        status, [*lines, f"Registered model: {running.registry.address(version)}"], version
    )
