import pickle

import numpy as np
import pytest

from benchmarks.metrics import plain_wasserstein
from benchmarks.surveys import simulated_survey
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.objective import score_trial


def test_the_paper_s_objective_is_exact_on_the_whole_holdout(files):
    reference = pickle.loads(pickle.dumps(files.reference))
    scores = score_trial(reference, files.synthetic, "wasserstein", 0)
    assert scores["objective"] == pytest.approx(plain_wasserstein(*files.dense()))


def test_quality_ranks_real_rows_first_and_flags_only_copies():
    train, holdout = simulated_survey(1_500, seed=1).split(0.3, seed=0)
    fresh, rng = simulated_survey(1_000, seed=2).frame, np.random.default_rng(0)
    frames = fresh, fresh.assign(age=rng.permutation(fresh.age)), train.frame
    reference = Reference(train, holdout)
    good, spoiled, copy = (score_trial(reference, train.read_like(f), "quality", 0) for f in frames)
    for part in ("objective", "tvd_3", "auc", "impossible_share"):
        assert good[part] < spoiled[part]
    assert [good["memorises"], spoiled["memorises"], copy["memorises"]] == [0, 0, 1]
