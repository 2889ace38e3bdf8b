"""Wasserstein-1 (Annoye and Heuchenne's eq. 5)."""

import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.points import Points, squared_distances
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.solvers.transport import transport_cost


def wasserstein(real: CodedRows, synthetic: CodedRows) -> float:
    left, right = Points.standardised(real).merged(), Points.standardised(synthetic).merged()
    costs = squared_distances(left, right)
    return transport_cost(left.weights, right.weights, np.sqrt(costs, out=costs))


def _compute(case: Case) -> Result:
    return Result({"wasserstein": wasserstein(case.real, case.synthetic)})


METRIC = Metric(
    "Wasserstein-1",
    "geometry",
    "The least mean distance over which the synthetic rows' weight must move to lie on the real "
    "rows, solved exactly. It falls as files grow, so read it beside its yardstick.",
    _compute,
    {"wasserstein": Measure("Wasserstein-1 distance")},
    pairwise=True,
)
