"""The quick score by which a search ranks its trials."""

from typing import Literal

import numpy as np

from raysynth.disclosure.gate import LIMITS
from raysynth.errors import InputError
from raysynth.metrics.core.base import NotApplicableError
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.rows import Rows
from raysynth.metrics.disclosure.dcr import Closest
from raysynth.metrics.fidelity.cells import Cells
from raysynth.metrics.fidelity.classifier import Contest
from raysynth.metrics.fidelity.tables import sampled_errors
from raysynth.metrics.geometry.wasserstein import wasserstein
from raysynth.metrics.plausibility.impossible import find_unseen, shares_flagged
from raysynth.survey.survey import Survey

Objective = Literal["quality", "wasserstein"]

MOST_SYNTHETIC = 20_000
TABLE_LEADS = 200
TABLE_ROWS = 25_000
PAIR_ROWS = 10_000
CLASSIFIER_ROWS = 4_000
TRANSPORT_ROWS = 1_500
CLOSEST_ROWS = 2_000
TABLE_FACTOR = 5.0  # a point of table error costs as much as 5 points of AUC
PAIR_FACTOR = 0.5


def score_trial(
    reference: Reference, synthetic: Survey, objective: Objective, seed: int
) -> dict[str, float]:
    """`objective`, which is better lower; its parts; and `memorises`, which is 0 or 1.

    With the same seed, every trial is scored on the same real rows and tables.
    """
    train, holdout = reference.train_rows, reference.holdout_rows
    if holdout is None:
        raise InputError("scoring a trial needs a holdout")
    rows = reference.encode(synthetic)
    scores = objective_scores(train.joined(holdout), holdout, rows, objective, seed)
    sample = rows.thinned(CLOSEST_ROWS, np.random.default_rng(seed))
    closest = Closest.of(train, holdout, sample, np.random.default_rng(seed))
    return scores | {
        "nearer_share": closest.nearer,
        "memorised_share": closest.memorised,
        "memorises": float(closest.memorised_interval[0] > LIMITS["memorised_share_low"]),
    }


def rows_to_score(holdout_rows: int, objective: Objective) -> int:
    """The paper compares files of one size. Tables and the classifier gain from a larger one."""
    return holdout_rows if objective == "wasserstein" else min(4 * holdout_rows, MOST_SYNTHETIC)


def objective_scores(
    known: Rows, holdout: Rows, synthetic: Rows, objective: Objective, seed: int
) -> dict[str, float]:
    """The objective and its parts. A pair that none of the `known` rows has may be impossible."""
    if objective == "wasserstein":
        return dict.fromkeys(("objective", "wasserstein"), wasserstein(holdout, synthetic))

    def thinned(rows: Rows, size: int) -> Rows:
        return rows.thinned(size, np.random.default_rng(seed))

    rng = np.random.default_rng(seed)
    cells = Cells(thinned(holdout, TABLE_ROWS), thinned(synthetic, TABLE_ROWS))
    tvd = float(sampled_errors(cells, TABLE_LEADS, rng)["tvd"])
    try:
        contest = Contest(holdout, synthetic, CLASSIFIER_ROWS, rng)
        classified = {"auc": contest.auc(contest.fit(contest.is_synthetic)[0])}
    except NotApplicableError:
        classified = {}
    sample = thinned(synthetic, PAIR_ROWS)
    pairs = shares_flagged(find_unseen(known, sample).synthetic, sample.weights)
    separation = max(0.0, classified.get("auc", 0.5) - 0.5)
    return {
        "objective": TABLE_FACTOR * tvd + separation + PAIR_FACTOR * pairs["impossible_share"],
        "tvd_3": tvd,
        **classified,
        **pairs,
        "wasserstein": wasserstein(
            thinned(holdout, TRANSPORT_ROWS), thinned(synthetic, TRANSPORT_ROWS)
        ),
    }
