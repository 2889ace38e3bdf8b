import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import raysynth as rs
from raysynth.constraints.written import parse_rule
from raysynth.errors import RaysynthError


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    age = rng.integers(16, 70, 800)
    tenure = np.round((age - 16) * rng.random(800))
    kind = np.where(age > 60, "c", rng.choice(["a", "b", "c"], 800))
    pay = np.where(kind == "a", np.nan, rng.integers(1, 9, 800))
    return pd.DataFrame({"age": age, "kind": kind, "years in job": tenure, "pay": pay, "w": 1.0})


@pytest.fixture
def survey(frame, tmp_path):
    def with_rules(*rules):
        (tmp_path / "schema.toml").write_text(tomli_w.dumps({"rules": rules}))
        numeric = ["age", "years in job", "pay"]
        return rs.Survey(frame, "w", numeric=numeric, schema=tmp_path / "schema.toml")

    return with_rules


@pytest.mark.parametrize(
    ("rule", "broken"),
    [
        ("age >= 30", "age < 30"),
        ("if kind in ('a', 'b') then age < 40", "kind != 'c' and age >= 40"),
        ("`years in job` + 20 <= age", "`years in job` + 20 > age"),
        ("if not (age > 50 or kind = 'b') then pay is missing", "age <= 50 and kind == 'c'"),
        ("pay > 4", "pay <= 4"),  # an order says nothing of a blank
        ("IF kind != 'a' THEN pay not in (1, 2)", "pay == 1 or pay == 2"),
        ("age - 16 > 2 * pay ^ 2 / 4 * 3", "age - 16 <= 2 * pay**2 / 4 * 3"),
        ("((age - 10) / (pay - 1) < 9)", "pay != 1 and (age - 10) / (pay - 1) >= 9"),
        ("round(age / 4, 0) = floor(age / 4)", "age % 4 >= 2"),
    ],
)
def test_rules_agree_with_pandas(frame, survey, rule, broken):
    variables = survey().variables
    assert parse_rule(rule, variables).broken(variables).tolist() == frame.eval(broken).tolist()


@given(
    st.lists(
        st.sampled_from(
            [
                "if",
                "then",
                "not",
                "(",
                ")",
                "age",
                "kind",
                "'a'",
                "3",
                "-",
                "+",
                "*",
                "^",
                "round",
                "=",
                "<",
                "in",
                "is",
                "missing",
                "and",
                "or",
                ",",
                "__import__",
                "`",
            ]
        )
    )
)
def test_any_text_is_a_rule_or_a_clear_error(tokens):
    try:
        rule = parse_rule(" ".join(tokens), {"age": None, "kind": None})
    except rs.InputError as error:
        assert str(error).startswith("rule ")
    else:
        assert rule.columns


def test_rules_that_share_a_column_hold_even_for_an_untrained_generator(survey):
    rules = (
        "`years in job` + 16 <= age",
        "if age > 60 then kind = 'c'",
        "if kind = 'a' then pay is missing",
    )
    model = rs.Synthesizer("gan", epochs=1, learn_rules=False, seed=0).fit(survey(*rules))
    rows = model.sample(4_000, seed=0)
    assert len(rows) == 4_000
    assert (rows["years in job"] + 16 <= rows.age).all()
    assert (rows.kind[rows.age > 60] == "c").all()
    assert rows.pay[rows.kind == "a"].isna().all()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("age > 20", "is broken by"),
        ("height > 20", "'height'"),
        ("kind != 'z'", "no code 'z'"),
        ("__import__('os').system('true')", "expected a modelled column"),
    ],
)
def test_a_rule_that_does_not_fit_is_refused(survey, rule, message):
    with pytest.raises(rs.InputError, match=message):
        rs.Synthesizer("trees").fit(survey(rule))


def test_a_rule_that_cannot_be_met_is_an_error_and_no_short_file(tmp_path):
    values = np.random.default_rng(0).permutation(1_000_000)[:300]
    frame = pd.DataFrame({"amount": values, "kind": np.resize(["a", "b"], 300), "w": 1.0})
    rule = f"amount in ({', '.join(map(str, values))})"
    (tmp_path / "schema.toml").write_text(tomli_w.dumps({"rules": [rule]}))
    survey = rs.Survey(frame, "w", numeric="amount", schema=tmp_path / "schema.toml")
    with pytest.raises(RaysynthError, match="most fell to the rule"):
        rs.Synthesizer("trees", seed=0).fit(survey).sample(500, seed=0)


