"""Spoiled files are caught by the right measure, unseen real rows pass, and nothing leaks."""

import inspect
import json
import pickle
import re
import subprocess
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tomli_w

import raysynth as rs
from benchmarks.surveys import simulated_survey
from raysynth.cli.main import parser
from raysynth.disclosure.gate import LIMITS
from raysynth.evaluation import EvaluationSettings
from raysynth.metrics.catalogue import MEASURES, METRICS
from raysynth.metrics.core.reference import Reference
from raysynth.report import answers
from raysynth.survey.simulated import NUMERIC, draw_sample, simulate_population

OPTIONAL = [name for name, one in METRICS.items() if not LIMITS.keys() & one.measures]


def only(*names):
    return {"skip": [name for name in OPTIONAL if name not in names]}


def missed(result):
    return {check.score for check in result.findings.checks if check.status == "missed"}


def off(result):
    return {
        one["variable"]
        for one in answers.variables_by_surprise(result.findings)
        if answers.is_off(one)
    }


@pytest.fixture(scope="module")
def real():
    return simulated_survey(2_400, seed=1).split(0.33, seed=0)


@pytest.fixture(scope="module")
def unseen():
    """Of another country like it, as two samples of one would share some households."""
    return draw_sample(simulate_population(seed=1), 1_600)


@pytest.fixture(scope="module")
def score(real):
    return lambda frame, *names, **more: rs.evaluate(
        real[0], frame, real[1], **only(*names), **more
    )


def test_unseen_real_rows_pass_and_every_score_has_a_yardstick(real, unseen):
    result = rs.evaluate(real[0], unseen, real[1], extras=True)
    assert not result.missed and result.scores.keys() == MEASURES.keys()
    assert [one.tone for one in answers.answers(result.findings)] == ["good"] * 3
    assert all(one.yardstick is not None for one in result.findings.scores.values())
    assert result.scores["auc"] < 0.56 and result.scores["s_pmse"] < 3
    learned = result.findings.scores["tstr_auc"]
    assert learned.value == pytest.approx(learned.yardstick, abs=0.02) and learned.value > 0.8


@pytest.mark.parametrize("with_holdout", [True, False])
def test_a_copy_is_caught(real, with_holdout):
    result = rs.evaluate(
        real[0], real[0].frame, real[1] if with_holdout else None, **only("attacks")
    )
    assert missed(result) >= {"copy_excess", "near_copy_excess"}
    assert answers.exposure(result.findings).tone == "bad"
    if with_holdout:
        assert "memorised_share_low" in missed(result) and result.scores["membership_risk"] > 0.9


def test_a_copy_with_one_answer_changed_in_each_row_is_caught(real, score):
    frame, rng = real[0].frame.copy(), np.random.default_rng(0)
    which = rng.integers(0, 3, len(frame))
    frame.loc[which == 0, "age"] += 1
    frame.loc[which == 1, "sex"] = frame.sex.map({"F": "M", "M": "F"})
    frame.loc[which == 2, "tenure"] = frame.tenure.map({"owned": "rented", "rented": "owned"})
    assert "near_copy_excess" in missed(score(frame))
    assert "copy_excess" not in missed(score(frame))


def with_noise(frame):
    rng = np.random.default_rng(0)
    noisy = {name: frame[name] + (frame[name] > 0) * rng.random(len(frame)) / 9 for name in NUMERIC}
    return frame.assign(**noisy)


def test_a_copy_with_noise_on_every_number_is_caught_even_without_a_holdout(real, score):
    noisy = with_noise(real[0].frame)
    assert missed(score(noisy)) >= {"memorised_share_low", "shadow_excess"}
    assert "shadow_excess" in missed(rs.evaluate(real[0], noisy, **only()))


def test_a_few_copies_are_a_sign_though_they_meet_the_thresholds():
    rng = np.random.default_rng(0)
    train, holdout, unseen = (
        pd.DataFrame(rng.choice(list("abcd"), (rows, 30))).add_prefix("x").assign(weight=1.0)
        for rows in (3_000, 500, 3_000)
    )
    mixed = pd.concat([unseen, train[:24]])
    result = rs.evaluate(rs.Survey(train, "weight"), mixed, holdout, **only("attacks"))
    assert not result.missed and answers.exposure(result.findings).tone == "mixed"


