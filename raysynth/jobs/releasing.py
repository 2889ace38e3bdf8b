"""From a final model to a run's output: draw the file, score it, and release it if it may be."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path

import numpy as np
import pandas as pd

from raysynth.atomic import check_free, write_text
from raysynth.evaluation import Evaluation
from raysynth.io.files import WRITERS, check_output, sibling
from raysynth.io.household_file import SUFFIX
from raysynth.jobs.context import JobContext
from raysynth.jobs.data_split import DataSplit
from raysynth.jobs.job import Job
from raysynth.jobs.scoring import TestFit, score_release
from raysynth.messages import log
from raysynth.model.codebook import codebook
from raysynth.model.storage import check_replaceable
from raysynth.sampling.blocks import BLOCK_ROWS, over_threads
from raysynth.sampling.output import MISSES, OutputFiles
from raysynth.sampling.sample import Sample, SampleRequest
from raysynth.schema import Kind, Schema
from raysynth.synthesizer import Synthesizer

LEAST_SCORED = 100_000  # rows, or the survey's; a file of over twice as many is thinned to score
RELEASED = ("", f"-{SUFFIX}", f"-{MISSES}")  # what follows `synthetic` in a released file's name


@dataclass(frozen=True)
class OutputFolder:
    """A run's output, of which only `release/` is for sharing. Other files are left alone."""

    path: Path
    ending: str
    overwrite: bool

    def __getitem__(self, name: str) -> Path:
        return self.path / name

    @property
    def synthetic(self) -> Path:
        return self.path / "release" / f"synthetic{self.ending}"

    def check(self) -> None:
        check_output(self.synthetic)
        check_replaceable(self["model"], self.overwrite)
        for name in ("release", "job.toml", "scores.json", "report.html"):
            check_free(self[name], self.overwrite)

    def write(
        self,
        model: Synthesizer,
        job: str,
        evaluation: Evaluation,
        drafts: list[Path],
        columns: Collection[str],
    ) -> None:
        """The drafts, which have these columns, are released unless a threshold was missed."""
        # An earlier run's release and scores must not pass for this model's.
        earlier = ["scores.json", "report.html", "release/codebook.txt"]
        earlier += [f"release/synthetic{kind}{ending}" for ending in WRITERS for kind in RELEASED]
        for path in map(self.__getitem__, earlier):
            check_free(path, self.overwrite)
            path.unlink(missing_ok=True)
        model.save(self["model"], self.overwrite)
        write_text(self["job.toml"], job, self.overwrite, private=True)
        evaluation.to_json(self["scores.json"])
        evaluation.to_html(self["report.html"])
        if not evaluation.missed:
            write_text(self["release/codebook.txt"], codebook(model.model, columns))
            for draft in drafts:
                draft.replace(self["release"] / draft.name)


def release(
    job: Job,
    split: DataSplit,
    model: Synthesizer,
    folder: OutputFolder,
    context: JobContext,
    test_fit: TestFit | None = None,
) -> Evaluation:
    workspace, cluster, chosen = context.workspace, context.cluster, job.release
    draft = workspace.folder / "release" / folder.synthetic.name
    shutil.rmtree(draft.parent, ignore_errors=True)
    households = sibling(draft, SUFFIX) if chosen.households else None
    rows = chosen.rows or (None if chosen.totals else len(split.whole))
    request = SampleRequest(
        rows,
        job.seed,
        exclude=split.fitted,
        holdout=split.test,
        **chosen.model_dump(include={"oversample", "totals", "zones"}),
    )
    spread = over_threads if rows and rows <= 4 * BLOCK_ROWS else cluster.spread
    drawn = Sample(model.model, request, spread)
    model.latest = drawn.summary
    scored = SystematicSample(model.model.schema, max(LEAST_SCORED, len(split.whole)))
    files = OutputFiles.of(model.model, draft, households, chosen.totals is not None)
    files.write(scored.passing(drawn), lambda: model.misses, overwrite=False)
    share = f" (one household in {scored.stride})" if scored.stride > 1 else ""
    for note in (*model.notes, f"Scoring the synthetic file{share}."):
        log.info(note)
    evaluation = score_release(job, split, model, scored.frame(), context, test_fit)
    evaluation.findings.origin.extend(_origin(model, split, files.paths))

    workspace.journal.add("writing")
    run, resolved = context.run, job.resolved(model.settings)
    folder.write(model, resolved, evaluation, files.paths, scored.frame().columns)
    run.log_points([(0, evaluation.scores)])
    run.log_file(folder["scores.json"])
    run.log_file(folder["report.html"])
    run.tag("released", str(not evaluation.missed).lower())
    return evaluation


def _origin(model: Synthesizer, split: DataSplit, paths: list[Path]) -> Iterator[str]:
    """What ties the report to its files, and what protected the respondents."""
    yield (
        f"Drawn by the model {model.name}, which was fitted on {len(split.fitted):,} of the "
        f"survey's {len(split.whole):,} rows."
    )
    yield from model.notes
    yield from (f"Every row meets the rule: {rule}" for rule in model.model.schema.rules)
    for path in paths:
        with path.open("rb") as file:
            yield f"The SHA-256 of {path.name} is {file_digest(file, 'sha256').hexdigest()}."


class SystematicSample:
    """Every `stride`-th household of a stream. The stride doubles whenever too many are kept."""

    def __init__(self, schema: Schema, least: int) -> None:
        self.schema, self.least, self.stride = schema, least, 1
        self._kept: list[pd.DataFrame] = []  # indexed by the household's number

    def passing(self, parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield the parts unchanged, and keep the sampled households."""
        seen = 0
        for part in parts:
            key = [header for header in self._headers("household") if header in part]
            is_first = ~part.duplicated(key).to_numpy() if key else np.ones(len(part), int)
            numbers = seen + np.cumsum(is_first)
            seen = int(np.max(numbers, initial=seen))
            self._kept.append(self._thinned(part.set_axis(pd.Index(numbers))))
            if sum(map(len, self._kept)) > 2 * self.least:
                self.stride *= 2
                self._kept = [self._thinned(one) for one in self._kept]
            yield part

    def frame(self) -> pd.DataFrame:
        """The sample, with its weights multiplied by the stride."""
        frame = pd.concat(self._kept, ignore_index=True)
        for header in self._headers("weight", "further_weight") if self.stride > 1 else ():
            frame[header] = frame[header].mask(frame[header] > 0, frame[header] * self.stride)
        return frame

    def _thinned(self, part: pd.DataFrame) -> pd.DataFrame:
        return part[part.index % self.stride == 0]

    def _headers(self, *kinds: Kind) -> list[str | int]:
        return [self.schema.columns[name].header(name) for name in self.schema.names(*kinds)]
