"""The WGAN paper's measures against independent answers."""

import numpy as np
import ot
import pandas as pd
import pytest
from pytest import approx
from scipy.linalg import sqrtm
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import raysynth as rs
from benchmarks.metrics import plain_cramer_von_mises, plain_wasserstein
from raysynth.errors import NotConvergedError
from raysynth.metrics.core.points import Points, squared_distances, squares_on_device
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.geometry import svdd
from raysynth.metrics.geometry.neighbours import neighbour_scores
from raysynth.metrics.geometry.wasserstein import wasserstein
from raysynth.metrics.solvers import transport


def cloud(numbers):
    rows = len(numbers)
    return Points(np.empty((0, rows), np.uint16), numbers.T.copy(), np.full(rows, 1 / rows), 2.0)


def standardised(files):
    rows = files.reference.holdout_rows, files.reference.encode(files.synthetic)
    return [Points.standardised(one) for one in rows]


def test_distances_are_euclidean_on_one_hot_rows(files):
    expected = cdist(*files.dense()[:2], "sqeuclidean")
    assert squared_distances(*standardised(files)) == approx(expected, rel=1e-6, abs=0)


def test_the_torch_distances_equal_the_kernel_s(files):
    for points in (standardised(files), [one.numbers_only() for one in standardised(files)]):
        assert squares_on_device(*points, "cpu") == approx(squared_distances(*points), rel=1e-6)


def test_wasserstein_equals_pot(files):
    assert files.run("wasserstein").values["wasserstein"] == approx(
        plain_wasserstein(*files.dense())
    )


@pytest.mark.parametrize("seed", range(40))
def test_transport_is_optimal_with_ties_and_odd_shapes(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 7, 60, 300], 2)
    costs = (rng.integers(0, 3, shape) if seed % 2 else rng.random(shape)).astype(np.float32)
    supply, demand = (rng.lognormal(0, seed % 4, size) for size in shape)
    supply, demand = supply / supply.sum(), demand / demand.sum()
    expected = ot.emd2(supply, demand, costs.astype(float))
    for small in (0, costs.size):  # our own solver, and then POT
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(transport, "SMALL", small)
            assert transport.transport_cost(supply, demand, costs) == approx(expected, abs=1e-9)


@pytest.mark.filterwarnings("ignore:Solver terminated early")
@pytest.mark.filterwarnings("ignore:numItermax")
@pytest.mark.parametrize("small", [0, 10**9])
def test_solvers_that_run_out_of_steps_give_no_number(files, monkeypatch, small):
    monkeypatch.setattr(transport, "SMALL", small)
    monkeypatch.setattr(transport, "PIVOTS_PER_NODE", 1)
    monkeypatch.setattr(svdd, "MAX_ITERATIONS", 1)
    for metric in ("wasserstein", "svdd"):
        with pytest.raises(NotConvergedError):
            files.run(metric)


def solve_sphere(rows, weights, gamma, nu):
    kernel, bounds = np.exp(-gamma * cdist(rows, rows, "sqeuclidean")), weights / nu
    a = minimize(
        lambda a: (a @ kernel @ a, 2 * kernel @ a),
        weights,
        jac=True,
        method="SLSQP",
        bounds=[(0, bound) for bound in bounds],
        constraints={"type": "eq", "fun": lambda a: a.sum() - 1},
        options={"ftol": 1e-14, "maxiter": 1_000},
    ).x
    rho = np.median((kernel @ a)[(a > 1e-5) & (a < bounds - 1e-5)])
    return a, np.sqrt(1 + a @ kernel @ a - 2 * rho), np.sqrt(a @ kernel @ a)


@pytest.mark.parametrize("nu", [0.05, 0.3])
@pytest.mark.parametrize("prefix", ["svdd", "svdd_numeric"])
def test_svdd_equals_a_directly_solved_programme(files, prefix, nu):
    x, y, w, v = files.dense()
    gamma = 1 / 6
    if prefix == "svdd_numeric":
        (x, y), gamma = (one.numbers.T for one in standardised(files)), 1 / 3
    (a, first, first_norm), (b, second, second_norm) = (
        solve_sphere(*side, gamma, nu) for side in ((x, w), (y, v))
    )
    shared = a @ np.exp(-gamma * cdist(x, y, "sqeuclidean")) @ b
    expected = {
        "": (first - second) / first,
        "_radius_real": first,
        "_centre_norm_synthetic": second_norm,
        "_centre_norm_difference": first_norm - second_norm,
        "_centre_distance": np.sqrt(first_norm**2 + second_norm**2 - 2 * shared),
    }
    values = files.run("svdd", nu=nu).values
    assert {key: values[prefix + key] for key in expected} == approx(expected, abs=2e-5)


