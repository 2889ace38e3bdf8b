"""Surveys without weights, and weights that cannot be used."""

import numpy as np
import pandas as pd
import pytest

import raysynth as rs
from raysynth.cli.main import main
from raysynth.jobs.job import read_job
from raysynth.model.codebook import codebook


@pytest.fixture
def frame(rng):
    homes = np.repeat(np.arange(300), rng.integers(1, 4, 300))
    return pd.DataFrame(
        {
            "hh_id": homes,
            "region": rng.choice(list("NSEW"), 300)[homes],
            "sex": rng.choice(["F", "M"], len(homes)),
            "age": rng.integers(0, 90, len(homes)),
            "weight": rng.normal(1, 0.1, len(homes)).round(3),  # of a parcel, in kilograms
        }
    )


def test_an_unweighted_survey_keeps_its_own_columns(frame, tmp_path):
    survey = rs.Survey(frame[:450], unweighted=True)
    assert survey.weights.tolist() == [1] * 450
    assert survey.schema.columns["weight"].kind == "numeric"
    rs.Synthesizer("trees", seed=0).fit(survey).save(tmp_path / "model")
    model = rs.load(tmp_path / "model")
    rows = model.sample(seed=0, exclude=frame[:450])
    totals = pd.DataFrame({"unit": "person", "sex": ["F", "M"], "count": 40})
    assert list(rows) == list(model.sample(seed=0, totals=totals)) == list(frame)
    assert "Unweighted, the rows" in codebook(model.model, list(rows))
    assert list(model.sample(seed=0, given=frame[["sex"]][:9])) == list(frame)[1:]
    findings = rs.evaluate(survey, rows, frame[450:]).findings
    assert findings.notes == []
    assert findings.origin[0].endswith("unweighted.")


def test_the_flag_survives_in_schema_files_and_job_files(frame, tmp_path):
    data, schema, job = (tmp_path / name for name in ("data.csv", "schema.toml", "job.toml"))
    frame.to_csv(data, index=False)
    assert main(["schema", str(data), "--unweighted", "--out", str(schema)]) == 0
    assert rs.read_survey(data, schema=schema).population == len(frame)
    job.write_text('[data]\npath = "data.csv"\nunweighted = true')
    first = read_job(job)
    job.write_text(first.resolved(first.model_settings()))
    assert read_job(job).data.read().population == len(frame)


def test_a_survey_must_have_either_a_weight_or_the_flag(frame, tmp_path, capsys):
    with pytest.raises(rs.InputError, match="use --unweighted"):
        rs.Survey(frame)
    with pytest.raises(rs.InputError, match="declared unweighted, but 'weight' is named"):
        rs.Survey(frame, "weight", unweighted=True)
    assert main(["fit", __file__, "--out", str(tmp_path / "model")]) == 2
    assert "use --unweighted" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (1e306, "too large .* in data row 1 and 119 more; correct or rescale"),
        ([1] * 119 + [1e200], "too large .* in data row 120;"),
        (1e-310, "too small"),
        (1e14, "the sum of weight 'w' must lie between"),
        (1e-20, "the sum of weight 'w' must lie between"),
    ],
)
def test_weights_of_absurd_size_are_refused(weights, message, people):
    with pytest.raises(rs.InputError, match=message):
        rs.Survey(people.assign(w=weights), "w")
