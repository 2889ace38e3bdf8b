"""Synthetic rows that repeat a respondent: wholly, or in all answers but one."""

import numpy as np
import pandas as pd

from raysynth.disclosure.gate import ODDS_ALLOWED, ODDS_NOTICED
from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.rows import CodedRows
from raysynth.survey.variance import share_interval


def matches(real: np.ndarray, households: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For real records, whether another household has them; then for others, whether any has."""
    index, distinct = pd.factorize(np.append(real, other))
    holder = np.full(len(distinct), -1)
    holder[index[: len(real)]] = households
    shared = np.zeros(len(distinct), bool)
    shared[index[: len(real)][holder[index[: len(real)]] != households]] = True
    return np.append(shared[index[: len(real)]], holder[index[len(real) :]] >= 0)


def _copies(real: CodedRows, synthetic: CodedRows) -> dict[str, np.ndarray]:
    ours, theirs = real.records(), synthetic.records()
    whole = matches(ours, real.households, theirs)
    nearly = whole.copy()
    for variable in range(len(real.codes)):
        rest = ours - real.answer_hashes(variable), theirs - synthetic.answer_hashes(variable)
        nearly |= matches(rest[0], real.households, rest[1])
    return {"copy": whole, "near_copy": nearly}


def beyond_chance(
    hits: np.ndarray, controls: np.ndarray, real: CodedRows, odds: float = ODDS_ALLOWED
) -> float:
    """The lower 95% limit of the share of `hits`, less `odds` times the odds of chance.

    Chance is the upper limit of the share of `controls`: real rows that hit another household.
    """
    # A synthetic file may mirror the population or the sample, so either rate is chance.
    by_population = max(0.0, real.weights @ controls - controls.mean())
    chance = min(1.0, share_interval(controls, real.households)[1] + by_population)
    allowed = odds * chance / (1 + (odds - 1) * chance)
    return float(max(0.0, share_interval(hits, np.arange(len(hits)))[0] - allowed))


def copy_excess(real: CodedRows, other: CodedRows) -> float:
    found = matches(real.records(), real.households, other.records())
    return beyond_chance(found[len(real) :], found[: len(real)], real)


def _compute(case: Case) -> Result:
    result = Result({})
    for name, found in _copies(case.real, case.synthetic).items():
        controls, hits = np.split(found, [len(case.real)])
        result.values[f"{name}_share"] = hits.mean()
        result.values[f"{name}_excess"] = beyond_chance(hits, controls, case.real)
        result.yardsticks |= {f"{name}_share": controls.mean(), f"{name}_excess": 0.0}
        if name == "copy":
            result.details["noticed"] = beyond_chance(hits, controls, case.real, ODDS_NOTICED) > 0
    repeats = [pd.Index(rows.records()).duplicated() for rows in (case.synthetic, case.real)]
    ours, real = (float(one.mean()) for one in repeats)
    result.values["repeated_share"], result.yardsticks["repeated_share"] = ours, real
    return result


METRIC = Metric(
    "Copies",
    "exposure",
    "Every synthetic row is looked up among all training rows, whole and with each answer left "
    "out in turn. Rows count alike, since a copy exposes a person whatever its weight. The "
    "yardstick is how often a respondent matches someone in another household. The excess is "
    "what remains after allowing for twice those odds, and for sampling error on both sides.",
    _compute,
    {
        "copy_share": Measure("Rows equal to a respondent's", None, percent=True),
        "copy_excess": Measure("Copies beyond chance", percent=True),
        "near_copy_share": Measure("Rows within one answer of a respondent's", None, percent=True),
        "near_copy_excess": Measure("Near copies beyond chance", percent=True),
        "repeated_share": Measure("Rows that repeat another in their file", None, percent=True),
    },
    against="own",
    counts_rows=True,
)
