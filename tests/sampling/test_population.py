"""The default generator against a population whose truth is known."""

import numpy as np
import pytest

import raysynth as rs
from raysynth.survey.simulated import HOUSEHOLD, NUMERIC, WEIGHT, draw_sample

SCHOOLING = {"primary": 0, "secondary": 1, "vocational": 2, "university": 3}


def unemployment(rows):
    active = rows[rows.status.isin(["employed", "unemployed"])]
    return np.average(active.status == "unemployed", weights=active.get(WEIGHT))


def return_to_schooling(rows):
    paid = rows[rows.earnings > 0]
    wage = np.log(paid.earnings / paid.hours).to_numpy(float)
    roots = np.sqrt(paid[WEIGHT]) if WEIGHT in paid else None
    return np.polyfit(paid.education.map(SCHOOLING).to_numpy(float), wage, 1, w=roots)[0]


def mean_earnings(rows):
    paid = rows[rows.earnings > 0]
    return np.average(paid.earnings, weights=paid.get(WEIGHT))


@pytest.fixture(scope="module")
def sample(population):
    return draw_sample(population, 8_000)


@pytest.fixture(scope="module")
def model(sample):
    return rs.Synthesizer(seed=0).fit(rs.Survey(sample, WEIGHT, HOUSEHOLD, numeric=NUMERIC))


@pytest.mark.parametrize("oversample", [False, True])
def test_domain_means_and_slopes_match_the_truth(population, model, oversample):
    rows = model.sample(100_000, seed=0, oversample=oversample)
    assert rows[WEIGHT].sum() == pytest.approx(len(population), rel=0.03)
    assert unemployment(rows) == pytest.approx(unemployment(population), abs=0.006)
    assert return_to_schooling(rows) == pytest.approx(return_to_schooling(population), abs=0.02)
    for region, truth in population.groupby("region"):
        domain = rows[rows.region == region]
        assert mean_earnings(domain) == pytest.approx(mean_earnings(truth), rel=0.05)
        assert unemployment(domain) == pytest.approx(unemployment(truth), abs=0.025)
        assert return_to_schooling(domain) == pytest.approx(return_to_schooling(truth), abs=0.04)


def test_an_unweighted_control_misses_the_truth(population, sample):
    control = rs.Survey(sample.assign(weight=1.0), WEIGHT, HOUSEHOLD, numeric=NUMERIC)
    rows = rs.Synthesizer("trees", seed=0).fit(control).sample(30_000, seed=0)
    assert unemployment(rows) > unemployment(population) + 0.04
    assert mean_earnings(rows) < 0.9 * mean_earnings(population)


def test_oversampling_keeps_the_rows_of_small_domains(sample, model):
    rows = model.sample(20_000, seed=0, oversample=True)
    assert (rows.region == "05").mean() == pytest.approx((sample.region == "05").mean(), abs=0.02)


def test_calibration_meets_margins_without_repeating_rows(sample, model):
    files = [model.sample(20_000, seed=seed) for seed in range(12)]
    assert np.mean([*map(unemployment, files)]) == pytest.approx(unemployment(sample), abs=0.001)
    paid = files[0].query("earnings > 0").drop(columns=[HOUSEHOLD, WEIGHT])
    assert paid.duplicated().mean() < 0.002
