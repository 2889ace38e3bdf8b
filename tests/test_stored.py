"""What earlier releases stored must open. Add a folder to stored/ for each new format; edit none.

Each is of one simulated survey. The run folders lack their report and scores, which no release
reads, and their paths were made relative.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysynth as rs
from raysynth.cli.main import main
from raysynth.jobs.job import read_job
from raysynth.jobs.releasing import OutputFolder
from raysynth.model.storage import FORMAT

STORED = Path(__file__).with_name("stored")
REAL = pd.read_csv(STORED / "survey.csv", dtype={"region": str})


def each(name):
    paths = sorted(STORED.rglob(name))
    return pytest.mark.parametrize("path", paths, ids=[str(p.relative_to(STORED)) for p in paths])


def test_every_format_is_stored():
    assert {path.name for path in STORED.glob("*/")} >= set(map(str, range(1, FORMAT + 1)))


@each("model")
def test_a_model_draws_its_survey(path, tmp_path):
    model = rs.load(path)
    rows = model.sample(5_000, seed=0)
    assert list(rows.drop(columns="household", errors="ignore")) == list(REAL)[1:]
    assert rows.weight.sum() == pytest.approx(REAL.weight.sum())
    assert rows.status[rows.age < 15].isna().all()
    assert rows.age.mean() == pytest.approx(np.average(REAL.age, weights=REAL.weight), abs=2.5)
    assert (rows.income == rows.earnings + rows.benefits)[rows.income >= 0].mean() > 0.99
    model.save(tmp_path)
    pd.testing.assert_frame_equal(rs.load(tmp_path).sample(5_000, seed=0), rows)


@each("schema.toml")
def test_a_schema_keeps_its_kinds_and_rules(path):
    schema = rs.read_survey(STORED / "survey.csv", schema=path).schema
    assert schema.names("numeric") == ["age", "earnings", "benefits", "income"]
    assert (schema.weight, len(schema.rules)) == ("weight", 1)


@each("job.toml")
def test_a_job_finds_its_survey_and_settings(path):
    job = read_job(path)
    job.check()
    assert (job.name, job.seed, len(job.data.read())) == ("stored", 1, len(REAL))


@each("release")
def test_a_run_folder_is_kept_unless_overwritten(path):
    assert len(
        read_job(path.parent / "job.toml").data.read().read_like(path / "synthetic.csv").weights
    ) == len(REAL)
    with pytest.raises(rs.InputError, match="already exists"):
        OutputFolder(path.parent, ".csv", overwrite=False).check()
    OutputFolder(path.parent, ".csv", overwrite=True).check()


def test_a_ledger_knows_its_waves(tmp_path, capsys):
    copy = shutil.copytree(STORED, tmp_path / "stored")
    assert main(["retrain", str(copy / "2/job.toml")]) == 0
    assert capsys.readouterr().err == "There is no new wave.\n"
    REAL[::-1].to_csv(copy / "survey.csv", index=False)
    assert main(["retrain", str(copy / "2/job.toml")]) == 0
    assert capsys.readouterr().out.startswith("survey.csv: repeat")
