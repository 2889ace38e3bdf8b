import json
import tomllib
from hashlib import sha256
from types import SimpleNamespace

import pandas as pd
import pytest

import raysynth as rs
from tests.jobs.conftest import FEW_SCORES, SLOW_METRICS

SEED = 739105826417
JOB = """
model = "wgan-gp"
[data]
path = "../survey.csv"
weight = "weight"
household = "household"
[settings]
epochs = 8
generator_width = 32
critic_width = 32
"""
SEARCH = """
[search]
trials = 10
space = { learning_rate = [1e-3, 1e30] }
[cluster]
cpus = 2
"""


@pytest.fixture(scope="module")
def job(planted, command, tmp_path_factory):
    base = tmp_path_factory.mktemp("jobs")
    planted.frame.to_csv(base / "survey.csv", index=False)

    def run(name, text, *arguments, **options):
        folder = base / name
        folder.mkdir(exist_ok=True)
        (folder / "job.toml").write_text(text)
        seen = command(folder, "run", "job.toml", "--out=out", *arguments, **options)
        return SimpleNamespace(folder=folder, out=folder / "out", **vars(seen))

    return run


@pytest.fixture(scope="module")
def main(job):
    run = job("main", JOB + SEARCH, f"--seed={SEED}")
    assert run.status == 0, run.said
    return run


def scores_of(run):
    return json.loads((run.out / "scores.json").read_text())["scores"]


def test_the_folder_holds_a_release_and_what_stays_inside(main, planted):
    assert {path.name for path in main.out.iterdir()} == {
        "release",
        "model",
        "job.toml",
        "scores.json",
        "report.html",
    }
    rows = pd.read_csv(main.out / "release" / "synthetic.csv")
    assert list(rows) == list(planted.frame.drop(columns="household"))  # a GAN draws persons alone
    assert len(rows) == len(planted.frame)
    assert rows.weight.sum() == pytest.approx(planted.frame.weight.sum())
    checksum = sha256((main.out / "release" / "synthetic.csv").read_bytes()).hexdigest()
    assert checksum in (main.out / "report.html").read_text()
    assert "occupation" not in (main.out / "release" / "codebook.txt").read_text()  # one rare row
    files = [path for path in main.folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if b"%d" % SEED in path.read_bytes()] == ["job.toml"]


def test_the_release_is_of_the_whole_survey_and_the_gate_judges_that_file(main):
    survey = rs.read_survey(main.folder.parent / "survey.csv", "weight", "household")
    assert rs.load(main.out / "model").model.rows == len(survey)
    released = rs.evaluate(survey, main.out / "release/synthetic.csv", skip=SLOW_METRICS).scores
    of_test_fit = json.loads((main.out / "scores.json").read_text())["of_test_fit"]
    for name in ("copy_share", "near_copy_share", "shadow_excess", "impossible_share"):
        assert scores_of(main)[name] == pytest.approx(released[name])
        assert name not in of_test_fit

    fitted, test = survey.split(0.2, SEED)
    settings = tomllib.loads((main.out / "job.toml").read_text())["settings"]
    model = rs.Synthesizer("wgan-gp", seed=SEED, **settings).fit(fitted)
    rows = model.sample(len(survey), SEED, exclude=fitted, holdout=test)
    tested = rs.evaluate(fitted, rows, test, skip=SLOW_METRICS).scores
    for name in ("wasserstein", "tvd_3", "nearer_share"):
        assert scores_of(main)[name] == pytest.approx(tested[name])
        assert name in of_test_fit
    assert ", ".join(of_test_fit) in (main.out / "report.html").read_text()


def test_planted_values_reach_no_output_model_log_or_store(main, planted):
    assert planted.found_in(main.folder.parent) == [main.folder.parent / "survey.csv"]
    assert any("logs" in path.parts for path in main.files)
    assert not main.leaks


def test_nothing_is_contacted_exposed_or_left_behind(main):
    assert not main.requests
    assert {address.removeprefix("::ffff:") for address in main.listeners} <= {"127.0.0.1", "::1"}
    assert main.listeners
    assert main.modes == {0o700}
    assert not main.survivors
    assert not main.left
    assert not list((main.folder / "home").iterdir())


def test_tune_train_and_the_pool_do_the_work(main):
    for worker in ("ray::ImplicitFunc", "ray::RayTrainWorker", "ray::Scorer.run"):
        assert any(title.startswith(worker) for title in main.titles), main.titles


def test_mlflow_has_every_trial_and_a_diverged_one_stops_nothing(main, tracked):
    runs = tracked(main.folder)
    parent, trials = runs.loc["wgan-gp run"], runs[runs.index.str.startswith("trial-")]
    assert len(trials) == 10
    assert (trials["tags.mlflow.parentRunId"] == parent.run_id).all()
    diverged = trials["params.learning_rate"] == "1e+30"
    assert 0 < diverged.sum() < 10
    assert (trials.status[diverged] == "FAILED").all()
    assert trials["tags.reason"][diverged].str.contains("diverged").all()
    assert (
        trials.loc[~diverged, ["metrics.critic_loss", "metrics.wasserstein"]].notna().all(axis=None)
    )
    assert (parent.status, parent["params.learning_rate"]) == ("FINISHED", "0.001")
    for name in ("auc", "wasserstein", "tvd_3"):
        assert parent[f"metrics.{name}"] == pytest.approx(scores_of(main)[name])


def test_the_registered_model_samples(main, tracked):
    import mlflow

    tracked(main.folder)
    rows = mlflow.pyfunc.load_model("models:/survey/1").predict(
        pd.DataFrame({"rows": [40], "seed": [3]})
    )
    pd.testing.assert_frame_equal(rows, rs.load(main.out / "model").sample(40, seed=3))


def test_the_resolved_job_gives_the_same_file(main, job):
    resolved = (main.out / "job.toml").read_text()
    assert tomllib.loads(resolved)["settings"]["learning_rate"] == 1e-3
    release = main.folder.parent / "again/out/release"
    release.mkdir(parents=True)
    for name in ("synthetic.sav", "synthetic.notes.docx"):
        (release / name).touch()
    again = job("again", resolved, "--overwrite", *FEW_SCORES)
    assert again.status == 0, again.said
    kept = {path.name for path in release.iterdir()}
    assert kept == {"synthetic.csv", "codebook.txt", "synthetic.notes.docx"}
    assert (again.out / "release/synthetic.csv").read_bytes() == (
        main.out / "release/synthetic.csv"
    ).read_bytes()


def test_two_train_workers_without_a_test_part_and_a_missed_threshold(job, tracked):
    import mlflow

    changes = (
        "cluster.cpus=2",
        "cluster.trial_workers=2",
        "cluster.final_workers=2",
        "split.test=0",
        "evaluation.thresholds.tvd_3=0.0001",
    )
    options = ("--seed=1", "--trials=1", *FEW_SCORES, *map("--set={}".format, changes))
    run = job("two-workers", JOB, *options)
    assert run.status == 3, run.said
    assert {address.removeprefix("::ffff:") for address in run.listeners} <= {"127.0.0.1", "::1"}
    assert not run.requests
    assert (run.out / "report.html").exists()
    assert not (run.out / "release").exists()
    runs = tracked(run.folder)
    assert runs.loc["trial-1", "tags.status"] == "finished"
    assert set(runs.status) == {"FINISHED"}
    assert not mlflow.MlflowClient().search_registered_models()
