"""The expert weights of the default generator, and its room for another expert."""

import numpy as np
import pytest
import torch

import raysynth as rs
from raysynth.generators import mixture
from raysynth.generators.base import ConditionalSampler
from raysynth.generators.sequential import PerVariableTrainer
from raysynth.survey.simulated import WEIGHT, draw_sample


def test_expert_weights_recover_the_pool_that_drew_the_answers():
    rng, truth, rows = np.random.default_rng(0), torch.tensor([0.25, 1.2]), 20_000
    logits = torch.from_numpy(rng.standard_normal((2, 4, rows), dtype=np.float32))
    allowed = torch.from_numpy(rng.random((4, rows)) < 0.8)
    allowed[0] = True
    pooled = torch.tensordot(truth, logits, 1).masked_fill(~allowed, -torch.inf)
    answers = (pooled + torch.from_numpy(rng.gumbel(size=(4, rows)))).argmax(0)
    weights = torch.ones(rows)
    answers[::4], weights[::4] = 0, 0  # wrong answers, which must not count
    found = mixture.fit_expert_weights(logits, allowed, answers, weights)
    assert found.tolist() == pytest.approx(truth.tolist(), abs=0.05)


class MarginTrainer(PerVariableTrainer):
    def fit(self, variable):
        return {f"margin{variable}": np.float32(self.data.encoders[variable].shares)}


class MarginSampler(ConditionalSampler):
    def probabilities(self, variable, rows):
        return np.tile(self.arrays[f"margin{variable}"][:, None], len(rows))


def test_a_third_expert_is_used_and_older_models_draw_as_before(population, monkeypatch):
    survey = rs.Survey(draw_sample(population, 300)[["region", "tenure", "age", WEIGHT]], WEIGHT)
    older = rs.Synthesizer(seed=0, epochs=1, width=16).fit(survey)
    before = older.sample(200, seed=0)
    monkeypatch.setattr(mixture, "EXPERTS", [*mixture.EXPERTS, (MarginTrainer, MarginSampler, 0.2)])
    assert older.sample(200, seed=0).equals(before)

    newer = rs.Synthesizer(seed=0, epochs=1, width=16).fit(survey)
    arrays, drawn = newer.model.arrays, newer.sample(200, seed=0)
    third = arrays[mixture.STORED_WEIGHTS][:, 2]
    assert [f"margin{v}" in arrays for v in range(len(third))] == (third > 0).tolist()
    third[:] = 0
    assert not rs.Synthesizer.of(newer.model).sample(200, seed=0).equals(drawn)
