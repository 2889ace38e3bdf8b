"""Nearest-neighbour distance ratio (NNDR): the distance to the nearest household over the next's.

A copy under noise has a low NNDR. The scores call such a row a shadow.
"""

import numba
import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.points import Points, distance_blocks
from raysynth.metrics.disclosure.copies import beyond_chance

CONTROLS = 4_000  # real rows that give the rate of chance; more take longer
RATIO = 0.5  # a lower NNDR is low; real rows' own rate of it is allowed for
MIN_REAL_HOUSEHOLDS = 3  # a real row's own, and two to compare
NO_HOUSEHOLD = -1


def low_nndr(rows: Points, own: np.ndarray, real: Points, households: np.ndarray) -> np.ndarray:
    """Flags the rows whose NNDR is low. Each row's `own` household in `real` is passed over."""
    blocks = distance_blocks(rows, real)
    squares = np.vstack([_two_nearest(block, own[part], households) for part, block in blocks])
    return squares[:, 0] < RATIO**2 * squares[:, 1]


@numba.njit(cache=True, nogil=True)
def _two_nearest(block: np.ndarray, own: np.ndarray, households: np.ndarray) -> np.ndarray:
    squares = np.empty((len(block), 2))
    for row in range(len(block)):
        first, second, nearest = np.inf, np.inf, NO_HOUSEHOLD
        for column, household in enumerate(households):
            square = block[row, column]
            if square >= second or household == own[row]:
                continue
            if household == nearest:
                first = min(first, square)
            elif square < first:
                first, second, nearest = square, first, household
            else:
                second = square
        squares[row] = first, second
    return squares


def _compute(case: Case) -> Result:
    real = case.real
    if real.household_count < MIN_REAL_HOUSEHOLDS:
        raise NotApplicableError(f"needs {MIN_REAL_HOUSEHOLDS} real households")
    points, tried = Points.ranked(real), case.rng.permutation(len(real))[:CONTROLS]
    controls = low_nndr(points.take(tried), real.households[tried], points, real.households)
    synthetic = Points.ranked(case.synthetic)
    hits = low_nndr(synthetic, np.full(len(synthetic), NO_HOUSEHOLD), points, real.households)
    excess = beyond_chance(hits, controls, real.take(tried))
    return Result(
        {"shadow_share": hits.mean(), "shadow_excess": excess},
        yardsticks={"shadow_share": controls.mean(), "shadow_excess": 0.0},
    )


METRIC = Metric(
    "Shadows",
    "exposure",
    "A row shadows a household if it is less than half as far from it as from any other, as a "
    "copy with noise or a few changed answers is. Synthetic rows are set against all training "
    f"rows, and up to {CONTROLS:,} real rows against the other households, so no holdout is "
    "needed. The excess allows for chance as that of copies does.",
    _compute,
    {
        "shadow_share": Measure("Rows that shadow one household", None, percent=True),
        "shadow_excess": Measure("Disguised copies beyond chance", percent=True),
    },
    against="own",
    pairwise=True,
    counts_rows=True,
)
