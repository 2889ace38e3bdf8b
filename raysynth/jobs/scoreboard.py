"""The scores of a comparison: every file against the same test part, on the actor pool."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from raysynth.jobs.job import Job
from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.core.reference import Pool, Reference
from raysynth.metrics.findings import all_scores
from raysynth.metrics.scoring import MetricOutcome, Score, run_metrics
from raysynth.report.comparison import PARTS, REAL, REPEATED, SCORES, Contender, metrics_for
from raysynth.survey.survey import Survey

Draw = Callable[[int], pd.DataFrame | Survey]  # a file, from the number of its generation


@dataclass(frozen=True)
class Scoreboard:
    job: Job
    reference: Reference  # which the pool must hold
    pool: Pool

    def score(self, contender: Contender, draw: Draw, generations: int) -> None:
        outcomes = self._measure(draw(0), (*SCORES, *PARTS))
        contender.take(outcomes)
        repeats = [outcomes, *(self._measure(draw(n), REPEATED) for n in range(1, generations))]
        for name in REPEATED:
            values = [all_scores(one)[name].value for one in repeats]
            if generations > 1 and None not in values:
                contender.deviations[name] = float(np.std(np.array(values), ddof=1))

    def real_rows(self, rows: int) -> Contender:
        """Training rows in a synthetic file's place. Where they would meet themselves, the
        metric's own yardstick stands in."""
        contender = Contender(REAL)
        self.score(contender, lambda generation: self.thinned(self.reference.train, rows), 1)
        for metric in METRICS.values():
            for name in contender.scores.keys() & metric.measures:
                if metric.against == "own":
                    contender.scores[name] = _yardstick(contender.scores[name])
        return contender

    def thinned(self, file: Survey, rows: int) -> Survey:
        """Most scores depend on a file's size, so all files get the same."""
        chosen = np.random.default_rng(self.job.seed).permutation(len(file))[:rows]
        return file.take(np.sort(chosen))

    def _measure(
        self, file: pd.DataFrame | Survey, scores: tuple[str, ...]
    ) -> dict[str, MetricOutcome]:
        synthetic, settings = self.reference.train.read_like(file), self.job.evaluation
        names = metrics_for(scores)
        return run_metrics(names, self.reference, synthetic, settings, 0, self.pool, False)


def _yardstick(score: Score) -> Score:
    if score.yardstick is None:
        return Score("unavailable", reason="real rows have no yardstick for it")
    return replace(score, value=score.yardstick, error=None, interval=None)
