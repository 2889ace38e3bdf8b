"""The quick score by which a search ranks its trials."""

import numpy as np

from raysynth.disclosure.gate import LIMITS
from raysynth.errors import InputError
from raysynth.metrics.core.base import NotApplicableError
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.core.settings import Objective
from raysynth.metrics.disclosure.dcr import ClosestRecords
from raysynth.metrics.fidelity.propensity import PropensityModel
from raysynth.metrics.fidelity.tables import CrossTables, sampled_errors
from raysynth.metrics.geometry.wasserstein import wasserstein
from raysynth.metrics.plausibility.impossible import find_unseen, shares_flagged
from raysynth.survey.survey import Survey

# The sizes of the samples behind each part. Smaller ones make trials quicker and ranks noisier.
MOST_SYNTHETIC, TABLE_ROWS, PAIR_ROWS = 20_000, 25_000, 10_000
CLASSIFIER_ROWS, TRANSPORT_ROWS, CLOSEST_ROWS = 4_000, 1_500, 2_000
TABLE_LEADS = 200  # pairs of variables, each crossed with every later one
TABLE_FACTOR, PAIR_FACTOR = 5.0, 0.5  # points of AUC for one of table error, or of impossible rows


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
    closest = ClosestRecords.of(train, holdout, sample, np.random.default_rng(seed))
    return scores | {
        "nearer_share": closest.nearer,
        "memorised_share": closest.memorised,
        "memorises": float(closest.memorised_interval[0] > LIMITS["memorised_share_low"]),
    }


def rows_to_score(holdout_rows: int, objective: Objective) -> int:
    """Wasserstein-1 is taken between files of one size. The other parts gain from more rows."""
    return holdout_rows if objective == "wasserstein" else min(4 * holdout_rows, MOST_SYNTHETIC)


def objective_scores(
    known: CodedRows, holdout: CodedRows, synthetic: CodedRows, objective: Objective, seed: int
) -> dict[str, float]:
    """The objective and its parts. A pair that none of the `known` rows has may be impossible."""
    if objective == "wasserstein":
        return dict.fromkeys(("objective", "wasserstein"), wasserstein(holdout, synthetic))

    def thinned(rows: CodedRows, size: int) -> CodedRows:
        return rows.thinned(size, np.random.default_rng(seed))

    rng = np.random.default_rng(seed)
    cells = CrossTables(thinned(holdout, TABLE_ROWS), thinned(synthetic, TABLE_ROWS))
    tvd = float(sampled_errors(cells, TABLE_LEADS, rng)["tvd"])
    sides = holdout.thinned(CLASSIFIER_ROWS, rng), synthetic.thinned(CLASSIFIER_ROWS, rng)
    try:
        propensity = PropensityModel(*sides, rng)
        classified = {"auc": propensity.auc(propensity.fit(propensity.is_synthetic)[0])}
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
        "wasserstein": wasserstein(*(thinned(one, TRANSPORT_ROWS) for one in (holdout, synthetic))),
    }
