import numpy as np
import pandas as pd
import pytest

import raysynth as rs


def test_a_model_is_json_and_safetensors_without_its_seed(labour_survey, tmp_path):
    rs.Synthesizer("trees", seed=8_123_456_789).fit(labour_survey).save(tmp_path / "model")
    assert {path.name for path in (tmp_path / "model").iterdir()} == {
        "model.json",
        "model.safetensors",
    }
    assert "8123456789" not in (tmp_path / "model" / "model.json").read_text()


def test_a_model_replaces_only_a_model_and_only_on_request(labour_model, tmp_path):
    labour_model.save(tmp_path)
    with pytest.raises(rs.InputError, match="already exists"):
        labour_model.save(tmp_path)
    labour_model.save(tmp_path, overwrite=True)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(rs.InputError, match=r"notes\.txt"):
        labour_model.save(tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("model", ["auto", "wgan-gp"])
@pytest.mark.parametrize(
    "columns",
    [
        {"one code": np.resize(["a", "b"], 40)},
        {"one number": np.arange(40) * 1.37},
        {"constant": ["x"] * 40, "empty": [None] * 40, "zero": [0] * 40},
        {"all rare": np.arange(40).astype(str), "few numbers": [1.5, 2.5] + [None] * 38},
    ],
)
def test_the_smallest_surveys_fit(model, columns):
    frame = pd.DataFrame(columns).assign(w=2.5)
    survey = rs.Survey(frame, "w", categorical=[name for name in columns if name == "all rare"])
    rows = rs.Synthesizer(model, epochs=2, seed=0).fit(survey).sample(7, seed=0)
    assert rows.shape == (7, frame.shape[1])
    assert rows.w.sum() == pytest.approx(100)


def test_too_many_states_are_refused():
    frame = pd.DataFrame(np.random.default_rng(0).random((2_600, 121))).add_prefix("x")
    with pytest.raises(rs.InputError, match="codes and bins"):
        rs.Synthesizer(bins=512).fit(rs.Survey(frame, "x0", numeric=list(frame)[1:]))
