import numpy as np
import pandas as pd
import pytest

import raysynth as rs


def test_a_late_answer_bears_on_earlier_ones(population, labour_model):
    rows = labour_model.sample(given=pd.DataFrame({"status": ["unemployed"] * 3_000}), seed=0)
    truth = labour_model.sample(100_000, seed=0).query("status == 'unemployed'")
    assert (rows.status == "unemployed").all()
    assert rows.age.min() >= 15
    assert rows.hours.isna().all()
    assert rows.search_length.notna().all()
    for shift in (lambda one: one.tenure == "rented", lambda one: one.region >= "04"):
        assert shift(rows).mean() == pytest.approx(shift(truth).mean(), abs=0.04)
        assert shift(rows).mean() > shift(population).mean() + 0.1


def test_a_given_blank_is_an_answer(labour_model):
    given = pd.DataFrame({"sex": "F", "status": [None] * 200})
    rows = labour_model.sample(given=given, seed=0)
    assert rows.status.isna().all()
    assert rows.age.max() < 15


def test_a_given_total_is_met_by_its_terms(labour_model):
    given = pd.DataFrame({"income": [0, 830, 2_500, 4_170] * 50})
    rows = labour_model.sample(given=given, seed=0)
    assert rows.income.tolist() == given.income.tolist()
    assert (rows.earnings + rows.benefits == rows.income).all()


def test_gaps_are_filled_and_the_rest_is_kept(population, labour_model):
    truth = population.drop(columns="household").head(600)
    gappy = truth.assign(status=truth.status.where(np.arange(600) % 2 == 0))
    rows = labour_model.sample(given=gappy, fill=["status"], seed=0)
    pd.testing.assert_frame_equal(rows[list(truth)], truth, check_dtype=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": pd.DataFrame({"height": [1]})}, "no column that is modelled|height"),
        ({"given": pd.DataFrame({"sex": ["F"]}), "rows": 5}, "sets the rows, drop rows"),
        ({"given": pd.DataFrame({"sex": ["F"]}), "fill": ["age"]}, "'age'"),
        ({"fill": ["age"]}, "none were given"),
        ({"rows": 0}, "rows must be"),
        ({"rows": 10**12}, "rows must be"),
    ],
)
def test_bad_requests_are_refused(labour_model, options, message):
    with pytest.raises(rs.InputError, match=message):
        labour_model.sample(**options)


def test_identifiers_weights_and_totals_of_given_terms_are_kept(labour_model):
    given = pd.DataFrame(
        {
            "household": [701, 701],
            "weight": [17.5, 3.25],
            "earnings": [90_000, 0],
            "benefits": [0, 800],
        }
    )
    rows = labour_model.sample(given=given, seed=0)
    pd.testing.assert_frame_equal(rows[list(given)], given)
    assert rows.income.tolist() == [90_000, 800]
