from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysynth as rs
from raysynth.cli.main import main
from raysynth.generators.baselines import BaselineSettings, fit_baseline, sample_baseline
from raysynth.jobs.comparison_spec import ComparisonSpec
from raysynth.jobs.job import read_job
from raysynth.survey.simulated import draw_sample
from tests.jobs.conftest import SLOW_METRICS

JOBS = Path(__file__).parents[2] / "jobs"
JOB = """
seed = 1
[data]
path = "survey.csv"
holdout = "holdout.csv"
weight = "weight"
household = "household"
[search]
trials = 0
[settings]
epochs = 2
[cluster]
metric_actors = 1
[compare]
generations = 2
generators = ["trees", { model = "gan", name = "wild", settings = { learning_rate = 1e30 } }]
files = { shuffled = "shuffled.csv" }
"""


def test_generators_files_and_real_rows_are_scored_alike(
    planted, population, command, tracked, tmp_path
):
    holdout = draw_sample(population, 400, seed=5)
    shuffled = holdout.apply(
        lambda column: np.random.default_rng(list(column.name.encode())).permutation(column)
    )
    for name, frame in (("survey", planted.frame), ("holdout", holdout), ("shuffled", shuffled)):
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "job.toml").write_text(JOB)
    run = command(tmp_path, "compare", "job.toml", "--out=out")
    assert run.status == 1, run.said
    assert "wild failed" in run.said

    scores = pd.read_csv(tmp_path / "out/scores.csv", index_col="name")
    assert scores.index.tolist() == ["real rows", "trees", "wild", "shuffled"]
    assert scores.loc["trees"].notna().all()
    assert scores.loc["wild"].isna().all()
    assert scores.auc["real rows"] < 0.6 < 0.9 < scores.auc["shuffled"]
    survey = rs.read_survey(tmp_path / "survey.csv", "weight", "household")
    files = tmp_path / "shuffled.csv", tmp_path / "holdout.csv"
    alone = rs.evaluate(survey, *files, skip=SLOW_METRICS).scores
    assert scores.wasserstein["shuffled"] == pytest.approx(alone["wasserstein"])
    assert (pd.read_csv(tmp_path / "out/deviations.csv", index_col="name").loc["trees"] > 0).all()
    assert set(pd.read_csv(tmp_path / "out/curves.csv").name) == {"real rows", "trees", "shuffled"}
    assert (tmp_path / "out/comparison.html").read_text().count("<polyline") == 6
    assert read_job(tmp_path / "out/jobs/trees.toml").model == "trees"

    runs = tracked(tmp_path)
    assert runs["metrics.fid"].dropna().to_dict() == pytest.approx(scores.fid.dropna().to_dict())
    assert runs.status["wild"] == "FAILED"
    assert planted.found_in(tmp_path) == [tmp_path / "survey.csv"]


@pytest.mark.parametrize(("name", "epochs"), [("paper", (500, 2_000)), ("paper-small", (20, 40))])
def test_the_protocol_files_hold_the_printed_methods(name, epochs):
    spec = ComparisonSpec.of(read_job(JOBS / f"{name}.toml"))
    assert list(spec.baselines) == ["ctgan", "copulagan"]
    assert {job.model for job in spec.jobs.values()} == {
        "wgan-gp",
        "wgan-cp",
        "wgan-qt",
        "gan",
        "vae",
    }
    for job in spec.jobs.values():
        search, final = job.model_settings(), job.model_settings(job.final)
        assert (search.epochs, final.epochs, search.batch_size, final.batch_size) == (
            *epochs,
            256,
            128,
        )
        assert not (final.learn_rules or final.calibrate or final.averaging)
        assert {"slope", "learning_rate", "generator_lasso"} <= job.space().keys()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("compare.generators=['vae', 'vae']", "twice"),
        ("compare.generators=['wgan']", "wgan-gp"),
        ("critic_widht=3", "critic_width"),
        pytest.param(
            "compare.generators=['ctgan']",
            "extra `sdv`",
            marks=pytest.mark.skipif(find_spec("sdv") is not None, reason="SDV is installed"),
        ),
    ],
)
def test_a_bad_list_is_refused_before_the_data_is_read(change, named, tmp_path, capsys):
    assert main(["compare", __file__, "--weight=w", f"--set={change}", f"--out={tmp_path}"]) == 2
    assert named in capsys.readouterr().err


@pytest.mark.skipif(find_spec("sdv") is None, reason="the extra `sdv` is not installed")
@pytest.mark.parametrize("model", ["ctgan", "copulagan"])
def test_baselines_give_rows_in_the_surveys_form(model, planted):
    survey = rs.Survey(planted.frame, "weight", "household")
    rows = sample_baseline(fit_baseline(model, BaselineSettings(epochs=1), survey, 0), survey, 900)
    assert rows.dtypes.to_dict() == survey.frame.dtypes.to_dict()
    assert set(rows.region) == set(planted.frame.region)
    assert 0.2 < rows.hours.isna().mean() < 0.8
