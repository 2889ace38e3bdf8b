"""Three waves of a rotating panel, of which the second differs and the third gets a bad model."""

import json
import shutil
import threading
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import raysynth as rs
from raysynth.cli.main import main
from raysynth.jobs.challenge import ContestResult
from raysynth.jobs.changes import WaveChanges
from raysynth.jobs.waves import Ledger, new_waves
from raysynth.survey.simulated import NUMERIC, draw_sample
from tests.jobs.conftest import FEW_SCORES

JOB = """
name = "panel"
seed = 1
[data]
path = "waves"
weight = "weight"
household = "household"
[search]
trials = 0
[evaluation]
exact_rows = 1_000
subsample_rows = 300
repeats = 2
[retrain]
settle_seconds = 0
"""
SPOILED = ["retrain.cold=true", "learn_rules=false", "calibrate=false", "epochs=1", "leaf_rows=900"]


def wave(population, seed):
    rows = draw_sample(population, 1_500, seed)
    months = 3 * seed + rows.household % 3
    return rows.assign(
        month=months.map("m{}".format), household=rows.household.map("home{:06}".format)
    )


def in_a_slump(rows):
    return rows.assign(
        search_length=None,
        education=rows.education.replace("vocational", "college"),
        hours=rows.hours // 2,
        remote=np.where(rows.age % 2, "yes", "no"),
    ).drop(columns="occupation")


@pytest.fixture(scope="module")
def panel(population, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("panel")
    (folder / "job.toml").write_text(JOB)
    (folder / "waves").mkdir()
    first = wave(population, 1)
    first.loc[first.household.isin(first.household.unique()[:20]), "tenure"] = "windmill"
    first.to_csv(folder / "waves/w9.csv", index=False)
    in_a_slump(wave(population, 2)).to_csv(folder / "waves/w10.csv", index=False)
    both = command(folder, "retrain", "job.toml", *FEW_SCORES)
    in_a_slump(wave(population, 3)).to_csv(folder / "waves/w11.csv", index=False)
    wave(population, 0).to_csv(folder / "waves/w8.csv", index=False)
    spoiled = command(folder, "retrain", "job.toml", *FEW_SCORES, *map("--set={}".format, SPOILED))
    return SimpleNamespace(folder=folder, out=folder / "job-waves", both=both, spoiled=spoiled)


@pytest.fixture
def call(panel, monkeypatch, capsys):
    def run(*arguments, folder=panel.folder):
        monkeypatch.chdir(folder)
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)  # MLflow sets it in other tests
        return main(arguments), "".join(capsys.readouterr())

    return run


def champion(call, *arguments):
    (line,) = (
        one for one in call("champion", "panel", *arguments)[1].splitlines() if "champion" in one
    )
    return line.split("\t")[:2]


def test_a_better_challenger_is_promoted_and_a_spoiled_one_is_not(panel, call):
    assert (panel.both.status, panel.spoiled.status) == (0, 0), panel.both.said + panel.spoiled.said
    ledger = json.loads((panel.out / "waves.json").read_text())["waves"]
    assert [(one["name"], one["outcome"], one["version"]) for one in ledger] == [
        ("w9.csv", "promoted", 1),
        ("w10.csv", "promoted", 2),
        ("w8.csv", "earlier", 3),
        ("w11.csv", "not better", 4),
    ]
    assert champion(call) == ["2", "w10.csv"]
    assert champion(call, "--version=1") == ["1", "w9.csv"]
    assert champion(call, "--version=2") == ["2", "w10.csv"]
    assert call("champion", "panel", "--version=7")[0] == 2


def test_what_changed_is_reported(panel):
    for line in (
        "New variables: remote.",
        "Lost variables: occupation.",
        "Emptied variables: search_length.",
        "New codes: education (college) and month (m6, m7 and m8).",
    ):
        assert line in panel.both.said
    (drift,) = (line for line in panel.both.said.splitlines() if "Drift" in line)
    assert "hours" in drift
    assert "sex" not in drift


def test_each_version_records_what_it_was_made_from(panel, tracked):
    import mlflow

    assert set(tracked(panel.folder).status) == {"FINISHED"}
    tags = mlflow.MlflowClient().get_model_version("panel", "2").tags
    survey = rs.read_survey(panel.folder / "waves/w10.csv", "weight", "household")
    assert (tags["wave"], tags["data"]) == ("w10.csv", survey.fingerprint)
    assert json.loads(tags["settings"])["width"] == 384
    assert tags["start"] == "from 1"
    assert tags["code"].startswith("0.")


def test_no_identifier_is_stored_and_no_old_code_is_inherited(panel):
    def holding(trace, *folders):
        files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
        return [path for path in files if trace in path.read_bytes()]

    assert not holding(b"home0", panel.out, panel.folder / "raysynth-tracking")
    assert holding(b"windmill", *panel.out.glob("w9-*"))
    assert not holding(b"windmill", *panel.out.glob("w10-*"))