def with_rules(frame, folder, *rules):
    (folder / "schema.toml").write_text(tomli_w.dumps({"rules": rules}))
    numeric = list(frame.select_dtypes("number"))
    return rs.Survey(frame.assign(w=1.0), "w", numeric=numeric, schema=folder / "schema.toml")


@pytest.mark.parametrize("learn_rules", [True, False])
def test_a_written_sum_is_computed_and_its_terms_keep_their_rules(tmp_path, learn_rules):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.round(rng.lognormal(8, 1, (2_000, 2))), columns=["a", "b"])
    frame = frame.assign(
        tax=np.floor(frame.a * rng.uniform(0.7, 1, 2_000)), t=frame.a + frame.b + 5
    )
    survey = with_rules(frame, tmp_path, "t = a + b + 5", "tax <= a")
    rows = rs.Synthesizer("trees", learn_rules=learn_rules, seed=0).fit(survey).sample(50_000, 0)
    assert (rows.t == rows.a + rows.b + 5).all()
    assert (rows.tax <= rows.a).all()
    assert rows.t.mean() == pytest.approx(frame.t.mean(), rel=0.03)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("start >= '2021-01-11'", "broken by 10 of"),
        ("start >= 2021-01-11", "broken by 10 of"),
        ("start >= 'June'", "no number"),
        ("sex < 2", "holds no numbers"),
    ],
)
def test_orders_take_numbers_and_dates_alone(tmp_path, rule, message):
    days = pd.date_range("2021-01-01", periods=200)
    frame = pd.DataFrame({"start": days, "sex": np.resize(["F", "M"], 200)})
    with pytest.raises(rs.InputError, match=message):
        rs.Synthesizer("trees").fit(with_rules(frame, tmp_path, rule))


@pytest.mark.parametrize("part", ["(" * 3_000, "age * " * 3_000, "age ^ " * 3_000, "abs(" * 3_000])
def test_deep_nesting_is_refused(part):
    with pytest.raises(rs.InputError, match="levels of nesting"):
        parse_rule(f"age < {part}1", {"age"})


def test_derived_variables_are_computed(tmp_path, rng):
    seen = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(365, size=1_500), "D")
    frame = pd.DataFrame(rng.normal([70, 1.7], [12, 0.1], (1_500, 2)).round(2), columns=["a", "b"])
    frame.insert(0, "c", (frame.a / frame.b**3 + 2).round(1))
    frame = frame.assign(seen=seen, weekday=seen.day_of_week + 1, month=seen.month)
    rules = "c = round(a / b ^ 3 + 2, 1)", "weekday = weekday(seen)", "month = month(seen)"
    model = rs.Synthesizer("trees", seed=0).fit(with_rules(frame, tmp_path, *rules))
    rows = model.sample(3_000, seed=0)
    np.testing.assert_allclose(rows.c, rows.a / rows.b**3 + 2, atol=0.0501)
    assert (rows.weekday == rows.seen.dt.day_of_week + 1).all()
    assert (rows.month == rows.seen.dt.month).all()
    assert not [note for note in model.notes if "biased" in note]


@pytest.mark.parametrize(("errors", "noted"), [(3, False), (12, True)])
def test_a_rule_outlives_a_few_editing_errors(tmp_path, rng, errors, noted):
    age = rng.integers(20, 60, 2_000)
    frame = pd.DataFrame({"age": age, "tenure": rng.integers(0, age - 15)})
    frame.loc[: errors - 1, "tenure"] = frame.age - 5
    model = rs.Synthesizer("trees", seed=0).fit(with_rules(frame, tmp_path, "tenure + 15 < age"))
    rows = model.sample(seed=0)
    assert (rows.tenure + 15 < rows.age).all()
    said = [note for note in model.notes if "real rows break" in note]
    assert said == ["Kept the rule 'tenure + 15 < age', although 12 real rows break it."] * noted