def test_fid_equals_the_printed_formula(files):
    sides = standardised(files)
    means = [np.average(one.numbers, 1, one.weights) for one in sides]
    first, second = (np.cov(one.numbers, aweights=one.weights, ddof=0) for one in sides)
    location = ((means[0] - means[1]) ** 2).sum()
    scale = np.trace(first + second - 2 * sqrtm(first @ second)).real
    expected = {"fid": location + scale, "fid_location": location, "fid_scale": scale}
    assert files.run("frechet").values == approx(expected)


def test_cramer_von_mises_equals_brute_force(files):
    mean = plain_cramer_von_mises(*files.dense())
    expected = {"cvm": mean, "cvm_times_n": mean * len(files.holdout)}
    assert files.run("cramer_von_mises").values == approx(expected, rel=1e-9)


@pytest.mark.parametrize("k", [1, 5, 40])
def test_neighbour_measures_equal_brute_force(files, k):
    x, y, w, v = files.dense()
    within, across = cdist(x, x).round(9), cdist(x, y).round(9)
    np.fill_diagonal(within, np.inf)
    expected = dict.fromkeys(["density", "coverage", "kl"], 0.0)
    for own, other, weight in zip(within, across, w, strict=True):
        ours, theirs = np.sort(own)[k - 1], np.sort(other)[k - 1]
        inside = other < ours if ours else other == 0
        expected["density"] += weight * len(x) * v[inside].sum() / (k if ours else (own == 0).sum())
        expected["coverage"] += weight * inside.any()
        if ours and theirs:
            expected["kl"] += weight * 6 * np.log(theirs / ours)
        else:
            ours = theirs = max(ours, theirs)
        masses = w[own <= ours].sum() / (1 - weight) / v[other <= theirs].sum()
        expected["kl"] += weight * np.log(masses)
    assert files.run("neighbours", neighbours=k).values == approx(expected, rel=1e-5)


def test_density_and_coverage_equal_prdc():
    prdc, rng = pytest.importorskip("prdc"), np.random.default_rng(0)
    real, synthetic = rng.normal(size=(700, 4)), rng.normal(0.3, size=(550, 4))
    density, coverage, _ = neighbour_scores(cloud(real), cloud(synthetic), 5, 4)
    for k in (1, 5, 100):
        expected = prdc.compute_prdc(real, synthetic, k)
        assert [density[k - 1], coverage[k - 1]] == approx(
            [expected["density"], expected["coverage"]]
        )


def test_kl_is_near_the_true_divergence_of_two_normals():
    rng = np.random.default_rng(0)
    real, shifted = rng.normal(size=(3_000, 2)), rng.normal([1, 0], size=(4_000, 2))
    assert neighbour_scores(cloud(real), cloud(shifted), 5, 2)[2] == approx(0.5, abs=0.07)


def test_alpha_precision_and_beta_recall_equal_brute_force(files):
    def agreement(x, y, w, v):
        own, other = (((rows - w @ x) ** 2).sum(axis=1).round(9) for rows in (x, y))
        masses = np.arange(0.025, 1, 0.05)
        radii = np.quantile(own, masses - 1e-12, weights=w, method="inverted_cdf")
        return 1 - 2 * np.mean([abs(v[other <= r].sum() - w[own <= r].sum()) for r in radii])

    x, y, w, v = files.dense()
    expected = {"alpha_precision": agreement(x, y, w, v), "beta_recall": agreement(y, x, v, w)}
    assert files.run("supports").values == approx(expected)


def test_a_column_that_is_constant_in_training_does_not_swamp_distances(rng):
    train = pd.DataFrame({"a": rng.choice(list("xyz"), 300), "amount": 0.0, "w": 1.0})
    holdout = train.assign(amount=np.where(np.arange(300) < 10, 20_000.0, 0.0))
    survey = rs.Survey(train, "w", numeric=["amount"])
    reference = Reference(survey, survey.read_like(holdout))
    assert wasserstein(reference.train_rows, reference.holdout_rows) == approx(10 / 300)