def test_a_repeat_an_overlap_and_a_file_cut_short_change_nothing(panel, call):
    waves = panel.folder / "waves"
    shutil.copy(waves / "w10.csv", waves / "renamed.csv")
    (waves / "w12.csv.part").write_text("household,")
    assert call("retrain", "job.toml") == (0, "There is no new wave.\n")

    rows = pd.read_csv(waves / "w11.csv", dtype=str)
    rows.assign(age=rows.age + ".0")[::-1].to_csv(waves / "resaved.tsv", sep="\t", index=False)
    rows[: len(rows) // 2].to_csv(waves / "w12.csv", index=False)
    with FileLock(panel.out / ".lock"):
        assert call("retrain", "job.toml") == (0, "Another call is at work in job-waves.\n")
    status, said = call("retrain", "job.toml")
    assert status == 2
    assert "resaved.tsv: repeat" in said
    assert "w12.csv: refused" in said
    assert "as if it were cut short" in said

    rows[1:].to_csv(waves / "w12.csv", index=False)
    assert (
        "trained on this wave's controls" in call("retrain", "job.toml", "--set=split.test=0.3")[1]
    )
    assert champion(call) == ["2", "w10.csv"]


def test_a_damaged_champion_stops_the_call(panel, call, tmp_path):
    copy = shutil.copytree(panel.folder, tmp_path / "copy")
    pd.read_csv(copy / "waves/w11.csv", dtype=str)[2:].to_csv(copy / "waves/w12.csv", index=False)
    for tensors in (copy / "raysynth-tracking").rglob("model.safetensors"):
        tensors.write_bytes(tensors.read_bytes()[:-8] + b"spoiled!")
    status, said = call("retrain", "job.toml", folder=copy)
    assert (status, "is damaged" in said) == (2, True), said


def test_another_store_is_refused(call):
    status, said = call("retrain", "job.toml", "--tracking-uri=sqlite:///elsewhere.db")
    assert (status, "has none of 'panel'" in said) == (2, True)


def test_afresh_searches_on_one_core_and_needs_no_contest(panel, call, command, tracked):
    (panel.folder / "job.toml").write_text('model = "trees"' + JOB)
    search = ("--trials=20", "--set=tree_inputs=8", "--set=cluster.cpus=1")
    afresh = command(panel.folder, "retrain", "job.toml", "--afresh", *search, *FEW_SCORES)
    assert afresh.status == 0, afresh.said
    assert "5\tw12.csv\ttrees\tcold" in call("champion", "panel")[1]
    assert champion(call) == ["5", "w12.csv"]
    tried = tracked(panel.folder).filter(like="trial-", axis=0)["params.leaf_rows"]
    assert sorted(tried.astype(int)) == [8, 12, 24]  # the whole space, once


def test_a_file_that_is_still_growing_is_left_for_later(tmp_path, caplog):
    caplog.set_level("INFO", "raysynth")
    path = tmp_path / "wave.csv"
    path.write_text("a,w\n1,1\n")
    threading.Timer(0.2, path.write_text, ["a,w\n1,1\n2,1\n"]).start()
    assert not list(new_waves(tmp_path, Ledger(tmp_path / "out"), 2))
    time.sleep(0.1)
    assert len(list(new_waves(tmp_path, Ledger(tmp_path / "out"), 0.1))) == 1
    assert caplog.messages == ["wave.csv is still being written, and is left for the next call."]


def test_a_household_has_the_same_random_number_in_every_wave(population):
    def numbers(rows, key):
        survey = rs.Survey(rows, "weight", "household").with_random_numbers(key)
        return (
            pd.Series(survey.design.random_numbers, rows.household.astype(int))
            .groupby(level=0)
            .first()
        )

    first, second = (draw_sample(population, seed=seed) for seed in (1, 2))
    padded = second.assign(household=second.household.map("{:08}".format))[::-1]
    both = pd.concat([numbers(first, b"key"), numbers(padded, b"key")], axis=1, join="inner")
    assert len(both) > 100
    assert (both[0] == both[1]).all()
    assert (numbers(first, b"key") < 0.2).mean() == pytest.approx(0.2, abs=0.025)
    assert abs(numbers(first, b"key").corr(numbers(first, b"other"))) < 0.06


def test_another_sample_of_one_population_shows_no_drift(population, labour_model):
    survey = rs.Survey(draw_sample(population, seed=5), "weight", "household", numeric=NUMERIC)
    assert WaveChanges.of(labour_model.model, survey).lines() == [
        "Nothing has changed beyond sampling noise."
    ]


def test_an_equal_challenger_wins_once_in_twenty():
    rng = np.random.default_rng(0)
    objectives = rng.normal(size=(2_000, 2, 6)) + rng.normal(size=(2_000, 1, 6))
    wins = [ContestResult.of(*pair).better for pair in objectives]
    assert np.mean(wins) == pytest.approx(0.05, abs=0.015)


def test_a_warm_start_begins_near_where_a_cold_fit_ends(population, labour_model):
    survey = rs.Survey(draw_sample(population, seed=5), "weight", "household", numeric=NUMERIC)

    def losses(start):
        found = []
        model = rs.Synthesizer(seed=0)
        model.fit(survey, lambda one: found.append(one.epoch.losses["held_out_loss"]), start=start)
        return found

    cold, warm = losses(None), losses(labour_model)
    assert warm[0] < cold[3]
    assert min(warm) < 1.01 * min(cold)
