"""Variances of shares. tests/metrics/test_estimates.py sets standard errors against R's."""

import numpy as np
from pytest import approx
from scipy.stats import binomtest

from raysynth.survey.design import Design
from raysynth.survey.estimators import means
from raysynth.survey.variance import share_interval, share_variances, standard_errors


def test_a_share_s_variance_is_the_linearised_one():
    rng, households = np.random.default_rng(0), np.arange(200) // 4
    cells, weights = rng.integers(0, 3, 200), rng.dirichlet(np.ones(200))
    terms = means(np.eye(4)[cells], weights).influence * weights[:, None]
    expected = standard_errors(terms, Design(), households) ** 2 * 49 / 50
    assert share_variances(cells, households, weights, 4) == approx(expected)


def test_no_rows_have_no_variance():
    none = np.empty(0, int)
    assert share_variances(none, none, np.empty(0), 2).tolist() == [0, 0]


def test_a_share_s_interval_is_wilson_s_and_counts_a_household_once():
    hits, rows = np.arange(80) < 13, np.arange(80)
    expected = tuple(binomtest(13, 80).proportion_ci(method="wilson"))
    assert share_interval(hits, rows) == approx(expected)
    assert share_interval(np.repeat(hits, 4), np.repeat(rows, 4)) == approx(expected)
