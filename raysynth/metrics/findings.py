"""Everything that an evaluation found. None of it describes fewer than `min_households`."""

from dataclasses import dataclass

from raysynth.metrics.core.rows import Rows
from raysynth.metrics.scoring import Outcome, Score
from raysynth.metrics.thresholds import Check


@dataclass(frozen=True)
class FileSize:
    rows: int
    households: int
    effective_rows: int  # Kish's: as many equally weighted rows would be as precise

    @classmethod
    def of(cls, rows: Rows) -> "FileSize":
        return cls(
            len(rows), int(rows.households.max()) + 1, round(1 / (rows.weights @ rows.weights))
        )


@dataclass(frozen=True)
class Findings:
    seed: int
    min_households: int
    notes: list[str]  # on how the files were read
    origin: list[str]  # of the scores and, in a job, of the synthetic file
    files: dict[str, FileSize]  # real, synthetic and, if there is one, holdout
    variables: list[str]
    checks: list[Check]
    metrics: dict[str, Outcome]

    @property
    def scores(self) -> dict[str, Score]:
        return all_scores(self.metrics)


def all_scores(outcomes: dict[str, Outcome]) -> dict[str, Score]:
    return {name: score for one in outcomes.values() for name, score in one.scores.items()}
