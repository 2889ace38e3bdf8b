import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysynth as rs
from raysynth.disclosure.policy import Policy
from raysynth.disclosure.top_coding import top_code
from raysynth.encoding.binning import draw_numbers, fit_bins

NO_BREAKS = np.empty(0)


@st.composite
def columns(draw):
    """Amounts as surveys have them: skewed, rounded, often zero, shared within households."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.integers(60, 1_500))
    decimals = draw(st.sampled_from([-2, 0, 2]))
    values = np.round(
        rng.lognormal(draw(st.sampled_from([6, 9])), draw(st.floats(0.3, 2)), count), decimals
    )
    values *= rng.choice([0, 1, -1], count, p=draw(st.sampled_from([(0, 1, 0), (0.6, 0.3, 0.1)])))
    households = np.repeat(np.arange(count), rng.integers(1, draw(st.sampled_from([2, 7])), count))
    return values[households] + 0.0, rng.uniform(1, 50, count)[households], households, decimals


@given(columns())
def test_bins_store_no_rare_value_and_draw_within_the_inner_range(column):
    values, weights, households, decimals = column
    bins, found_decimals, _, _ = fit_bins(values, weights, households, NO_BREAKS, 32, Policy())
    holders = pd.Series(households).groupby(values).nunique()
    stored = {end for one in bins for piece in one.pieces for end in piece[:2]}
    assert not stored & set(holders.index[holders < 5]) - {0}

    rng = np.random.default_rng(0)
    drawn = draw_numbers(bins, found_decimals, rng.integers(len(bins), size=3_000), rng)
    assert np.allclose(drawn, np.round(drawn, max(decimals, 0)))
    by_household = np.sort(pd.Series(values).groupby(households).first())
    assert by_household[4] <= drawn.min()
    assert drawn.max() <= by_household[-5]


def test_a_cap_keeps_the_weighted_mean():
    rng = np.random.default_rng(1)
    values, weights = np.round(rng.lognormal(8, 1, 5_000)), rng.uniform(1, 9, 5_000)
    capped = top_code(values, weights, np.arange(5_000), np.empty(0), 0, Policy())
    assert capped.max() < np.sort(values)[-5]
    assert weights @ capped == pytest.approx(weights @ values, rel=1e-3)


def test_output_keeps_columns_types_spikes_codes_and_rounding(labour_survey, labour_model):
    real, synthetic = labour_survey.frame, labour_model.sample(30_000, seed=0)
    assert synthetic.dtypes.to_dict() == real.dtypes.to_dict()
    assert list(synthetic) == list(real)
    assert synthetic.weight.sum() == pytest.approx(real.weight.sum())
    assert set(synthetic.region) == {"01", "02", "03", "04", "05"}
    for flag in (
        lambda rows: rows.hours.isna(),
        lambda rows: rows.hours.fillna(0) == 40,
        lambda rows: rows.earnings == 0,
        lambda rows: rows.earnings == -9,
    ):
        expected = np.average(flag(real).astype(float), weights=real.weight)
        assert flag(synthetic).mean() == pytest.approx(expected, abs=0.003)
    assert (synthetic.earnings[synthetic.earnings > 0] % 10 == 0).mean() > 0.97


def test_a_rare_category_becomes_a_plausible_common_one():
    rng = np.random.default_rng(0)
    sector = rng.choice(["farm", "office", "none"], 1_500)
    jobs = {"farm": ["herder", "picker"], "office": ["clerk", "typist"], "none": [None]}
    job = [rng.choice(jobs[one]) for one in sector]
    for number, row in enumerate(np.flatnonzero(sector == "farm")[:60]):
        job[row] = f"rare{number // 2}"
    frame = pd.DataFrame({"sector": sector, "job": job, "w": 1.0})
    model = rs.Synthesizer("trees", seed=0).fit(rs.Survey(frame, "w", categorical="job"))
    synthetic = model.sample(5_000, seed=0)
    assert set(synthetic.job[synthetic.sector == "farm"]) == {"herder", "picker"}
    assert "job 4.0%" in model.notes[0]


def test_the_ends_of_ranges_do_not_point_at_real_values():
    values = np.round(np.random.default_rng(0).lognormal(8, 0.6, 2_000))
    bins = fit_bins(values, np.ones(2_000), np.arange(2_000), NO_BREAKS, 72, Policy())[0]
    ranges = np.array([piece[:2] for one in bins for piece in one.pieces if piece.low < piece.high])
    inside = np.concatenate([np.ceil(ranges[:, 0]), np.floor(ranges[:, 1])])
    assert np.isin(inside, values).mean() < np.isin(inside + 2, values).mean() + 0.12


def test_five_amounts_come_out_as_none_of_them():
    values = np.array([48_213.0, 91_377, 123_457, 250_111, 777_001])
    bins, decimals, _, _ = fit_bins(values, np.ones(5), np.arange(5), NO_BREAKS, 72, Policy())
    drawn = draw_numbers(bins, decimals, np.zeros(50, int), np.random.default_rng(0))
    assert np.abs(drawn[:, None] - values).min() > 100


def test_a_lone_outlier_leaves_no_trace_of_its_size():
    values = np.random.default_rng(0).uniform(0, 1_000, 2_000).round(1)
    capped = [
        top_code(
            np.append(values, outlier), np.ones(2_001), np.arange(2_001), np.empty(0), 1, Policy()
        )
        for outlier in (1_500, 3_000)
    ]
    assert (capped[0] == capped[1]).all()
    assert (capped[0] == capped[0].max()).sum() < 25


def test_a_model_does_not_hold_the_weight_of_a_rare_respondent():
    frame = pd.DataFrame({"job": ["rare", *np.resize(["a", "b"], 2_999)], "w": 1.0})
    model = rs.Synthesizer("trees").fit(rs.Survey(frame, "w", categorical="job")).model
    assert "job" not in model.protections