def test_rows_of_little_or_no_weight_hide_no_copy(real, unseen, score):
    result = score(pd.concat([unseen, real[0].frame.assign(weight=0.0)]), "tables")
    assert "copy_excess" in missed(result) and "zero weight" in result.summary()
    assert result.scores["tvd_3"] == score(unseen, "tables").scores["tvd_3"]
    light = with_noise(real[0].frame).assign(weight=1e-3)
    assert "memorised_share_low" in missed(score(pd.concat([unseen, light])))


def test_copies_at_under_twice_the_rate_of_chance_are_a_sign():
    rng = np.random.default_rng(0)
    train, unseen = (
        pd.DataFrame(rng.choice(list("abcd"), (8_000, 8))).add_prefix("x").assign(weight=1.0)
        for _ in range(2)
    )
    survey = rs.Survey(train, "weight")
    for copies, tone in ((0, "unknown"), (800, "mixed")):
        result = rs.evaluate(survey, pd.concat([unseen, train[:copies]]), **only())
        assert (result.missed, answers.exposure(result.findings).tone) == ([], tone)


def test_a_copy_in_other_codes_is_matched_or_refused(real, tmp_path):
    worded = real[0].frame.replace({"sex": {"F": "woman", "M": "man"}})
    with pytest.raises(rs.InputError, match="'sex' in the synthetic file"):
        rs.evaluate(real[0], worded)
    (tmp_path / "schema.toml").write_text('columns.sex.value_labels = { F = "woman", M = "man" }')
    labelled = rs.Survey(real[0].frame, "weight", schema=tmp_path / "schema.toml")
    assert rs.evaluate(labelled, worded, **only()).scores["copy_share"] == 1


def test_a_lacking_weight_is_said_of_a_file_and_refused_of_a_holdout(real, unseen, score):
    assert "no column weight" in score(unseen.drop(columns="weight")).summary()
    with pytest.raises(rs.InputError, match="holdout lacks the weight"):
        rs.evaluate(real[0], unseen, real[1].frame.drop(columns="weight"))


def test_a_higher_rarity_threshold_screens_the_report(real, unseen):
    frame = real[0].frame
    nine = frame.household.isin(frame.household.unique()[:9])
    frame.loc[nine, ["tenure", "weight"]] = ["windmill", 25.0]  # so that none dominates
    survey, analyses = rs.Survey(frame, "weight"), [{"kind": "share", "variable": "tenure"}]
    for least, shown in ((5, True), (10, False)):
        settings = only("variables", "estimates") | {"min_households": least, "analyses": analyses}
        result = rs.evaluate(survey, unseen, **settings)
        assert ("windmill" in result._repr_html_()) == shown
    assert result.table().value["tvd_max"] == result.scores["tvd_max"]


def test_repeated_real_rows_without_a_key_do_not_clear_a_copy(real):
    twice = pd.concat([real[0].frame[:300]] * 2).drop(columns="household")
    train = rs.Survey(twice, "weight", household=None, numeric=NUMERIC)
    answer = answers.exposure(rs.evaluate(train, twice, **only()).findings)
    assert answer.tone == "unknown" and "too often" in answer.headline


def test_a_holdout_that_was_trained_on_is_refused(real, unseen):
    for holdout in (real[0], pd.concat([real[0].frame, real[1].frame])):
        with pytest.raises(rs.InputError, match="holdout repeats rows"):
            rs.evaluate(real[0], unseen, holdout)


def test_shuffled_columns_break_pairs_and_not_margins(unseen, score):
    rng = np.random.default_rng(0)
    drawn = unseen.sample(3_000, replace=True, weights="weight", random_state=0).assign(weight=1.0)
    shuffled = drawn.assign(**{name: rng.permutation(drawn[name]) for name in ("age", "status")})
    result = score(shuffled, "variables", "tables", "classifier", "impossible")
    assert not off(result) and not result.missed
    assert result.scores["impossible_share"] > 0.3 and result.scores["auc"] > 0.85
    named = [one["variable"] for one in result.findings.metrics["classifier"].details["giveaways"]]
    assert {"age", "status"} <= set(named[:4])
    assert {"age", "status"} & set(answers.worst_pairs(result.findings, 1)[0]["names"])
    assert answers.plausibility(result.findings).tone == "bad"


