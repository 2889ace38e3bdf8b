"""Limits on scores, which a file must meet to be released."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from raysynth.disclosure.gate import LIMITS
from raysynth.metrics.catalogue import MEASURES
from raysynth.metrics.scoring import Score


@dataclass(frozen=True)
class Check:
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
