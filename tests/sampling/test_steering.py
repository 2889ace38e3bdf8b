"""The settings order, predictors and preserve."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from sklearn.linear_model import LogisticRegression

import raysynth as rs

SIZE = 3_000
PRESERVE = [
    {"kind": "mean", "variable": "pay", "by": ["sex", "town"], "where": {"union": ["member"]}},
    {"kind": "share", "variable": "union", "by": ["sex", "town"]},
    {"kind": "total", "variable": "pay", "by": "town"},
    {"kind": "linear", "variable": "pay", "predictors": ["age", "sex", "town"]},
    {"kind": "logistic", "variable": "union", "value": "member", "predictors": ["pay", "age"]},
]


@pytest.fixture(scope="module")
def real():
    rng = np.random.default_rng(0)
    age, town = rng.integers(20, 65, SIZE), rng.choice(list("abcdef"), SIZE)
    sex, union = rng.choice(["f", "m"], SIZE), rng.integers(1, 3, SIZE)
    pay = rng.normal(2_000 + 20 * age + 400 * (sex == "m"), 500).round()
    weights = rng.uniform(1, 3, SIZE).round(2)
    columns = {"age": age, "sex": sex, "town": town, "union": union, "pay": pay, "w": weights}
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def survey(real, tmp_path_factory):
    path = tmp_path_factory.mktemp("steering") / "survey.sav"
    pyreadstat.write_sav(real, path, variable_value_labels={"union": {1: "member", 2: "other"}})
    return rs.read_survey(path, "w")


def estimates(rows):
    rows = rows.assign(member=rows.union.astype(float) == 1, pay=rows.pay.astype(float))

    def means(rows, name):
        sums = rows.assign(y=rows[name] * rows.w).groupby(["sex", "town"])[["y", "w"]].sum()
        return sums.y / sums.w

    terms = pd.get_dummies(rows[["age", "sex", "town"]], drop_first=True).assign(one=1)
    roots = np.sqrt(rows.w.to_numpy())
    logit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    return np.concatenate(
        [
            means(rows[rows.member], "pay"),
            means(rows, "member"),
            (rows.pay * rows.w).groupby(rows.town).sum(),
            np.linalg.lstsq(terms.to_numpy(float) * roots[:, None], rows.pay * roots)[0],
            logit.fit(rows[["pay", "age"]], rows.member, rows.w).coef_[0],
        ]
    )


def test_preserved_estimates_come_within_a_quarter_of_a_standard_error(real, survey, tmp_path):
    resamples = (real.sample(frac=1, replace=True, random_state=seed) for seed in range(60))
    errors = np.std([*map(estimates, resamples)], axis=0)
    rs.Synthesizer("trees", seed=0, preserve=PRESERVE).fit(survey).save(tmp_path)
    model = rs.load(tmp_path)
    assert (np.abs(estimates(model.sample(seed=0)) - estimates(real)) < errors / 4).all()
    assert not [note for note in model.notes if "preserve" in note]
    model.sample(10, seed=0)
    assert "does not preserve the mean of pay by sex and town" in " ".join(model.notes)


def test_an_analysis_of_too_few_households_is_refused_by_name(real):
    survey = rs.Survey(real.assign(job=np.where(real.index < 3, "judge", real.sex)), "w")
    rare = {"kind": "mean", "variable": "pay", "where": {"job": ["judge", "f"]}}
    with pytest.raises(rs.InputError, match=r"preserve\.1: the mean of pay is refused.*too few"):
        rs.Synthesizer(preserve=[PRESERVE[2], rare]).fit(survey)
    by_job = [{"kind": "mean", "variable": "pay", "by": "job"}]
    model = rs.Synthesizer("trees", seed=0, preserve=by_job).fit(survey)
    assert "Preserved the mean of pay by job only in the domains" in " ".join(model.notes)
    assert "judge" not in repr(model.model.preserved)


def test_a_variable_depends_on_its_predictors_alone(survey):
    steered = {"order": ["town", "pay"], "predictors": {"pay": ["age"], "sex": ["town"]}}
    model = rs.Synthesizer(seed=0, epochs=3, learn_rules=False, **steered).fit(survey)
    assert [node.name for node in model.model.graph][1:] == ["town", "age", "pay", "sex", "union"]
    rows = model.sample(10_000, seed=0)
    assert list(rows) == list(survey.frame)
    assert np.polyfit(rows.age, rows.pay, 1)[0] == pytest.approx(20, abs=2)
    assert np.ptp(rows.groupby("sex").pay.mean()) < 50  # 400 in the survey


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"order": ["wage"]}, "'wage' is not a variable"),
        ({"predictors": {"pay": ["age"], "age": ["pay"]}}, "predict each other"),
        ({"order": ["pay", "age"], "predictors": {"pay": ["age"]}}, "'age' must come before"),
        ({"model": "vae", "predictors": {"pay": ["age"]}}, "only the models auto and trees"),
        ({"preserve": [{"kind": "quantile", "variable": "pay"}]}, "cannot be preserved"),
        ({"preserve": [{**PRESERVE[0], "where": {"union": ["guest"]}}]}, "no answer 'guest'"),
    ],
)
def test_bad_steering_is_refused(survey, settings, said):
    with pytest.raises(rs.InputError, match=said):
        rs.Synthesizer(**settings).fit(survey)
