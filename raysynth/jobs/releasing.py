"""From a final model to a run's output: draw the file, score it, and release it if it may be."""

import shutil
from collections.abc import Iterable, Iterator
from hashlib import file_digest
from pathlib import Path

import numpy as np
import pandas as pd

from raysynth.disclosure.policy import Policy
from raysynth.evaluation import Evaluation, evaluate
from raysynth.io.files import sibling
from raysynth.io.household_file import SUFFIX
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.folder import Folder
from raysynth.jobs.job import Job
from raysynth.jobs.services import Services
from raysynth.metrics.core.reference import Reference
from raysynth.sampling.blocks import BLOCK_ROWS, over_threads
from raysynth.sampling.output import OutputFiles
from raysynth.sampling.sample import Sample, SampleRequest
from raysynth.schema import Kind, Schema
from raysynth.synthesizer import Synthesizer

LEAST_SCORED = 100_000  # rows, or the survey's; a file of over twice as many is thinned to score


def release(
    job: Job, parts: DataSplit, model: Synthesizer, folder: Folder, services: Services
) -> Evaluation:
    work, cluster, chosen = services.work, services.cluster, job.release
    draft = work.folder / "release" / folder.synthetic.name
    shutil.rmtree(draft.parent, ignore_errors=True)
    households = sibling(draft, SUFFIX) if chosen.households else None
    rows = chosen.rows or (None if chosen.totals else len(parts.whole))
    request = SampleRequest(
        rows,
        job.seed,
        exclude=parts.fitted,
        holdout=parts.test,
        **chosen.model_dump(include={"oversample", "totals", "zones"}),
    )
    spread = over_threads if rows and rows <= 4 * BLOCK_ROWS else cluster.spread
    drawn = Sample(model.model, request, spread)
    model.latest = drawn.summary
    scored = Thinned(model.model.schema, max(LEAST_SCORED, len(parts.whole)))
    files = OutputFiles.of(model.model, draft, households, chosen.totals is not None)
    files.write(scored.passing(drawn), lambda: model.misses, overwrite=False)
    share = f" (one household in {scored.stride})" if scored.stride > 1 else ""
    for note in (*model.notes, f"Scoring the synthetic file{share}."):
        work.say(note)
    least = max(model.settings.min_households, job.evaluation.min_households)
    pool = cluster.pool(Reference(parts.fitted, parts.test, Policy(least)))
    settings = job.evaluation.model_dump(exclude_unset=True) | {"min_households": least}
    evaluation = evaluate(parts.fitted, scored.frame(), parts.test, pool=pool, **settings)
    evaluation.findings.origin.extend(_origin(model, parts, files.paths))

    work.journal.add("writing")
    folder.write(
        model, job.resolved(model.settings), evaluation, files.paths, scored.frame().columns
    )
    run = services.run
    run.log_points([(0, evaluation.scores)])
    run.log_file(folder["scores.json"])
    run.log_file(folder["report.html"])
    run.tag("released", str(not evaluation.missed).lower())
    return evaluation


def _origin(model: Synthesizer, parts: DataSplit, paths: list[Path]) -> Iterator[str]:
    """What ties the report to its files, and what protected the respondents."""
    yield (
        f"Drawn by the model {model.name}, which was fitted on {len(parts.fitted):,} of the "
        f"survey's {len(parts.whole):,} rows."
    )
    yield from model.notes
    yield from (f"Every row meets the rule: {rule}" for rule in model.model.schema.rules)
    for path in paths:
        with path.open("rb") as file:
            yield f"The SHA-256 of {path.name} is {file_digest(file, 'sha256').hexdigest()}."


class Thinned:
    """Every `stride`-th household of the parts that pass. It doubles to bound what is kept."""

    def __init__(self, schema: Schema, least: int) -> None:
        self.schema, self.least, self.stride = schema, least, 1
        self._kept: list[pd.DataFrame] = []  # indexed by the household's number

    def passing(self, parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        seen = 0
        for part in parts:
            key = [header for header in self._headers("household") if header in part]
            numbers = seen + np.cumsum(
                ~part.duplicated(key).to_numpy() if key else np.ones(len(part), int)
            )
            seen = int(np.max(numbers, initial=seen))
            self._kept.append(self._thinned(part.set_axis(pd.Index(numbers))))
            if sum(map(len, self._kept)) > 2 * self.least:
                self.stride *= 2
                self._kept = [self._thinned(one) for one in self._kept]
            yield part

    def frame(self) -> pd.DataFrame:
        frame = pd.concat(self._kept, ignore_index=True)
        for header in self._headers("weight", "further_weight") if self.stride > 1 else ():
            frame[header] = frame[header].mask(frame[header] > 0, frame[header] * self.stride)
        return frame

    def _thinned(self, part: pd.DataFrame) -> pd.DataFrame:
        return part[part.index % self.stride == 0]

    def _headers(self, *kinds: Kind) -> list[str | int]:
        return [self.schema.columns[name].header(name) for name in self.schema.names(*kinds)]
