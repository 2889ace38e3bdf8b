"""Orders, products and ratios between amounts."""

import numpy as np
import pandas as pd
import pytest

import raysynth as rs

SIZE = 3_000


def fitted(frame):
    return rs.Synthesizer("trees", seed=0).fit(
        rs.Survey(frame.assign(w=1.0), "w", numeric=[*frame])
    )


@pytest.fixture(scope="module")
def real():
    rng = np.random.default_rng(0)
    price, quantity = rng.lognormal(3, 0.5, SIZE).round(2), rng.integers(1, 60, SIZE)
    length, mass = rng.normal(50, 3, SIZE).round(), rng.normal(3_400, 400, SIZE).round()
    value = (rng.lognormal(12, 0.6, SIZE) / 5_000).round() * 5_000
    return pd.DataFrame(
        {
            "bill": (price * quantity).round(2),
            "price": price,
            "quantity": quantity,
            "length": length,
            "mass": mass,
            "index": (10 * mass / length**2).round(1),
            "value": value,
            "mortgage": (value * rng.random(SIZE) // 1_000) * 1_000 * (rng.random(SIZE) < 0.6),
        }
    )


@pytest.fixture(scope="module")
def model(real):
    return fitted(real)


def test_products_and_ratios_hold_to_the_sources_rounding(real, model):
    rows = model.sample(10_000, seed=0)
    np.testing.assert_allclose(rows.bill, rows.price * rows.quantity, atol=0.006)
    np.testing.assert_allclose(rows["index"], 10 * rows.mass / rows.length**2, atol=0.051)
    assert "index = 10 * mass / length / length" in model.rules()
    assert (np.abs(rows[[*real]].mean() - real.mean()) < real.sem()).all()


def test_an_order_holds_without_moving_the_zeros(real, model):
    rows = model.sample(10_000, seed=0)
    assert (rows.mortgage <= rows.value).all()
    assert (rows.mortgage == 0).mean() == pytest.approx((real.mortgage == 0).mean(), abs=0.005)
    assert "if mortgage > 0 and value > 0 then mortgage <= value" in model.rules()


def test_an_order_bears_on_the_answer_beside_a_given_one(model):
    rows = model.sample(given=pd.DataFrame({"value": [65_000] * 300}), seed=0)
    assert rows.mortgage.between(1, 65_000).sum() == (rows.mortgage > 0).sum() > 100


def test_given_results_bear_on_the_earlier_amounts(real, model):
    rows = model.sample(given=real[["bill", "mortgage"]].head(300), seed=0)
    assert np.isclose(rows.bill, rows.price * rows.quantity, rtol=0.01).mean() > 0.98
    assert (rows.mortgage <= rows.value).all()


def test_one_household_does_not_lift_an_order(real):
    odd = real[["value", "mortgage"]].copy()
    odd.loc[0, "mortgage"] = odd.value[0] + 1_000
    assert "if mortgage > 0 and value > 0 then mortgage <= value" in fitted(odd).rules()


def test_nothing_is_learned_from_independent_amounts(rng):
    amounts = rng.lognormal(np.linspace(5, 9, 12), 0.8, (SIZE, 12)).round()
    model = fitted(pd.DataFrame(amounts).add_prefix("x"))
    assert model.rules() == []
    assert not model.model.graph.forecasts
