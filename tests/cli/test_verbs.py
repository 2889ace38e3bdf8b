import subprocess
import sys

import pandas as pd
import pytest

from raysynth.cli.main import main


@pytest.fixture
def data(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted.frame.to_csv("survey.csv.gz", index=False)
    return planted.frame


def test_fit_rules_and_sample(data, capsys):
    fit = ["fit", "survey.csv.gz", "--weight=weight", "--seed=0", "--set", "epochs=2"]
    assert main([*fit, "--out=model"]) == 0
    assert main(["rules", "model"]) == 0
    assert "income = earnings + benefits" in capsys.readouterr().out
    sample = ["sample", "model", "--seed=0"]
    assert main([*sample, "--rows=50", "--exclude=survey.csv.gz", "--out=a.csv"]) == 0
    assert "Redrew" in capsys.readouterr().err
    assert pd.read_csv("a.csv").shape == (50, data.shape[1])
    assert main([*sample, "--out=a.csv"]) == 2
    assert main([*sample, "--exclude=a.csv", "--out=a.csv", "--overwrite"]) == 2
    assert len(pd.read_csv("a.csv")) == 50

    pd.DataFrame({"region": ["05", "01"], "age": [40, None]}).to_csv("given.csv", index=False)
    assert main([*sample, "--given=given.csv", "--fill=age", "--out=b.csv"]) == 0
    rows = pd.read_csv("b.csv", dtype=str)
    assert rows.region.tolist() == ["05", "01"]
    assert rows.age[0] == "40"
    assert rows.age.notna().all()


def test_fit_sample_and_help_need_neither_ray_nor_mlflow(data):
    script = """
import sys
from raysynth.cli.main import main
unweighted = "run survey.csv.gz --out=a"
for words in ("sample", "sample absent --out=a", unweighted, f"{unweighted} --set=width"):
    assert main(words.split()) == 2 and not {"pandas", "torch"} & sys.modules.keys()
assert not main("fit survey.csv.gz --weight weight --model trees --seed 0 --out model".split())
assert not main("sample model --seed 0 --out rows.csv".split())
assert not {"ray", "mlflow"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("spoil", "arguments", "named"),
    [
        (None, "--weight=wieght", "wieght"),
        (None, "", "weight"),
        (
            lambda rows: rows.assign(weight=rows.weight.mask(rows.index == 6, -1)),
            "--weight=weight",
            "row",
        ),
        (
            lambda rows: rows.assign(weight=rows.weight.mask(rows.index == 6)),
            "--weight=weight",
            "row",
        ),
        (lambda rows: rows.assign(weight="heavy"), "--weight=weight", "weight"),
        (lambda rows: rows.assign(weight=0), "--weight=weight", "weight"),
        (lambda rows: rows.head(0), "--weight=weight", "no rows"),
        (lambda rows: rows.head(12), "--weight=weight", "too few"),
        (None, "--weight=weight --model=wgan-gp --set=epoch=3", "critic_width"),
        (None, "--weight=weight --set=epochs=0", "epochs"),
        (None, "--weight=weight --set=split.test=2", "split.test"),
        (None, "--weight=weight --set=search.space.width=[0]", "width"),
        (None, "--weight=weight --model=ctgan", "ctgan"),
    ],
)
def test_bad_input_gets_one_message_before_anything_starts(
    data, tmp_path, capsys, spoil, arguments, named
):
    (spoil(data) if spoil else data).to_csv("survey.csv.gz", index=False)
    assert main(["run", "survey.csv.gz", "--out=out", *arguments.split()]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert named in message
    assert [path.name for path in tmp_path.iterdir()] == ["survey.csv.gz"]
