from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysynth as rs
from raysynth.disclosure.differencing import audit
from raysynth.disclosure.outliers import outlier_limits
from raysynth.disclosure.policy import Policy


def people(rows=600):
    rng = np.random.default_rng(0)
    answers = {"town": rng.choice(list("ABCDE"), rows), "sex": rng.choice(["F", "M"], rows)}
    return rng, pd.DataFrame({**answers, "age": rng.integers(18, 90, rows), "w": 10.0})


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(-9, 60)), min_size=1))
def test_safe_cells_agree_with_a_table(rows):
    frame = pd.DataFrame(rows, columns=["cell", "home", "amount"])
    sums = frame.amount.abs().groupby([frame.cell, frame.home]).sum().groupby("cell")
    safe = (sums.size() >= 5) & (sums.max() <= sums.sum() - sums.max())
    found = Policy().safe_cells(*frame.to_numpy().T, 3)
    assert found.tolist() == safe.reindex(range(3), fill_value=False).tolist()


@given(st.lists(st.sets(st.integers(0, 4), min_size=1), min_size=1, max_size=5))
def test_no_sum_or_difference_of_shown_sums_is_a_small_group(unions):
    groups = np.repeat(np.arange(5), [9, 8, 7, 6, 2])
    sums = [np.flatnonzero(np.isin(groups, list(union))) for union in unions]
    allowed = audit(sums, np.arange(len(groups)), np.ones(len(groups)), Policy())
    shown = np.array([[group in union for group in range(5)] for union in unions])[allowed]
    for signs in product((-1, 0, 1), repeat=len(shown)):
        assert (np.array(signs) @ shown != 0).tolist() != [False] * 4 + [True]
    assert all(allowed) or any(4 in union for union in unions)


def test_two_outliers_do_not_mask_each_other():
    values = np.append(np.arange(200.0), [1e7, 1.1e7])
    assert outlier_limits(values, np.ones(202), np.arange(202), Policy()) == (-np.inf, 199)


def test_a_small_domain_cannot_be_had_by_subtraction():
    rng, frame = people()
    frame["income"] = rng.lognormal(8, 0.5, len(frame)).round()
    frame.loc[:1, "town"] = "F"
    survey = rs.Survey(frame, "w", numeric=["income"])
    asked = [{"kind": "mean", "variable": "income", "by": by} for by in ([], ["town"])]
    outcome = rs.evaluate(survey, frame[::2], seed=0, analyses=asked).findings.metrics["estimates"]
    whole, towns = (one["lines"] for one in outcome.details["analyses"])
    assert len(whole) == 1
    assert len(towns) == 4


def test_a_weight_that_dominates_the_survey_is_refused_by_its_row():
    _, frame = people()
    frame.loc[5, "w"] = 0.5 * frame.w.sum()
    with pytest.raises(rs.InputError, match=r"weight 'w' is so large in .*\b[56]\b"):
        rs.Survey(frame, "w")


def test_checks_see_dates_as_they_are_written(tmp_path):
    rng, frame = people()
    first = rng.integers(0, 480, len(frame))
    start, end = (
        (np.datetime64("1980-01") + months).astype("datetime64[D]").astype(str)
        for months in (first, first + rng.integers(1, 4, len(frame)))
    )
    narrow = pd.DataFrame({c: rng.choice(list("abcd"), len(frame)) for c in "pqrs"})
    survey = rs.Survey(narrow.assign(start=start, w=10.0), "w")
    rows = rs.Synthesizer("trees", seed=0).fit(survey).sample(10_000, seed=0, exclude=survey)
    assert rows.merge(narrow.assign(start=start).drop_duplicates(keep=False)).empty

    (tmp_path / "schema.toml").write_text('rules = ["start < end"]')
    survey = rs.Survey(frame.assign(start=start, end=end), "w", schema=tmp_path / "schema.toml")
    rows = rs.Synthesizer("trees", seed=0).fit(survey).sample(seed=0)
    assert (rows.start < rows.end).all()


def test_a_value_after_a_wide_gap_is_an_outlier_before_it_holds_half_of_the_squares():
    values = np.append(np.linspace(-100, 100, 3_000), 2_000)
    assert outlier_limits(values, np.ones(3_001), np.arange(3_001), Policy())[1] == 100


def test_a_small_stratum_of_heavy_weights_is_kept():
    _, frame = people(1_500)
    frame.loc[:14, "w"] = 200.0
    assert rs.Survey(frame, "w").weights.max() == 200


def test_two_rare_cells_of_one_table_both_count_as_empty():
    rng, frame = people(1_500)
    jobs = rng.choice(["clerk", "cook", "nurse"], len(frame), p=[0.6, 0.2, 0.2])
    frame = frame.assign(retired=frame.index < 700, job=np.where(frame.index < 700, "none", jobs))
    odd = frame.assign(job=["cook"] * 4 + ["nurse"] * 3 + list(frame.job[7:]))
    clean, found = (rs.Synthesizer("trees", seed=0).fit(rs.Survey(f, "w")) for f in (frame, odd))
    assert found.rules() == clean.rules() != []


def test_dates_on_new_year_stay_there():
    rng, frame = people(300)
    frame["when"] = (np.datetime64("1920") + rng.integers(0, 100, 300)).astype("datetime64[s]")
    rows = rs.Synthesizer("trees", seed=0).fit(rs.Survey(frame, "w")).sample(seed=0)
    assert set(rows.when.dt.day_of_year) == {1}
