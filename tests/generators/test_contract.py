"""What every generator in the table must do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import raysynth as rs
from raysynth.errors import DivergedError
from raysynth.generators import GENERATORS, generator_class
from raysynth.generators.base import Range
from raysynth.survey.simulated import HOUSEHOLD, NUMERIC, WEIGHT

VARIANTS = [(name, {}) for name in GENERATORS] + [("wgan-cp", {"weighting": "loss"})]
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
SMALL = dict.fromkeys(["generator_width", "critic_width", "encoder_width", "width"], 48)


def synthesizer(name, seed=0, epochs=3, **settings):
    known = generator_class(name).Settings.valid_names()
    small = {key: value for key, value in (SMALL | {"epochs": epochs}).items() if key in known}
    return rs.Synthesizer(name, seed=seed, **small | settings)


@pytest.fixture(scope="module")
def small(planted):
    return rs.Survey(planted.frame, WEIGHT, HOUSEHOLD, numeric=NUMERIC)


@pytest.fixture(scope="module")
def fitted(small):
    """A generator fitted with seed 0, and its checkpoint after each epoch."""

    @cache
    def fit(name, device):
        model, states = synthesizer(name, device=device), []
        return model.fit(small, lambda progress: states.append(progress.epoch.state())), states

    return fit


def error_from_truth(model, population, survey):
    """The total variation of the region by tenure table, which the design distorts."""
    rows = model.fit(survey).sample(10_000, seed=0)
    shares = [one.value_counts(["region", "tenure"], normalize=True) for one in (rows, population)]
    return shares[0].sub(shares[1], fill_value=0).abs().sum() / 2


@pytest.fixture(scope="module")
def narrow(labour_survey):
    return rs.Survey(labour_survey.frame[["region", "tenure", "sex", "age", WEIGHT]], WEIGHT)


@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_weights_are_honoured_without_calibration(name, settings, population, narrow):
    # Sequential generators draw the weight's class by its share, which is their way to weigh.
    model = synthesizer(name, epochs=30, calibrate=False, **settings)
    assert error_from_truth(model, population, narrow) < 0.12


def test_the_unweighted_gan_misses_the_population(population, narrow):
    assert (
        error_from_truth(synthesizer("gan", epochs=30, weighted=False), population, narrow) > 0.25
    )


@pytest.mark.parametrize("name", GENERATORS)
def test_a_seed_decides_the_rows(name, small, fitted):
    first = fitted(name, "cpu")[0]
    again, other = (synthesizer(name, seed, device="cpu").fit(small) for seed in (0, 2))
    pd.testing.assert_frame_equal(first.sample(300, seed=5), again.sample(300, seed=5))
    assert not first.sample(300, seed=5).equals(first.sample(300, seed=6))
    assert not first.sample(300, seed=5).equals(other.sample(300, seed=5))


@pytest.mark.parametrize("name", GENERATORS)
def test_resuming_equals_not_stopping(name, small, fitted):
    (whole, states), resumed_epochs = fitted(name, "cpu"), []
    resumed = synthesizer(name, device="cpu").fit(small, resumed_epochs.append, state=states[0])
    assert len(resumed_epochs) == len(states) - 1
    np.testing.assert_equal(resumed.model.arrays, whole.model.arrays)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", GENERATORS)
def test_a_saved_model_gives_the_same_rows_and_no_planted_value(
    name, device, fitted, planted, tmp_path
):
    model = fitted(name, device)[0]
    model.save(tmp_path / "model")
    rows = rs.load(tmp_path / "model", device).sample(5_000, seed=0)
    pd.testing.assert_frame_equal(rows, model.sample(5_000, seed=0))
    assert rows.earnings.max() < np.sort(planted.frame.earnings)[-5]
    rows.to_csv(tmp_path / "rows.csv")
    (tmp_path / "said.txt").write_text("\n".join(model.notes + model.rules(firm_only=False)))
    assert not planted.found_in(tmp_path)


@pytest.mark.parametrize("name", GENERATORS)
def test_the_search_space_holds_valid_settings_and_the_defaults(name):
    kind = generator_class(name)
    for key, values in kind.search_space.items():
        for value in values:
            assert getattr(kind.Settings.parse({key: value}), key) == value
        if not isinstance(values, Range):
            assert getattr(kind.Settings(), key) in values


def test_divergence_is_an_error(small):
    with pytest.raises(DivergedError):
        synthesizer("wgan-gp", learning_rate=1e30).fit(small)
