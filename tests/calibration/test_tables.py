import numpy as np
import pandas as pd
import pytest

import raysynth as rs


def survey_of(size, rng):
    """Each answer leans on the two before it."""
    columns = [*rng.integers(4, size=(2, size))]
    for _ in range(8):
        leaning = np.where(rng.random(size) < 0.5, *columns[-2:])
        columns.append(np.where(rng.random(size) < 0.5, leaning, rng.integers(4, size=size)))
    frame = pd.DataFrame(np.array(list("abcd"))[np.array(columns).T]).add_prefix("q")
    return frame.assign(pay=rng.lognormal(7 + columns[-1] / 4, 0.7).round(), w=1.0)


def test_a_file_of_the_surveys_size_has_little_drawing_noise(rng):
    real = survey_of(4_000, rng)
    rows = rs.Synthesizer("trees", seed=0).fit(rs.Survey(real, "w")).sample(seed=0)
    gaps = []
    for first in range(8):
        ours, theirs = (pd.crosstab(one[f"q{first}"], one[f"q{first + 2}"]) for one in (real, rows))
        gaps += [*((theirs - ours) / np.sqrt(ours * (1 - ours / 4_000))).to_numpy().ravel()]
    assert np.std(gaps) < 0.5  # independent draws from the survey itself give 1
    assert rows.pay.mean() == pytest.approx(real.pay.mean(), abs=real.pay.sem() / 2)


def test_a_small_file_is_not_made_of_usual_rows(labour_survey, labour_model):
    rows = pd.concat([labour_model.sample(400, seed=seed) for seed in range(10)])
    real = labour_survey.frame
    rich = np.average(real.income > real.income.quantile(0.97), weights=labour_survey.weights)
    assert (rows.income > real.income.quantile(0.97)).mean() == pytest.approx(rich, rel=0.15)


def test_a_rare_cell_has_no_target_and_no_margin_gives_it_back(rng):
    sex = np.repeat(["f", "m"], 200)
    job = np.where(sex == "f", rng.choice(["x", "y"], 400), rng.choice(["y", "z"], 400))
    job[:2] = "z"
    survey = rs.Survey(pd.DataFrame({"sex": sex, "job": job, "w": 1.0}), "w")
    rests = []
    for seed in range(12):
        tables = rs.Synthesizer("trees", seed=seed).fit(survey).model.tables
        assert np.isfinite(tables.variances).sum() == 4
        assert np.count_nonzero(tables.targets) == 4
        rests.append(400 * (1 - tables.targets.sum()))
    assert np.std(rests) > 2  # households
