import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysynth.calibration.raking import rake
from raysynth.sampling.categorical import draw_evenly

seeds = st.integers(0, 2**32)


@given(seeds, st.integers(2, 9))
def test_raking_meets_the_margin_and_keeps_odds_ratios(seed, states):
    rng = np.random.default_rng(seed)
    before = rng.uniform(0.1, 1, (states, 200)).astype(np.float32)
    odds, weights, shares = before.copy(), rng.uniform(1, 5, 200), rng.dirichlet([5] * states)
    rake(odds, weights, np.zeros(states), shares)
    assert np.average(odds / odds.sum(0), 1, weights) == pytest.approx(shares, abs=1e-3)
    assert np.ptp(np.log(odds / before), axis=1).max() < 1e-5


def test_even_draws_follow_each_rows_own_odds():
    rng = np.random.default_rng(0)
    odds = np.array([[1, 0, 5], [1, 3, 0], [2, 1, 5]], dtype=np.float32)
    drawn = np.array([draw_evenly(odds, rng) for _ in range(4_000)])
    shares = np.array([(drawn == state).mean(axis=0) for state in range(3)])
    assert shares == pytest.approx(odds / odds.sum(0), abs=0.025)
    assert (shares[odds == 0] == 0).all()
