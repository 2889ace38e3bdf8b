"""The robustness curve of Darsel (2025): SRMSE and SSCIOT against the size of the holdout."""

import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.fidelity.tables import CrossTables, all_leads, table_errors
from raysynth.metrics.plausibility.impossible import find_unseen, shares_flagged

FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
MIN_ROWS = 20  # of the smallest part
MAX_ROWS, PAIR_ROWS, VARIABLES, DRAWS = 20_000, 5_000, 25, 3  # more is smoother, but slower


def _compute(case: Case) -> Result:
    holdout, rng, count = case.holdout, case.rng, len(case.real.levels)
    sizes = [size for part in FRACTIONS if (size := round(part * len(holdout))) >= MIN_ROWS]
    if len(sizes) < 2 or count < 3:
        raise NotApplicableError(f"needs three variables and {2 * MIN_ROWS} holdout rows")
    variables = sorted(rng.permutation(count)[:VARIABLES].tolist())
    leads = all_leads(len(variables), 3)
    rows = min(len(case.real), len(case.synthetic), MAX_ROWS)
    scored = {"synthetic": case.synthetic.thinned(rows, rng), "real": case.real.thinned(rows, rng)}
    sample, order = case.synthetic.thinned(PAIR_ROWS, rng), holdout.shuffled_order(rng)

    curves: dict[str, list[float]] = {"synthetic": [], "real": [], "ssciot": []}
    for size in sizes:
        tests = [holdout.thinned(size, rng) for _ in range(DRAWS if size < len(holdout) else 1)]
        for name, other in scored.items():
            errors = [table_errors(CrossTables(test, other, variables), leads) for test in tests]
            curves[name].append(float(np.mean([one["srmse"] for one in errors])))
        unseen = find_unseen(case.real.joined(holdout.take(order[:size])), sample)
        curves["ssciot"].append(shares_flagged(unseen.synthetic, sample.weights)["ssciot"])
    ours, theirs = (
        {"holdout_gain": 1 - curves[name][-1] / curves[name][-2] if curves[name][-2] else 0.0}
        for name in scored
    )
    return Result(ours, {"rows": sizes, **curves}, theirs)


METRIC = Metric(
    "Size of the holdout",
    "distribution",
    f"Three-way SRMSE, on up to {VARIABLES} variables drawn at random, and SSCIOT are computed "
    "again on parts of the holdout. If SRMSE still falls between half of it and the whole, the "
    "score is mostly the holdout's own sampling error, and a larger one would tell more.",
    _compute,
    {"holdout_gain": Measure("Fall in SRMSE from half the holdout to all", None, percent=True)},
    against="own",
    counts_rows=True,
)
