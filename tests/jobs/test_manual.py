"""Every example of the manual, page by page, on a simulated `lfs.sav`.

The README's job runs in full. Other jobs, which would each start Ray, are read and checked.
"""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pyreadstat
import pytest

import raysynth as rs
from raysynth.cli.jobs import job_from
from raysynth.cli.main import main, parser
from raysynth.jobs.comparison_spec import ComparisonSpec
from raysynth.jobs.job import read_job
from raysynth.survey.simulated import draw_sample

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"```(sh|python|toml|csv) ?(\S*)\n(.*?)```", re.S)
PAGES = [page for page in sorted((ROOT / "docs").glob("*.md")) if BLOCK.search(page.read_text())]


def commands(text):
    lines = [shlex.split(line, comments=True) for line in text.splitlines()]
    return [words[1:] for words in lines if words[0] == "raysynth"]


@pytest.fixture(scope="module")
def desk(population, command, tmp_path_factory):
    """What the pages take for granted, and the README's run."""
    folder = tmp_path_factory.mktemp("desk")
    frame = draw_sample(population, 800).rename(columns={"weight": "COEFF", "household": "HHNUM"})
    pyreadstat.write_sav(frame, folder / "lfs.sav")
    train, test = rs.read_survey(folder / "lfs.sav", "COEFF").split(0.2, 0)
    train.frame.to_csv(folder / "train.csv", index=False)
    test.frame.to_csv(folder / "test.csv", index=False)
    frame[["region", "age"]].head(20).to_csv(folder / "answers.csv", index=False)
    gappy = frame[["HHNUM", "age", "income", "hours"]].head(20)
    gappy.assign(income=gappy.income[::2]).to_csv(folder / "gappy.csv", index=False)
    shutil.copytree(ROOT / "jobs", folder / "jobs")

    (arguments,) = commands(BLOCK.search((ROOT / "README.md").read_text())[3])
    run = command(folder, *arguments, "--seed=1", "--trials=0", "--set=cluster.metric_actors=1")
    assert run.status == 0, run.said
    return folder


def test_the_readmes_job_releases_an_spss_file(desk):
    rows, about = pyreadstat.read_sav(desk / "lfs/release/synthetic.sav")
    assert "synthetic" in about.file_label.lower()
    assert (rows.role == "head").groupby(rows.HHNUM).sum().eq(1).all()
    real = pyreadstat.read_sav(desk / "lfs.sav")[0]
    assert rows.COEFF.sum() == pytest.approx(real.COEFF.sum())
    shares = [one.groupby("sex").COEFF.sum() / one.COEFF.sum() for one in (rows, real)]
    assert shares[0].tolist() == pytest.approx(shares[1].tolist(), abs=0.003)  # of all its rows


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, desk, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
    text, names = page.read_text(), {}
    if "raysynth fit" not in text:
        shutil.copytree("lfs/model", "model")
        rs.load("model").write("synthetic.csv", seed=0)
    for language, name, example in BLOCK.findall(text):
        if name:
            Path(name).write_text(example)
        if language == "python":
            exec(example, names)
        elif language == "sh":
            for arguments in commands(example):
                carry_out(arguments)
        elif name == "schema.toml":
            rs.Synthesizer().settings.check(rs.read_survey("lfs.sav", "COEFF", schema=name))
        elif language == "toml":
            job = read_job(None, {"data": {"path": "lfs.sav"}}, tomllib.loads(example))
            job.evaluation.check(rs.read_survey("lfs.sav", "COEFF"))


def carry_out(arguments):
    parsed = parser().parse_args(arguments)
    if arguments[0] == "compare":
        assert ComparisonSpec.of(job_from(parsed)).jobs
    elif arguments[0] in ("run", "retrain"):
        job_from(parsed).check()
    elif arguments[0] != "champion":
        assert main(arguments) == 0, arguments
