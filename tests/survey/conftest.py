import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from benchmarks.surveys import shared_folder
from raysynth.survey.frames import Frames


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def people(rng):
    """A small clean survey, in which every value of a code is common."""
    rows = 120
    return pd.DataFrame(
        {
            "area": np.resize(["01", "02", "10"], rows),
            "town": np.resize(["Añelo", "Sète, sud", "NA", "None"], rows),
            "seen": pd.date_range("2020-01-01", periods=rows).strftime("%Y-%m-%d"),
            "income": np.round(rng.lognormal(8, 1, rows), 2) * np.resize([1, 1, 1, 1, -1], rows),
            "w": np.round(rng.uniform(20, 2_000, rows), 2),
        }
    )


@pytest.fixture
def cells():
    """A survey's content as plain lists, to compare two surveys by."""

    def of(survey):
        content = {"weights": survey.weights.tolist()}
        for name, variable in survey.variables.items():
            content[name] = [
                variable.labels[code] if code >= 0 else variable.numbers[row]
                for row, code in enumerate(variable.codes)
            ]
        return content | {"kinds": {n: c.kind for n, c in survey.schema.columns.items()}}

    return of


@pytest.fixture
def echo():
    """The survey's own rows, sent down the path that synthetic rows take."""
    return lambda survey: Frames(survey.schema).next(survey.variables, survey.weights)


@pytest.fixture
def surveys():
    if (shared := shared_folder()) is None:
        pytest.skip("RAYSYNTH_SHARED does not name the folder of public surveys")
    return shared / "surveys"


@pytest.fixture
def haven():
    """Runs R code with haven loaded, and returns the lines that it prints."""
    if shutil.which("Rscript") is None:
        pytest.skip("R is not installed")

    def run(code):
        script = f'if (!requireNamespace("haven", quietly = TRUE)) quit(status = 77); {code}'
        done = subprocess.run(["Rscript", "-e", script], capture_output=True, encoding="utf-8")
        if done.returncode == 77:
            pytest.skip("R's haven package is not installed")
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run
