"""A challenger against the champion, on households that neither has seen."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import t as student

from raysynth.metrics.core.reference import Pool, Reference
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.objective import Objective, objective_scores, rows_to_score
from raysynth.sampling.blocks import over_threads
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer

FOLDS = 6
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Fold:
    """The objective on a part of the holdout and a part of the file. No two folds share a row."""

    number: int
    objective: Objective

    def __call__(self, reference: Reference, synthetic: Survey) -> float:
        assert reference.holdout_rows is not None
        holdout, rows = map(self._part, (reference.holdout_rows, reference.encode(synthetic)))
        known = reference.train_rows.joined(reference.holdout_rows)
        return objective_scores(known, holdout, rows, self.objective, self.number)["objective"]

    def _part(self, rows: CodedRows) -> CodedRows:
        return rows.take(np.flatnonzero(rows.households % FOLDS == self.number))


@dataclass(frozen=True)
class Verdict:
    challenger: float  # the mean objective; lower is better
    champion: float
    noise: float  # the gain that chance exceeds once in twenty times

    @classmethod
    def of(cls, challenger: np.ndarray, champion: np.ndarray) -> "Verdict":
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


def contest(
    models: tuple[Synthesizer, Synthesizer],
    reference: Reference,
    pool: Pool,
    objective: Objective,
    seed: int,
) -> Verdict:
    """The challenger comes first. The pool must hold the reference."""
    assert reference.holdout is not None
    rows = FOLDS * rows_to_score(max(1, len(reference.holdout) // FOLDS), objective)
    folds = [Fold(number, objective) for number in range(FOLDS)]
    drawn = list(over_threads(lambda model: model.sample(rows, seed, spread=map), models))
    files = map(reference.train.read_like, drawn)
    return Verdict.of(*(np.array(pool.map(folds, file)) for file in files))