def test_ignored_weights_show_in_the_oversampled_variables(unseen, score):
    result = score(unseen.drop(columns="weight"), "variables", "tables", "estimates")
    assert off(result) >= {"region", "tenure"} and "sex" not in off(result)
    table = result.findings.scores["tvd_1"]
    assert table.matched > 2 * table.yardstick and result.scores["interval_overlap_min"] < 0


def test_a_dropped_region_is_lost_and_uncovered(unseen, score):
    result = score(unseen[unseen.region != "03"], "variables", "neighbours")
    assert result.scores["lost_max"] == pytest.approx(0.16, abs=0.03) and "region" in off(result)
    coverage = result.findings.scores["coverage"]
    assert coverage.matched < coverage.yardstick - 0.03


def test_a_shifted_income_shows_in_that_variable_and_its_mean(unseen, score):
    shifted = unseen.assign(income=unseen.income.where(unseen.income <= 0, unseen.income + 600))
    analyses = [{"kind": "mean", "variable": "income"}]
    result = score(shifted, "variables", "frechet", "estimates", analyses=analyses)
    location = result.findings.scores["fid_location"]
    assert off(result) == {"income"} and result.scores["interval_overlap"] < 0
    assert result.scores["ks_max"] > 0.1 and location.matched > 3 * location.yardstick


@pytest.mark.parametrize("seed", range(6))
def test_small_surveys_raise_no_false_alarm_and_catch_copies(unseen, seed):
    train, holdout = simulated_survey(120, seed=10 + seed).split(0.2, seed=seed)
    assert not rs.evaluate(train, unseen, holdout, **only()).missed
    assert rs.evaluate(train, train.frame, holdout, **only()).missed


@pytest.mark.parametrize("width", [1, 2, 4, 6, 8])
def test_narrow_tables_where_real_rows_match_raise_no_false_alarm(width, tmp_path):
    def draw(rows):
        codes = rng.choice(list("abcd"), (rows, width), p=[0.55, 0.25, 0.15, 0.05])
        return pd.DataFrame(codes, columns=list("stuvwxyz")[:width]).assign(
            weight=rng.random(rows) + 1
        )

    rng = np.random.default_rng(width)
    train, holdout = rs.Survey(draw(1_500), "weight").split(0.2, seed=0)
    result = rs.evaluate(train, draw(1_500), holdout, extras=True)
    result.to_html(tmp_path / "report.html")
    assert not result.missed
    assert not [name for name, one in result.findings.scores.items() if one.status == "failed"]
    if width >= 6:
        assert "copy_excess" in missed(rs.evaluate(train, train.frame, **only()))


@pytest.mark.parametrize(("rows", "synthetic_rows"), [(1, 1), (4, 50), (12, 1), (60, 7)])
def test_tiny_files_say_what_cannot_be_computed(real, unseen, rows, synthetic_rows, tmp_path):
    train = real[0].take(np.arange(rows))
    for holdout in (None, real[1].take(np.arange(rows))):
        result = rs.evaluate(train, unseen[:synthetic_rows], holdout, extras=True)
        for name, one in result.findings.scores.items():
            assert one.status != "failed" and (one.value is not None or one.reason), name
        result.to_html(tmp_path / "report.html", overwrite=True)
        result.to_json(tmp_path / "scores.json", overwrite=True)


ODD_COLUMNS = {
    "one number": lambda rng, rows: {"x": rng.normal(size=rows)},
    "all numbers": lambda rng, rows: dict(zip("xyz", rng.lognormal(size=(3, rows)), strict=True)),
    "constants": lambda rng, rows: {"x": np.full(rows, 7.0), "y": np.zeros(rows)},
    "a blank": lambda rng, rows: {"x": np.full(rows, np.nan), "y": rng.integers(0, 9, rows)},
    "huge": lambda rng, rows: {"x": 1e15 * rng.random(rows), "y": 1e-15 * rng.random(rows)},
}


