"""Everything that an evaluation found. None of it describes fewer than `min_households`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from raysynth.disclosure.gate import LIMITS
from raysynth.metrics.catalogue import MEASURES
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.scoring import MetricOutcome, Score


@dataclass(frozen=True)
class Check:  # of one score against its threshold
    score: str
    limit: float
    status: Literal["met", "missed", "not checked"]
    sentence: str


def check_thresholds(scores: Mapping[str, Score], chosen: Mapping[str, float]) -> list[Check]:
    """A score that failed is a miss, and so is a missing one that the user set a limit on."""
    checks = []
    for name, limit in {**LIMITS, **chosen}.items():
        score, measure = scores[name], MEASURES[name]
        subject = f"{measure.title} ({name})"
        if score.value is None:
            required = score.status == "failed" or name in chosen
            sentence = f"{subject} could not be checked: {score.reason}."
            checks.append(Check(name, limit, "missed" if required else "not checked", sentence))
            continue
        ideal = measure.ideal or 0.0
        met, bound = {
            "lower": (score.value <= limit, f"at most {limit:g}"),
            "higher": (score.value >= limit, f"at least {limit:g}"),
            "nearer": (abs(score.value - ideal) <= limit, f"within {limit:g} of {ideal:g}"),
        }[measure.better]
        sentence = f"{subject} is {score.value:.4g}, and must be {bound}."
        checks.append(Check(name, limit, "met" if met else "missed", sentence))
    return checks


@dataclass(frozen=True)
class FileSize:
    rows: int
    households: int
    effective_rows: int  # Kish's: as many equally weighted rows would be as precise

    @classmethod
    def of(cls, rows: CodedRows) -> Self:
        return cls(len(rows), rows.household_count, round(1 / (rows.weights @ rows.weights)))


@dataclass(frozen=True)
class Findings:
    seed: int
    min_households: int
    notes: list[str]  # on how the files were read
    origin: list[str]  # of the scores and, in a job, of the synthetic file
    files: dict[str, FileSize]  # real, synthetic and, if there is one, holdout
    variables: list[str]
    checks: list[Check]
    metrics: dict[str, MetricOutcome]
    # The scores that are of a job's test fit, as the released file's model saw the holdout.
    of_test_fit: tuple[str, ...] = ()

    @property
    def scores(self) -> dict[str, Score]:
        return all_scores(self.metrics)


def all_scores(outcomes: dict[str, MetricOutcome]) -> dict[str, Score]:
    return {name: score for one in outcomes.values() for name, score in one.scores.items()}
