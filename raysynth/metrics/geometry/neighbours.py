"""Density, coverage and Kullback-Leibler divergence, for every k, from one pass over distances."""

import numba
import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.points import Arrays, Points, distance_blocks

MAX_NEIGHBOURS = 5_000  # where the report's curves end
HEIGHT = 32  # rows sorted at a time, few enough to stay in the processor's cache


def neighbour_scores(
    real: Points, synthetic: Points, k: int, dimension: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Density and coverage at 1, 2, ... neighbours, and the divergence at `k`."""
    density, coverage = curves = np.zeros((2, min(MAX_NEIGHBOURS, len(real) - 1)))
    divergence = 0.0
    keys = np.empty((HEIGHT, len(synthetic)), np.uint64)
    # A key is a square's bits and then its row number, so an integer sort does an argsort's work.
    numbers, squares = keys.view(np.uint32)[:, ::2], keys.view(np.float32)[:, 1::2]
    blocks = (distance_blocks(real, other, HEIGHT) for other in (real, synthetic))
    for (rows, within), (_, across) in zip(*blocks, strict=True):
        within[np.arange(len(rows)), rows] = np.inf
        radii, weights = np.sort(within), real.weights[rows]
        _pack(across.view(np.uint32), keys)
        keys.sort()
        _add_balls((radii, weights), (squares, numbers, synthetic.weights), curves)

        ours, theirs = radii[:, k - 1].astype(float), squares[: len(rows), k - 1].astype(float)
        # Among duplicates a radius is zero. Both files then use the larger one, and masses decide.
        tied = (ours == 0) | (theirs == 0)
        ours[tied] = theirs[tied] = np.maximum(ours, theirs)[tied]
        ratios = np.divide(theirs, ours, out=np.ones(len(rows)), where=~tied)
        real_mass = _mass_within(within, ours, real.weights) / (1 - weights)
        masses = real_mass / _mass_within(across, theirs, synthetic.weights)
        divergence += weights @ (dimension * np.log(ratios) / 2 + np.log(masses))
    return density * len(real), coverage, divergence


@numba.njit(cache=True, nogil=True)
def _pack(bits: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(bits)):
        for column in range(bits.shape[1]):
            keys[row, column] = np.uint64(bits[row, column]) << np.uint64(32) | np.uint64(column)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _mass_within(squares: np.ndarray, limits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    masses = np.empty(len(squares))
    for row, limit in enumerate(limits):
        mass = 0.0
        for column in range(len(weights)):
            mass += weights[column] * (squares[row, column] <= limit)
        masses[row] = mass
    return masses


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _add_balls(real: Arrays, synthetic: Arrays, curves: np.ndarray) -> None:
    """Grow each real row's open ball through its neighbours. A ball of radius 0 is its centre."""
    (radii, weights), (squares, numbers, synthetic_weights) = real, synthetic
    density, coverage = curves[0], curves[1]
    for row, weight in enumerate(weights):
        twins = inside = 0
        mass = 0.0
        while radii[row, twins] == 0:
            twins += 1
        for index in range(len(density)):
            radius = radii[row, index]
            while inside < squares.shape[1] and (
                squares[row, inside] < radius or squares[row, inside] == 0
            ):
                mass += synthetic_weights[numbers[row, inside]]
                inside += 1
            density[index] += weight * mass / max(index + 1, twins)
            coverage[index] += weight * (inside > 0)


def _compute(case: Case) -> Result:
    k = case.settings.neighbours
    if min(len(case.real) - 1, len(case.synthetic)) < k:
        raise NotApplicableError(f"needs more than {k} rows a side")
    real, synthetic = Points.standardised(case.real), Points.standardised(case.synthetic)
    density, coverage, divergence = neighbour_scores(real, synthetic, k, len(case.real.codes))
    shown = np.unique(np.geomspace(1, len(density), 60).round().astype(int))
    curves = {"k": shown, "density": density[shown - 1], "coverage": coverage[shown - 1]}
    values = {"density": density[k - 1], "coverage": coverage[k - 1], "kl": divergence}
    return Result(values, {name: curve.tolist() for name, curve in curves.items()})


METRIC = Metric(
    "Neighbours",
    "geometry",
    "Each real row is the centre of a ball that reaches its k-th real neighbour. Density is the "
    "synthetic weight in the balls, over k rows' worth; unequal weights lift it above 1 for real "
    "rows too. Coverage is the share of the population whose ball holds a synthetic row. KL "
    "compares the radii at which the two files reach k rows.",
    _compute,
    {
        "density": Measure("Density", 1.0, "nearer"),
        "coverage": Measure("Coverage", 1.0, "higher"),
        "kl": Measure("Kullback-Leibler divergence", 0.0, "nearer"),
    },
    pairwise=True,
    counts_rows=True,
    charts_yardstick=True,
)
