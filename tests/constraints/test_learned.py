import numpy as np
import pandas as pd
import pytest

import raysynth as rs
from benchmarks.surveys import read_bench, shared_folder
from raysynth.constraints.written import parse_rule

public = pytest.mark.skipif(shared_folder() is None, reason="RAYSYNTH_SHARED is not set")


def test_skip_patterns_and_totals_hold_in_every_row(labour_model):
    rows = labour_model.sample(30_000, seed=1)
    assert (rows.status.isna() == (rows.age < 15)).all()
    assert (rows.hours.notna() == (rows.status == "employed")).all()
    assert (rows.search_length.notna() == (rows.status == "unemployed")).all()
    answered = rows[rows.earnings >= 0]
    assert (answered.income == answered.earnings + answered.benefits).all()
    assert ((rows.income == -9) == (rows.earnings == -9)).all()


def test_listed_rules_parse_and_hold_in_the_real_data(labour_survey, labour_model):
    listed = labour_model.rules()
    assert any(line.startswith("income = earnings + benefits") for line in listed)
    exclusions = [line for line in listed if line.startswith("if ")]
    assert any("status" in line and "hours is missing" in line for line in exclusions)
    for line in exclusions:
        broken = parse_rule(line, labour_survey.variables).broken(labour_survey.variables)
        assert len(set(labour_survey.households[broken])) < 5  # so few count as none


@pytest.fixture(scope="module")
def derived():
    rng = np.random.default_rng(0)
    town, pay = rng.integers(40, size=4_000), np.round(rng.lognormal(8, 0.7, 4_000))
    frame = pd.DataFrame(
        {
            "decile": pd.qcut(pay, 10, labels=False).astype(str),
            "town": town.astype(str),
            "pay": pay,
            "county": (town % 7).astype(str),
            "noise": rng.choice(list("abcdef"), 4_000),
            "w": rng.uniform(1, 3, 4_000),
        }
    )
    return frame, rs.Survey(frame, "w", categorical=["decile", "town", "county"])


@pytest.mark.parametrize(("model", "settings"), [("auto", {}), ("vae", {"epochs": 2})])
def test_derived_codes_and_bands_hold_for_any_generator(derived, model, settings):
    frame, survey = derived
    fitted = rs.Synthesizer(model, seed=0, **settings).fit(survey)
    rows = fitted.sample(5_000, seed=0)
    assert (rows.town.astype(int) % 7 == rows.county.astype(int)).all()
    ends = rows.groupby(rows.decile.astype(int)).pay.agg(["min", "max"])
    assert (ends["max"].to_numpy()[:-1] <= ends["min"].to_numpy()[1:]).all()
    assert rows.pay.mean() == pytest.approx(np.average(frame.pay, weights=frame.w), rel=0.02)
    assert not [line for line in fitted.rules() if "noise" in line]


def test_rules_can_be_switched_off(derived):
    def rules(**settings):
        return rs.Synthesizer("trees", seed=0, **settings).fit(derived[1]).rules()

    assert rules(learn_rules=False) == []
    partly = " ".join(rules(no_rules_for=["county"]))
    assert "decile" in partly
    assert "county" not in partly


@public
def test_no_row_breaks_the_acs_rules():
    survey = read_bench("acs")
    real, rows = survey.frame, rs.Synthesizer(seed=0).fit(survey).sample(50_000, seed=0)
    for age, names in ((15, ["MSP", "PINCP"]), (16, ["INDP"]), (3, ["EDU"])):
        assert rows.loc[age > rows.AGEP, names].isna().all(axis=None)
    for code, fixed in (("PUMA", "DENSITY"), ("INDP", "INDP_CAT")):
        pairs = [
            set(zip(one[code].astype(str), one[fixed].astype(str), strict=True))
            for one in (rows.dropna(subset=code), real)
        ]
        assert pairs[0] <= pairs[1]


@public
def test_no_row_breaks_the_eph_rules():
    survey = read_bench("eph")
    rows = rs.Synthesizer(seed=0, epochs=2).fit(survey).sample(20_000, seed=0)
    state, real = rows.ESTADO.astype(int), survey.frame.ESTADO.astype(int)
    # The means of seldom-positive amounts must not be met by leaving out those who were asked.
    shares = np.bincount(real, survey.weights) / survey.weights.sum()
    assert np.bincount(state) / len(rows) == pytest.approx(shares, abs=0.003)
    assert (state[rows.CH06 < 10] == 4).all()
    assert rows.loc[state != 1, ["PP04A", "PP3E_TOT"]].isna().all(axis=None)
    assert (rows.P21[state != 1] == 0).all()
    assert rows.PP10A[state != 2].isna().all()
    assert (rows.CAT_INAC[state.isin([1, 2])].astype(int) == 0).all()


@pytest.mark.parametrize(("terms", "constant", "blank"), [(2, 0, 0.3), (30, 0, 0), (2, 100, 0)])
def test_totals_hold_with_blanks_many_terms_or_a_constant(terms, constant, blank):
    rng = np.random.default_rng(0)
    parts = pd.DataFrame(np.round(rng.lognormal(6, 1, (3_000, terms)))).add_prefix("part")
    frame = parts.assign(total=parts.sum(axis=1) + constant)
    frame[rng.random(3_000) < blank] = np.nan
    survey = rs.Survey(frame.assign(w=1.0), "w", numeric=list(frame))
    rows = rs.Synthesizer(seed=0, epochs=3).fit(survey).sample(20_000, seed=0)
    assert rows.total.isna().mean() == pytest.approx(blank, abs=0.03)
    rows = rows.dropna()
    assert (rows[list(parts)].sum(axis=1) + constant == rows.total).all()


def fitted_to(columns):
    survey = rs.Survey(pd.DataFrame(columns).assign(w=1.0), "w", numeric=list(columns))
    return rs.Synthesizer("trees", seed=0).fit(survey)


def test_simple_ratios_of_round_amounts_are_no_formula(rng):
    size = rng.normal(6, 0.9, 4_000)
    amounts = np.exp([size + rng.normal(0, 0.3, 4_000), size + rng.normal(-0.7, 0.3, 4_000)])
    units = 10 ** np.floor(np.log10(amounts))
    home, away = (amounts / units).round() * units
    assert (away == home / 2).mean() > 0.1
    assert not [line for line in fitted_to({"home": home, "away": away}).rules() if "/" in line]


def test_rows_of_zeros_are_no_evidence_for_a_formula(rng):
    loan, other = rng.lognormal(8, 1, (2, 4_000)).round() * (rng.random((2, 4_000)) < 0.04)
    owed = np.where(rng.random(4_000) < 0.6, loan, other)
    model = fitted_to({"loan": loan, "owed": owed})
    (line,) = (line for line in model.rules() if line.startswith("owed = loan"))
    assert float(line.split()[-3].rstrip("%")) == pytest.approx(2.4, abs=0.5)
