"""Support vector data description (SVDD) of each file, after Annoye and Heuchenne (2025)."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.svm import OneClassSVM

from raysynth.errors import NotConvergedError
from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.points import Points, distance_blocks, squared_distances

TOLERANCE = 1e-7  # on the kernel's scale, which is as fine as libsvm's single precision goes
MAX_ITERATIONS = 20_000_000  # beyond these, the score fails
FIRST_GUESS = 2.5  # the first candidates weigh this many times nu
PROBES, ADDED = 256, 1_000  # rows behind that guess, and added in a round; they affect speed alone


@dataclass(frozen=True)
class Sphere:
    support: Points  # its weights are the multipliers a, so the centre is their kernel mean
    radius: float
    centre_norm: float


def fit_sphere(points: Points, gamma: float, nu: float) -> Sphere:
    """The smallest sphere around all but `nu` of the weight (the paper's eq. 18, 26, 29 and 34).

    Only outlying rows shape the sphere. It is fitted to the likeliest of them, and rows found
    outside it join them until none is left, which gives the optimum of the whole problem.
    """
    points = points.merged()
    probes = points.take(np.arange(0, len(points), max(1, len(points) // PROBES)))
    order = np.argsort(_kernel_mean(points, probes, gamma), stable=True)
    count = np.searchsorted(np.cumsum(points.weights[order]), FIRST_GUESS * nu) + 1
    candidates = order[:count]
    while True:
        support, rho = _solve(points.take(candidates), gamma, nu)
        margins = _kernel_mean(points, support, gamma) - rho
        margins[candidates] = np.inf
        if margins.min() >= -TOLERANCE:
            break
        nearest = np.argsort(margins, stable=True)[: min(ADDED, 2 * (margins < 0).sum())]
        candidates = np.union1d(candidates, nearest)
    norm_squared = support.weights @ _kernel_mean(support, support, gamma)
    return Sphere(support, np.sqrt(max(0, 1 + norm_squared - 2 * rho)), np.sqrt(norm_squared))


def _solve(points: Points, gamma: float, nu: float) -> tuple[Points, float]:
    # libsvm's tolerance is absolute, and its multipliers sum to nu times the sum of the weights.
    share = points.weights.sum()
    total = nu / share * len(points)
    machine = OneClassSVM(kernel="precomputed", nu=nu / share, tol=TOLERANCE * total)
    machine.max_iter = MAX_ITERATIONS
    kernel = _kernel(squared_distances(points, points), gamma)
    machine.fit(kernel, sample_weight=points.weights / share * len(points))
    if machine.fit_status_:
        raise NotConvergedError("the SVDD solver reached its limit of steps")
    support = replace(points.take(machine.support_), weights=machine.dual_coef_[0] / total)
    return support, machine.offset_[0] / total


def _kernel(squares: np.ndarray, gamma: float) -> np.ndarray:
    exponents = np.multiply(squares, -gamma, dtype=np.float64)
    return np.exp(exponents, out=exponents)


def _kernel_mean(points: Points, centre: Points, gamma: float) -> np.ndarray:
    blocks = distance_blocks(centre, points)
    return np.sum([centre.weights[rows] @ _kernel(block, gamma) for rows, block in blocks], axis=0)


def _compare(real: Points, synthetic: Points, variables: int, nu: float) -> dict[str, float]:
    gamma = 1 / variables
    ours, theirs = fit_sphere(real, gamma, nu), fit_sphere(synthetic, gamma, nu)
    shared = ours.support.weights @ _kernel_mean(ours.support, theirs.support, gamma)
    apart = ours.centre_norm**2 + theirs.centre_norm**2 - 2 * shared
    values = {
        "_radius_real": ours.radius,
        "_radius_synthetic": theirs.radius,
        "_centre_norm_real": ours.centre_norm,
        "_centre_norm_synthetic": theirs.centre_norm,
        "_centre_norm_difference": ours.centre_norm - theirs.centre_norm,
        "_centre_distance": np.sqrt(max(0, apart)),
    }
    return values | ({"": 1 - theirs.radius / ours.radius} if ours.radius > 1e-6 else {})


def _compute(case: Case) -> Result:
    real, synthetic = Points.standardised(case.real), Points.standardised(case.synthetic)
    spaces = {"svdd": (real, synthetic, len(real.categories))}
    if len(real.numbers):
        spaces["svdd_numeric"] = real.numbers_only(), synthetic.numbers_only(), len(real.numbers)
    values = {
        prefix + suffix: value
        for prefix, space in spaces.items()
        for suffix, value in _compare(*space, case.settings.nu).items()
    }
    return Result(values, reason="needs variables of its kind that vary")


def _measures(prefix: str, scope: str) -> dict[str, Measure]:
    return {
        prefix: Measure(f"SVDD radius measure, {scope}", better="nearer"),
        f"{prefix}_radius_real": Measure(f"Real radius, {scope}", None),
        f"{prefix}_radius_synthetic": Measure(f"Synthetic radius, {scope}", None),
        f"{prefix}_centre_norm_real": Measure(f"Real centre's norm, {scope}", None),
        f"{prefix}_centre_norm_synthetic": Measure(f"Synthetic centre's norm, {scope}", None),
        f"{prefix}_centre_norm_difference": Measure(f"Norms' difference, {scope}", better="nearer"),
        f"{prefix}_centre_distance": Measure(f"Distance between centres, {scope}"),
    }


METRIC = Metric(
    "SVDD",
    "geometry",
    "The smallest sphere that holds all but a share nu of each file's weight, under a Gaussian "
    "kernel. The measure is 1 less the ratio of the radii: positive if the synthetic file is too "
    "narrow. Radii ignore a shift of the whole file; the distance between the centres does not.",
    _compute,
    _measures("svdd", "all variables") | _measures("svdd_numeric", "numeric variables"),
    pairwise=True,
)