@pytest.mark.parametrize("kind", ODD_COLUMNS)
def test_numeric_surveys_are_scored_and_so_is_a_file_of_blanks(kind, tmp_path):
    rng = np.random.default_rng(0)
    frame, holdout, unseen = (
        pd.DataFrame(ODD_COLUMNS[kind](rng, rows)).assign(weight=1 + rng.random(rows))
        for rows in (400, 150, 300)
    )
    train = rs.Survey(frame, "weight", numeric=list(frame.columns[:-1]))
    for synthetic in (unseen, unseen.assign(x=np.nan)):
        result = rs.evaluate(train, synthetic, holdout, extras=True)
        assert not result.missed
        assert not [name for name, one in result.findings.scores.items() if one.status == "failed"]
        result.to_html(tmp_path / "report.html", overwrite=True)
        result.to_json(tmp_path / "scores.json", overwrite=True)


def test_without_a_holdout_the_unmade_checks_are_named(real, unseen):
    result = rs.evaluate(real[0], unseen, **only("tables"))
    assert not result.missed and "needs a holdout" in result.summary()
    assert result.findings.scores["srmse_3"].yardstick > 0
    assert rs.evaluate(real[0], unseen, thresholds={"nearer_share": 0.6}, **only()).missed


def test_a_file_in_the_real_rows_order_is_not_thinned_to_the_half_that_it_meets(real):
    table = rs.evaluate(real[0], real[0].frame, **only("tables")).findings.scores["tvd_3"]
    assert table.value == 0 and table.matched > table.yardstick / 3


def test_large_files_get_estimates_with_errors(score, unseen):
    result = score(unseen, "wasserstein", exact_rows=500, subsample_rows=300, repeats=3)
    for name in ("wasserstein", "nearer_share"):
        one = result.findings.scores[name]
        assert one.status == "estimate" and 0 < one.error < 0.1 * one.value
    assert result.findings.metrics["wasserstein"].rows == (300, 300)


def test_a_failed_metric_is_shown_misses_its_threshold_and_quotes_nothing(
    score, unseen, monkeypatch
):
    def broken(case):
        raise ValueError("an answer")

    monkeypatch.setitem(METRICS, "copies", replace(METRICS["copies"], compute=broken))
    result = score(unseen)
    assert result.findings.scores["copy_share"].status == "failed"
    assert "copy_share" not in result.scores and "copy_excess" in missed(result)
    assert "ValueError" in result.summary() and "an answer" not in result.summary()


def test_thresholds_follow_each_score_s_direction(score, unseen):
    limits = {"fid": 0, "alpha_precision": 0.5, "beta_recall": 1, "fid_scale": 99}
    assert missed(score(unseen, "frechet", "supports", thresholds=limits)) == {"fid", "beta_recall"}


def test_a_pool_of_other_processes_would_give_the_same_scores(real, unseen):
    class Copying:
        def map(self, tasks, synthetic):
            reference, tasks, synthetic = pickle.loads(pickle.dumps((held, tasks, synthetic)))
            return [pickle.loads(pickle.dumps(task(reference, synthetic))) for task in tasks]

    train, holdout = (part.take(np.arange(400)) for part in real)
    held = Reference(train, holdout)
    pooled = rs.evaluate(train, unseen[:300], holdout, seed=3, pool=Copying())
    assert pooled.scores == pytest.approx(rs.evaluate(train, unseen[:300], holdout, seed=3).scores)


def test_no_rare_value_reaches_any_output(real, tmp_path):
    frame = real[0].frame[:600].astype({"income": float, "earnings": float})
    frame = frame.assign(income=frame.income + np.random.default_rng(0).random(600).round(5))
    family = frame.household == frame.household.mode()[0]
    frame.loc[family, ["region", "income", "weight"]] = ["Atlantis", 87654321.0, 300.0]
    frame.loc[family, "earnings"] = 7654321.0
    train = rs.Survey(frame, "weight", "household", numeric=NUMERIC)
    analyses = [
        {"kind": "quantile", "variable": "income", "quantile": q, "by": ["region"]}
        for q in (0.5, 0.99)
    ]
    analyses += [
        {"kind": "quantile", "variable": "income", "quantile": 0.9},
        {"kind": "share", "variable": "region"},
        {"kind": "mean", "variable": "earnings", "by": ["region"]},
        {"kind": "linear", "variable": "age", "predictors": ["region"]},
    ]
    result = rs.evaluate(train, frame, real[1].frame[:300], analyses=analyses)
    result.to_json(tmp_path / "scores.json")
    result.to_html(tmp_path / "report.html")
    text = "".join(path.read_text() for path in tmp_path.iterdir()) + result.summary()
    assert "Atlantis" not in text and not re.search("7,?654,?321", text)
    numbers = []
    json.loads(
        (tmp_path / "scores.json").read_text(), parse_float=lambda x: numbers.append(float(x))
    )
    assert not set(numbers) & set(frame.income[frame.income > 1])


