import numpy as np
import pandas as pd
import pytest

import raysynth as rs
from raysynth.calibration.log_linear import Observed, fit_offsets
from raysynth.calibration.tilting import Tilting
from raysynth.encoding.binning import Bin, Piece
from raysynth.encoding.encoder import Encoder
from raysynth.generators.features import normal_scores


def tilted(answers, groups, weights, classes):
    """Even probabilities, after they were fitted to these rows; and the offsets."""
    probabilities = np.full((len(answers), classes), 1 / classes, dtype=np.float32)
    rows, scores = np.arange(len(answers)), np.zeros((0, classes))
    real = Observed(answers.astype(np.int32), weights, rows, scores, classes, 5)
    offsets = np.zeros((len(groups), groups.max() + 1, classes), dtype=np.float32)
    fit_offsets(probabilities, real, groups.astype(np.int32), np.ones(len(groups)), offsets)
    return probabilities, offsets


@pytest.mark.parametrize("seed", range(5))
def test_two_tables_come_within_sampling_noise(seed):
    rng = np.random.default_rng(seed)
    groups, weights = rng.integers(0, 3, (2, 4_000)), rng.uniform(0.5, 1.5, 4_000)
    logits = sum(rng.normal(0, 0.5, (3, 4))[one] for one in groups)
    answers = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    gaps = weights[:, None] * (np.eye(4)[answers] - tilted(answers, groups, weights, 4)[0])
    for one in groups:
        errors = pd.DataFrame(gaps**2).groupby(one).sum() ** 0.5
        assert (pd.DataFrame(gaps).groupby(one).sum().abs() < 1.3 * errors).all(axis=None)


def test_offsets_do_not_tell_how_many_households_a_rare_cell_has():
    groups, weights = np.zeros((1, 200), dtype=int), np.ones(200)
    found = [tilted(np.arange(200) < count, groups, weights, 2)[1] for count in (0, 1, 4, 9)]
    assert found[0] == pytest.approx(found[1]) == found[2]
    assert found[0] != pytest.approx(found[3], abs=0.01)


def test_a_small_group_keeps_its_share_among_unrelated_questions(rng):
    frame = pd.DataFrame(rng.integers(1, 6, (2_000, 60))).add_prefix("q")
    frame.insert(0, "minority", np.where(rng.random(2_000) < 0.15, "yes", "no"))
    chance = np.where(frame.minority == "yes", 0.05, 0.55)
    frame = frame.assign(vote=np.where(rng.random(2_000) < chance, "a", "b"), w=1.0)
    rows = rs.Synthesizer("autoregressive", seed=0).fit(rs.Survey(frame, "w")).sample(10_000, 0)
    real, drawn = ((one.vote[one.minority == "yes"] == "a").mean() for one in (frame, rows))
    assert drawn == pytest.approx(real, abs=0.013)  # its standard error


def test_the_slopes_of_format_2_tilt_amounts_alone():
    bins = [Bin([Piece(value, value + 1, 1.0, 0.5)], []) for value in (1.0, 2.0, 3.0)]
    sex = Encoder("sex", ("F", "M"), shares=[0.6, 0.4])
    income = Encoder("income", ("",), True, bins, shares=[0.25, 0.1, 0.25, 0.4])
    offsets = Tilting.from_arrays([sex, income], {"tilt.1.0": np.float32([0.5, -1])})[1]
    probabilities = np.full((4, 2), 0.25, dtype=np.float32)
    offsets.apply(probabilities, [np.array([0, 1])], np.arange(2))
    factors = np.exp(np.outer(normal_scores(income)[1:], [0.5, -1]))
    assert probabilities == pytest.approx(
        np.vstack([[0.25, 0.25], 0.75 * factors / factors.sum(0)])
    )
