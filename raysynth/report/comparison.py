"""Annoye and Heuchenne's tables and figures for several synthetic files, as a page and as CSV."""

from dataclasses import dataclass, field

import pandas as pd

from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.findings import all_scores
from raysynth.metrics.scoring import MetricOutcome, Score
from raysynth.report.page import environment

REAL = "real rows"
PAPER = ("wasserstein", "svdd", "svdd_numeric", "kl", "fid", "cvm")  # Tables 3 and 6
REPEATED = ("wasserstein", "svdd", "svdd_numeric", "kl", "fid")  # Table 4
PARTS = (  # Table 7
    "fid_location",
    "fid_scale",
    "svdd_radius_real",
    "svdd_radius_synthetic",
    "svdd_centre_norm_difference",
    "svdd_centre_distance",
)
TALK = ("srmse_3", "ssciot", "wasserstein_dcr")  # from Darsel (2025)
OTHERS = ("tvd_3", "auc", "impossible_share", "nearer_share")
SCORES = (*PAPER, *TALK, *OTHERS)
COSTS = {"search_cpu_seconds": "Search, CPU seconds", "fit_cpu_seconds": "Final fit, CPU seconds"}


def metrics_for(scores: tuple[str, ...]) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.measures.keys() & scores]


@dataclass
class Contender:
    name: str
    scores: dict[str, Score] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)  # k, density and coverage
    deviations: dict[str, float] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)
    failure: str = ""

    def take(self, outcomes: dict[str, MetricOutcome]) -> None:
        self.scores = all_scores(outcomes)
        self.curves = outcomes["neighbours"].details

    @property
    def values(self) -> dict[str, float]:
        return {name: one.value for name, one in self.scores.items() if one.value is not None}


@dataclass(frozen=True)
class Comparison:
    contenders: list[Contender]
    rows: int  # of the test part, and of each generated file
    generations: int
    caution: str

    def tables(self) -> dict[str, pd.DataFrame]:
        """By file name. A row is a contender, and a score without a value is blank."""

        def table(rows: list[dict[str, float]], columns: tuple[str, ...]) -> pd.DataFrame:
            names = pd.Index([one.name for one in self.contenders], name="name")
            return pd.DataFrame(rows, names).reindex(columns=list(columns))

        values = [one.values | one.costs for one in self.contenders]
        curves = {one.name: pd.DataFrame(one.curves) for one in self.contenders}
        return {
            "scores": table(values, (*SCORES, *COSTS)),
            "deviations": table([one.deviations for one in self.contenders], REPEATED),
            "parts": table(values, PARTS),
            "curves": pd.concat(curves, names=["name"]).droplevel(1),
        }

    def summary(self) -> str:
        shown = self.tables()["scores"][[*PAPER, *OTHERS[:3]]]
        failures = [f"{one.name} failed: {one.failure}" for one in self.contenders if one.failure]
        return "\n".join([shown.to_string(float_format="{:.4g}".format, na_rep="-"), *failures])

    def html(self) -> str:
        groups = {"PAPER": PAPER, "TALK": TALK, "OTHERS": OTHERS, "PARTS": PARTS, "COSTS": COSTS}
        page = environment().get_template("comparison.html")
        return page.render(comparison=self, REPEATED=REPEATED, **groups)
