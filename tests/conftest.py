import os

# Test processes share the cores, and threads that wait for each other would waste them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import raysynth as rs
from benchmarks.surveys import shared_folder
from raysynth.survey.frames import Frames
from raysynth.survey.simulated import HOUSEHOLD, NUMERIC, WEIGHT, draw_sample, simulate_population

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def population():
    return simulate_population()


@pytest.fixture(scope="session")
def labour_survey(population):
    return rs.Survey(draw_sample(population), WEIGHT, HOUSEHOLD, numeric=NUMERIC)


@pytest.fixture(scope="session")
def labour_model(labour_survey):
    return rs.Synthesizer(seed=0).fit(labour_survey)


@pytest.fixture(scope="session")
def planted(population):
    """A small sample with a unique text, an extreme number, and a text of one large family."""
    frame = draw_sample(population, 600)
    text, number, family_text = "lighthouse-keeper", 987_654_321, "houseboat"
    worker = frame.index[frame.earnings > 0][0]
    frame.loc[worker, "occupation"] = text
    frame.loc[worker, ["earnings", "income"]] = number
    family = frame[HOUSEHOLD].value_counts().idxmax()
    frame.loc[frame[HOUSEHOLD] == family, "tenure"] = family_text
    traces = [value.encode() for value in (text, family_text, str(number))]
    traces += [b"9.87654321", np.float64(number).tobytes()]

    def found_in(*folders):
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        assert files
        return [path for path in files if any(map(path.read_bytes().__contains__, traces))]

    return SimpleNamespace(frame=frame, traces=traces, found_in=found_in)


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
