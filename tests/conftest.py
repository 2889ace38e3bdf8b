import os

# Test processes share the cores, and threads that wait for each other would waste them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

import raysynth as rs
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
