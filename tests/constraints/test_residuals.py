"""Numbers that follow another variable more closely than bins could."""

import numpy as np
import pandas as pd
import pytest

import raysynth as rs

SIZE = 3_000
CENTRES = np.random.default_rng(1).uniform(10, 16, 30)
UNITS = np.array([(0.4, 1.2), (3, 5), (120, 160), (70, 240), (90_000, 400_000)])


def synthetic(frame):
    survey = rs.Survey(frame.assign(w=1.0), "w")
    return rs.Synthesizer(seed=0).fit(survey).sample(10_000, seed=0)


@pytest.fixture(scope="module")
def files():
    rng = np.random.default_rng(0)
    village, assay = rng.integers(30, size=SIZE), rng.integers(5, size=SIZE)
    height, opened = rng.normal(170, 10, SIZE), rng.uniform(0, 900, SIZE).round(1)
    real = pd.DataFrame(
        {
            "measured": height.round(1),
            "stated": (height + rng.normal(0.5, 1, SIZE)).round(1),
            "village": [f"v{one}" for one in village],
            "north": (CENTRES[village] + rng.uniform(-0.03, 0.03, SIZE)).round(5),
            "assay": [f"a{one}" for one in assay],
            "reading": rng.uniform(*UNITS[assay].T).round(2),
            "opened": np.where(rng.random(SIZE) < 0.25, np.nan, opened),
            "closed": (opened + rng.exponential(50, SIZE)).round(1),
        }
    )
    return real, synthetic(real)


def test_a_difference_keeps_its_spread(files):
    real, rows = ((one.stated - one.measured).std() for one in files)
    assert rows == pytest.approx(real, rel=0.04)


def test_a_number_stays_in_the_range_of_its_category(files):
    real, rows = files
    assert np.abs(rows.north - CENTRES[rows.village.str[1:].astype(int)]).max() <= 0.031
    assert rows.reading.between(*UNITS[rows.assay.str[1:].astype(int)].T).all()
    means = [one.groupby("assay").reading.mean() for one in (rows, real)]
    np.testing.assert_allclose(*means, rtol=0.02)


def test_a_tight_order_keeps_its_gap_and_its_blanks(files):
    real, rows = (one.closed - one.opened for one in files)
    assert (rows < 0).mean() < 0.001
    assert rows.mean() == pytest.approx(real.mean(), abs=2)
    assert rows.isna().mean() == pytest.approx(real.isna().mean(), abs=0.01)


def test_no_part_of_a_fixed_sum_takes_all_the_error(rng):
    real = pd.DataFrame(rng.multinomial(1_000, rng.dirichlet([2] * 7, SIZE))).add_prefix("spent")
    rows = synthetic(real)[list(real)]
    assert (rows.sum(axis=1) == 1_000).all()
    np.testing.assert_allclose(rows.mean(), real.mean(), atol=2)  # a standard error is 1.7
    np.testing.assert_allclose(rows.std(), real.std(), rtol=0.05)


def test_clock_times_are_not_added_up_as_amounts(rng):
    start = rng.normal(720, 150, SIZE).astype(int)
    minutes = {"start": start, "end": start + rng.integers(2, 40, SIZE)}
    rows = synthetic(pd.DataFrame({name: m // 60 * 100 + m % 60 for name, m in minutes.items()}))
    assert (rows.end >= rows.start).all()
    assert (rows.end % 100 > 59).mean() < 0.1  # start + gap would give a fifth