def test_no_estimate_of_holdout_respondents_reaches_any_output(real, unseen, tmp_path):
    frame = real[1].frame.astype({"income": float})
    frame["income"] += np.random.default_rng(0).random(len(frame)).round(5)
    analyses = [{"kind": "quantile", "variable": "income", "quantile": 0.8, "by": ["region"]}]
    result = rs.evaluate(real[0], unseen, frame, analyses=analyses, **only("estimates"))
    result.to_json(tmp_path / "scores.json")
    numbers = []
    json.loads(
        (tmp_path / "scores.json").read_text(), parse_float=lambda x: numbers.append(float(x))
    )
    assert result.findings.scores["interval_overlap"].yardstick is not None
    assert not set(numbers) & set(frame.income[frame.income > 1])


def test_help_shows_every_setting_with_its_default():
    parameters = inspect.signature(rs.evaluate).parameters
    for name, default in EvaluationSettings():
        assert parameters[name].default == default and f" {name}: " in rs.evaluate.__doc__
    with pytest.raises(rs.InputError, match="unknown setting 'neighbors'"):
        EvaluationSettings.parse({"neighbors": 3})


def test_settings_survive_toml():
    analysis = {"kind": "share", "variable": "a", "value": 1, "where": {"b": ["x", 2]}}
    settings = EvaluationSettings(analyses=[analysis], thresholds={"auc": 0.7}, keys=["b"])
    text = tomli_w.dumps(settings.model_dump(mode="json", exclude_none=True))
    assert EvaluationSettings.parse(tomllib.loads(text)) == settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keys": ["height"]}, "'height' is not a variable"),
        ({"keys": ["age"], "targets": ["age"]}, "also a key"),
        ({"thresholds": {"acu": 1}}, "no score 'acu'"),
        ({"thresholds": {"tstr_auc": 0.5}}, "extras"),
        ({"skip": ["copies"]}, "cannot be skipped"),
        ({"analyses": [{"kind": "mean", "variable": "sex"}]}, "needs a numeric"),
        ({"analyses": [{"kind": "share", "variable": "sex", "value": "X"}]}, "no answer 'X'"),
        ({"analyses": [{"kind": "linear", "variable": "age"}]}, "need predictors"),
    ],
)
def test_bad_settings_are_named(real, unseen, settings, message):
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(real[0], unseen, **settings)


def test_the_verb_writes_both_files_and_exits_with_3_on_a_miss(real, unseen, tmp_path, monkeypatch):
    def run(*words):
        args = parser().parse_args(["evaluate", "real.csv", *words, "--weight=weight", "--out=out"])
        return args.run(args)

    monkeypatch.chdir(tmp_path)
    real[0].frame[:400].to_csv("real.csv", index=False)
    unseen[:400].to_csv("unseen.csv", index=False)
    (tmp_path / "job.toml").write_text("[evaluation.thresholds]\ntvd_1 = 0.0\n")
    assert run("unseen.csv", "--household=household") == 0
    with pytest.raises(rs.InputError, match="already exists"):
        run("unseen.csv")
    assert run("unseen.csv", "--overwrite", "--job=job.toml", "--set=thresholds.auc=0") == 3
    assert len(json.loads((tmp_path / "out/scores.json").read_text())["missed"]) == 2
    assert (tmp_path / "out/report.html").exists()


def test_evaluating_needs_neither_ray_nor_mlflow():
    code = "import sys, raysynth.evaluation; print({'ray', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
